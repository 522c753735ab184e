"""Runs the real cibuildwheel on a generated configuration, drawn from the project's own and the recipe."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cibuildwheel.util.helpers import format_safe

from builder.containers.engine.container import GUEST, Container
from builder.containers.spec import bash
from builder.pipeline.drivers import Driver, TestPlan
from builder.pipeline.drivers.cibuildwheel.process import run_cibuildwheel
from builder.pipeline.drivers.pep517 import backend_command
from builder.pipeline.drivers.project_settings.applying import (
    config_settings_of,
    for_a_backend,
    with_project_variables,
)
from builder.pipeline.drivers.project_settings.installs import Installs
from builder.pipeline.drivers.project_settings.reader import (
    ProjectSettings,
    SettingsReader,
    exported,
    identifier_of,
)
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.variables import SRC_DIR, VENV, WHEEL_DIR
from builder.pythons import prefix_of
from builder.wheel.install import site_packages

_IN_CIBUILDWHEEL = {"CIBUILDWHEEL": "1"}


class Cibuildwheel(Driver):
    def _settings(self, python: str) -> ProjectSettings:
        return SettingsReader(self.project, self.recipe.build.cibuildwheel_variables).settings(python)

    def _filled(self, text: str) -> str:
        return format_safe(text, project=self.project.folder, package=self.project.folder)

    def has_before_all(self, python: str) -> bool:
        return bool(self._settings(python).before_all.strip()) or super().has_before_all(python)

    def before_all(self, environment: BuildEnvironment, container: Container) -> None:
        settings = self._settings(environment.python)
        environment = with_project_variables(
            environment.with_variables(_IN_CIBUILDWHEEL), container, settings
        )
        if settings.before_all.strip():
            environment.run(
                container, "the project's before-all", ["sh", "-c", self._filled(settings.before_all)]
            )
        super().before_all(environment, container)

    def requirements(self, python: str) -> Sequence[str]:
        return [*super().requirements(python), "build"]

    @contextmanager
    def build(self, environment: BuildEnvironment) -> Iterator[tuple[BuildEnvironment, Container]]:
        settings = self._settings(environment.python)
        environment = environment.with_variables(_IN_CIBUILDWHEEL)
        if settings.environment.strip():
            with environment.container() as container:
                environment = with_project_variables(environment, container, settings)
        env = environment.env
        site = f"{VENV}/{site_packages(environment.python)}"
        env["PYTHONPATH"] = ":".join(filter(None, [site, env.get("PYTHONPATH")]))
        del env["VIRTUAL_ENV"]  # cibuildwheel insists on the image's own interpreter
        with run_cibuildwheel(
            environment, self._configuration(environment, settings, site), env
        ) as container:
            environment.run(container, "collecting the wheel", ["sh", "-c", f"mv /output/*.whl {WHEEL_DIR}"])
            yield environment, container

    def _configuration(
        self, environment: BuildEnvironment, settings: ProjectSettings, site: str
    ) -> dict[str, Any]:
        config_settings = config_settings_of(self.recipe, settings, self._filled)
        before_build = [
            ["sh", "-c", self._filled(settings.before_build)],
            bash(self.recipe.build.before_each),
            backend_command(environment, "ask", for_a_backend(config_settings)),
        ]
        # The host has installed the requirements; an isolated build would do it again, under emulation.
        is_pip = settings.frontend == "pip"
        arguments = settings.frontend_arguments if settings.frontend in ("pip", "build", "build[uv]") else ()
        unisolated = ["--no-build-isolation"] if is_pip else ["--no-isolation", "--skip-dependency-check"]
        interpreter_site = f"{prefix_of(environment.python)}/{site_packages(environment.python)}"
        return {
            "build": identifier_of(environment.python),
            "before-all": shlex.join(
                [
                    "sh",
                    f"{GUEST.target}/building/enter-cibuildwheel.sh",
                    self.project.folder,
                    site,
                    interpreter_site,
                ]
            ),
            "before-build": _unformatted(" && ".join(map(shlex.join, before_build))),
            "config-settings": config_settings,
            "build-frontend": {"name": "pip" if is_pip else "build", "args": [*arguments, *unisolated]},
        }

    def test_plan(self, python: str) -> TestPlan:
        """The project's test settings are the defaults of the recipe's `test`."""
        plan, settings = super().test_plan(python), self._settings(python)
        given = self.recipe.test.model_fields_set
        if "run" not in given and not plan.runs_suite and settings.test_command.strip():
            script = self._test_script(settings, plan)
            plan = replace(plan, script=script, needs_source_tree=SRC_DIR in script)
        if not plan.script.strip():
            return plan
        installs = Installs(self.project).add_pip_arguments(list(map(self._filled, settings.test_requires)))
        if "requires" not in given:
            requires = (*installs.requirements, *installs.unknown)
            plan = replace(plan, requires=requires, extras=(*settings.test_extras, *installs.extras))
        if "sources" not in given:
            plan = replace(plan, sources=settings.test_sources)
        return plan

    def _test_script(self, settings: ProjectSettings, plan: TestPlan) -> str:
        lines = [exported(settings.test_environment, plan.env)]
        if before := self._filled(settings.before_test):
            lines.append(f"(cd {shlex.quote(self.project.folder)} && sh -c {shlex.quote(before)})")
        lines.append(f"sh -c {shlex.quote(self._filled(settings.test_command))}")
        return "\n".join(lines)


def _unformatted(command: str) -> str:
    """cibuildwheel would fill these in a second time, and in the recipe's own script too."""
    return command.replace("{project}", "#{project}").replace("{package}", "#{package}")


DRIVER = Cibuildwheel
