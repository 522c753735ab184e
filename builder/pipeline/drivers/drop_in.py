"""Follows a project's settings for cibuildwheel, but calls the backend directly, as `pep517` does."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from cibuildwheel.util.helpers import format_safe

from builder.containers.engine.container import GUEST, Container
from builder.containers.job_folder import INBOX
from builder.errors import FailedError
from builder.pipeline.drivers import TestPlan
from builder.pipeline.drivers.pep517 import Pep517
from builder.pipeline.drivers.project_settings.applying import (
    config_settings_of,
    for_a_backend,
    with_project_variables,
)
from builder.pipeline.drivers.project_settings.installs import CIBUILDWHEELS_ROOT, Installs
from builder.pipeline.drivers.project_settings.reader import (
    ProjectSettings,
    SettingsReader,
    exported,
    identifier_of,
)
from builder.pipeline.drivers.project_settings.repair_command import read_repair_command
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.project import Project
from builder.pipeline.environment.variables import SRC_DIR

_RUN = ["sh", f"{GUEST.target}/building/drop-in.sh"]
_CONSTRAINT_FILES = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT")


def filled(project: Project, text: str) -> str:
    return format_safe(text, project=project.working_folder, package=project.folder)


def _link(project: Project) -> str:
    folder = shlex.quote(project.working_folder)
    return f"[ -e {CIBUILDWHEELS_ROOT} ] || ln -s {folder} {CIBUILDWHEELS_ROOT} || true"


def installs_of(project: Project, *scripts: str) -> Installs:
    return Installs(project).scan(*(filled(project, script) for script in scripts))


def installs_for_build(project: Project, settings: ProjectSettings) -> Installs:
    found = installs_of(project, settings.before_all, settings.before_build)
    for variable in _CONSTRAINT_FILES:
        for name in settings.variables.get(variable, "").split():
            found.add_constraints(re.sub(r"^(file://)?(\$PWD/|\$\(pwd\)/)?", "", name))
    return found


def installs_for_tests(project: Project, settings: ProjectSettings) -> Installs:
    if not settings.test_command.strip():
        return Installs(project)
    found = installs_of(project, settings.before_test, settings.test_command)
    return found.add_pip_arguments([filled(project, word) for word in settings.test_requires])


class DropIn(Pep517):
    def _settings(self, python: str) -> ProjectSettings:
        return SettingsReader(self.project, self.recipe.build.cibuildwheel_variables).settings(python)

    def has_before_all(self, python: str) -> bool:
        return bool(self._settings(python).before_all.strip()) or super().has_before_all(python)

    def before_all_requirements(self, python: str) -> Sequence[str]:
        own = installs_of(self.project, self._settings(python).before_all).requirements
        return [*own, *super().before_all_requirements(python)]

    def before_all(self, environment: BuildEnvironment, container: Container) -> None:
        script = self._settings(environment.python).before_all
        super().before_all(self._run(environment, container, "before-all", script), container)

    def requirements(self, python: str) -> Sequence[str]:
        own = installs_of(self.project, self._settings(python).before_build).requirements
        return [*super().requirements(python), *own]

    def constraints(self, python: str) -> Sequence[str]:
        return installs_for_build(self.project, self._settings(python)).constraints

    @contextmanager
    def build(self, environment: BuildEnvironment) -> Iterator[tuple[BuildEnvironment, Container]]:
        """Yields the environment with the variables of `repair-wheel-command`."""
        settings = self._settings(environment.python)
        repair = read_repair_command(settings.repair_command)
        for unknown in (*settings.unknown_frontend_arguments, *repair.unknown):
            problem = f"`{unknown}` in the project's settings may change the wheel, and cannot be followed"
            raise FailedError(problem, "replace that setting in build.cibuildwheel-variables")
        for_repair = replace(settings, environment=filled(self.project, " ".join(repair.assignments)))
        with super().build(environment) as (used, container):
            yield with_project_variables(used, container, for_repair, self._start), container

    @property
    def _start(self) -> str:
        return f"{_link(self.project)}\ncd {shlex.quote(self.project.working_folder)}"

    def before_each(self, environment: BuildEnvironment, container: Container) -> BuildEnvironment:
        script = self._settings(environment.python).before_build
        environment = environment.with_variables(_variables(environment.python))
        return super().before_each(self._run(environment, container, "before-build", script), container)

    def with_own_variables(self, environment: BuildEnvironment, container: Container) -> BuildEnvironment:
        environment = environment.with_variables(_variables(environment.python))
        return self._run(environment, container, "before-build", script="")

    def config_settings(self, python: str) -> object:
        settings = self._settings(python)
        settings = replace(settings, config_settings=settings.backend_settings)
        merged = config_settings_of(self.recipe, settings, lambda t: filled(self.project, t))
        return for_a_backend(merged)

    def _run(
        self, environment: BuildEnvironment, container: Container, name: str, script: str
    ) -> BuildEnvironment:
        """Returns the environment with the project's variables."""
        settings, start = self._settings(environment.python), self._start
        environment = environment.with_variables({"CIBUILDWHEEL": "1"})
        environment = with_project_variables(environment, container, settings, start)
        if script.strip():
            command = [*_RUN, f"{start}\n{filled(self.project, script)}"]
            environment.run(container, f"the project's {name}", command)
        return environment

    def test_plan(self, python: str) -> TestPlan:
        """The recipe's `test.run` replaces the project's commands, and its other fields add to theirs."""
        plan, settings = super().test_plan(python), self._settings(python)
        # As a suite, the project's command is run and judged apart.
        if not settings.test_command.strip() or (plan.runs_suite and not plan.script.strip()):
            return plan
        installs = installs_for_tests(self.project, settings)
        prelude, script = "", plan.script
        if not script.strip():
            prelude = self._test_prelude(settings, plan)
            script = f"{prelude}\n{self._test_command(settings)}"
        return replace(
            plan,
            requires=(*installs.requirements, *plan.requires),
            extras=(*settings.test_extras, *installs.extras),
            sources=(*settings.test_sources, *plan.sources),
            env={"CIBUILDWHEEL": "1", **_variables(python), **plan.env},
            script=script,
            prelude=prelude,
            needs_source_tree=SRC_DIR in script,
            workdir=self.project.workdir,
        )

    def _test_prelude(self, settings: ProjectSettings, plan: TestPlan) -> str:
        before = filled(self.project, settings.before_test)
        # A `$(…)` of the build's variables may fail here, where nothing of the build is left.
        lines = ["set +e", exported(settings.environment, plan.env), "set -e"]
        lines += ['PATH="$VIRTUAL_ENV/bin:$PATH"', exported(settings.test_environment, plan.env)]
        if before.strip():
            lines += [f"(cd {shlex.quote(self.project.working_folder)} && {shlex.join([*_RUN, before])})"]
        if CIBUILDWHEELS_ROOT in "".join([*lines, settings.test_command]):
            lines.insert(0, _link(self.project))
        return "\n".join(lines)

    def _test_command(self, settings: ProjectSettings) -> str:
        command = filled(self.project, settings.test_command)
        wheel = f"{self.recipe.canonical_name.replace('-', '?')}-*.whl"
        lines = [
            f"wheel=$(find {INBOX}/wheels -iname {shlex.quote(wheel)}) command={shlex.quote(command)}",
            shlex.join(_RUN) + ' "${command//\\{wheel\\}/$wheel}"',
        ]
        return "\n".join(lines)


def _variables(python: str) -> dict[str, str]:
    return {"CIBUILDWHEEL_BUILD_IDENTIFIER": identifier_of(python)}


DRIVER = DropIn
