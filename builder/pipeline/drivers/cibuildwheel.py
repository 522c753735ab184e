"""Runs the real cibuildwheel on a generated configuration, drawn from the project's own and the recipe."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cibuildwheel.environment import split_env_items
from cibuildwheel.util.helpers import format_safe

from builder.containers.engine.container import GUEST, Container
from builder.containers.job_folder import JOB
from builder.pipeline.drivers import Driver
from builder.pipeline.drivers.cibuildwheel_process import run_cibuildwheel
from builder.pipeline.drivers.cibuildwheel_settings import ProjectSettings, identifier_of, read_settings
from builder.pipeline.drivers.pep517 import backend_command
from builder.pipeline.site import bash
from builder.pipeline.smoke_plan import SmokePlan
from builder.pipeline.variables import SRC_DIR, VENV, WHEEL_DIR
from builder.pipeline.workbench import Workbench
from builder.pythons import prefix_of
from builder.wheel.install import site_packages

_SET_BY_THE_SHELL = {"_", "SHLVL", "OLDPWD", "HOSTNAME"}


class Cibuildwheel(Driver):
    def _settings(self, python: str) -> ProjectSettings:
        return read_settings(self.project, python)

    def _filled(self, text: str) -> str:
        return format_safe(text, project=self.project.folder, package=self.project.folder)

    def has_before_all(self, python: str) -> bool:
        return bool(self._settings(python).before_all.strip()) or super().has_before_all(python)

    def before_all(self, bench: Workbench, container: Container) -> None:
        settings = self._settings(bench.python)
        self._evaluate_environment(bench, container, settings)
        if settings.before_all.strip():
            bench.run(container, "the project's before-all", ["sh", "-c", self._filled(settings.before_all)])
        super().before_all(bench, container)

    def requirements(self, python: str) -> Sequence[str]:
        return [*super().requirements(python), "build"]

    def _evaluate_environment(
        self, bench: Workbench, container: Container, settings: ProjectSettings
    ) -> None:
        """The container's shell does it. The recipe's `env` is applied on top, and so wins a conflict."""
        before = bench.base_env | {"CIBUILDWHEEL": "1"}
        bench.project_env = {"CIBUILDWHEEL": "1"}
        if settings.environment.strip():
            script = f"set -a\n{_assignments(settings.environment)}\nenv -0 >{JOB}/environment"
            bench.run(container, "the project's environment", ["bash", "-c", script], before)
            pairs = (
                item.partition("=")
                for item in bench.folder.read("environment").decode(errors="replace").split("\0")
            )
            bench.project_env = {
                name: value
                for name, _, value in pairs
                if name.isidentifier() and name not in _SET_BY_THE_SHELL
            }

    @contextmanager
    def build(self, bench: Workbench) -> Iterator[Container]:
        settings = self._settings(bench.python)
        bench.project_env = {"CIBUILDWHEEL": "1"}
        if settings.environment.strip():
            with bench.container() as container:
                self._evaluate_environment(bench, container, settings)
        env = bench.env
        site = f"{VENV}/{site_packages(bench.python)}"
        env["PYTHONPATH"] = ":".join(filter(None, [site, env.get("PYTHONPATH")]))
        del env["VIRTUAL_ENV"]  # cibuildwheel insists on the image's own interpreter
        with run_cibuildwheel(bench, self._configuration(bench, settings, site), env) as container:
            bench.run(container, "collecting the wheel", ["sh", "-c", f"mv /output/*.whl {WHEEL_DIR}"])
            yield container

    def _configuration(self, bench: Workbench, settings: ProjectSettings, site: str) -> dict[str, Any]:
        own = {
            key: [value] if isinstance(value, str) else list(value)
            for key, value in self.recipe.build.config_settings.items()
        }
        config_settings = {
            key: list(map(self._filled, values)) for key, values in settings.config_settings.items()
        } | own
        single = {key: values[0] if len(values) == 1 else values for key, values in config_settings.items()}
        before_build = [
            ["sh", "-c", self._filled(settings.before_build)],
            bash(self.recipe.build.before_each),
            backend_command(bench, "ask", single),
        ]
        # The host has installed the requirements; an isolated build would do it again, under emulation.
        is_pip = settings.frontend == "pip"
        arguments = settings.frontend_arguments if settings.frontend in ("pip", "build", "build[uv]") else ()
        unisolated = ["--no-build-isolation"] if is_pip else ["--no-isolation", "--skip-dependency-check"]
        interpreter_site = f"{prefix_of(bench.python)}/{site_packages(bench.python)}"
        return {
            "build": identifier_of(bench.python),
            "before-all": shlex.join(
                ["sh", f"{GUEST.target}/enter-cibuildwheel.sh", self.project.folder, site, interpreter_site]
            ),
            "before-build": _unformatted(" && ".join(map(shlex.join, before_build))),
            "config-settings": config_settings,
            "build-frontend": {"name": "pip" if is_pip else "build", "args": [*arguments, *unisolated]},
        }

    def smoke_plan(self, python: str) -> SmokePlan:
        """The project's test settings are the defaults of the recipe's `test`."""
        plan, given, settings = (
            super().smoke_plan(python),
            self.recipe.test.model_fields_set,
            self._settings(python),
        )
        if "run" in given or not settings.test_command.strip():
            if not plan.script.strip():
                return plan
        else:
            commands = [self._filled(text) for text in (settings.before_test, settings.test_command)]
            steps = (
                [f"(cd {shlex.quote(self.project.folder)} && sh -c {shlex.quote(commands[0])})"]
                if commands[0]
                else []
            )
            exports = f"set -a\n{_assignments(settings.test_environment, set(plan.env))}\nset +a"
            script = "\n".join([exports, *steps, f"sh -c {shlex.quote(commands[1])}"])
            plan = replace(plan, script=script, needs_source_tree=SRC_DIR in script)
        return replace(
            plan,
            requires=plan.requires if "requires" in given else settings.test_requires,
            extras=() if "requires" in given else settings.test_extras,
            sources=plan.sources if "sources" in given else settings.test_sources,
        )


def _assignments(text: str, overruled: set[str] | None = None) -> str:
    return "\n".join(
        item for item in split_env_items(text) if item.partition("=")[0] not in (overruled or ())
    )


def _unformatted(command: str) -> str:
    """cibuildwheel would fill these in a second time, and in the recipe's own script too."""
    return command.replace("{project}", "#{project}").replace("{package}", "#{package}")


DRIVER = Cibuildwheel
