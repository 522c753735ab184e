"""A job's build environment: its folder, requirements and variables, in which a driver runs commands."""

import json
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from builder.containers.engine.container import Container, Mount
from builder.containers.job_folder import JobFolder, copy_tree
from builder.containers.spec import ContainerSpec, bash
from builder.containers.twin.python import GAVE_UP, NeedsEmulationError, objection_to, posing_as
from builder.disk import replacing
from builder.errors import FailedError
from builder.pipeline.environment.edits import Edits
from builder.pipeline.environment.emulated_time import counting_command
from builder.pipeline.environment.outside import Outside
from builder.pipeline.environment.project import Project
from builder.pipeline.environment.requirements import WheelFinder
from builder.pipeline.environment.tool_twins import ToolTwins
from builder.pipeline.environment.variables import expand
from builder.pipeline.environment.venv import installed
from builder.pipeline.events import BuildRequirements, Log
from builder.pythons import is_free_threaded
from builder.recipe.model import PinnedRecipe
from builder.sources.index.resolve import ResolvedWheel

QUESTION = "requires.json"
"""The backend asks for further requirements by writing this file. It gets `answer/` in its inbox."""


@dataclass(frozen=True)
class BuildEnvironment:
    spec: ContainerSpec
    recipe: PinnedRecipe
    python: str
    project: Project
    folder: JobFolder
    mounts: tuple[Mount, ...]
    variables: Mapping[str, str]
    """All but the recipe's own `env`."""
    venv: str
    requirements: tuple[str, ...]
    wheels: tuple[ResolvedWheel, ...]
    """What `requirements` resolved to, before the backend asked for more."""
    emulate_python: bool
    finder: WheelFinder
    on_resolved: Callable[[BuildRequirements], None]
    log: Log
    outside: Outside
    edits: Edits

    def with_variables(self, more: Mapping[str, str]) -> "BuildEnvironment":
        """The recipe's `env` is applied on top, and so wins a conflict."""
        return replace(self, variables={**self.variables, **more})

    @property
    def base_env(self) -> dict[str, str]:
        return {**self.variables, "PWD": self.project.folder}

    @property
    def env(self) -> dict[str, str]:
        return expand(self.recipe.env, self.base_env)

    def choose_interpreter(self) -> list[str]:
        """The command that runs a script in this environment: the interpreter's twin where it has one."""
        spec, own = self.spec, f"{self.venv}/bin/python"
        host, used = spec.host_python(self.python), spec.toolchain.acceleration.used
        if self.emulate_python or used == "emulated" or not host or is_free_threaded(self.python):
            return [own]
        if objection := objection_to(host, spec.engine, spec.image, self.python, exact=used == "exact"):
            self.log.tell(f"the build's Python is emulated: {objection}")
            return [own]
        self.log.line("rvwheels calls the backend on the interpreter's twin")
        return posing_as(host, spec.image, self.python, own, exact=used == "exact")

    @contextmanager
    def container(self) -> Iterator[Container]:
        network, counting = self.recipe.build.network, counting_command(self.spec, self.python)
        with (
            self.spec.container(self.mounts, network=network, in_background=counting) as container,
            self.outside.serving(container),
        ):
            yield container

    def run(
        self, container: Container, what: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> None:
        env = self.env if env is None else env
        self.edits.allowed_in(self.spec).run(container, what, command, self.watch, env, self.project.folder)
        self.watch(b"")  # a backend may have hidden the last words of a twin that it started

    def run_script(self, container: Container, what: str, script: str) -> None:
        if script.strip():
            self.run(container, what, bash(script))

    def watch(self, chunk: bytes) -> None:
        """Log the container's output. The interpreter's twin prints a line when it gives up."""
        self.log.write(chunk)
        if not self.emulate_python and GAVE_UP in self.folder.names("."):
            raise NeedsEmulationError()

    @property
    def has_open_question(self) -> bool:
        return QUESTION in self.folder.names(".") and not (self.folder.inbox / "answer").exists()

    def answer(self) -> None:
        """Supply what the backend has asked for. That may mean building it first."""
        try:
            asked = [str(text) for text in json.loads(self.folder.read(QUESTION))]
        except (ValueError, TypeError) as error:
            raise FailedError(f"the build backend's requirements cannot be read: {error}") from error
        spec, python, wanted = self.spec, self.python, [*self.requirements, *asked]
        wheels = resolve_into_inbox(self.finder, wanted, python, self.folder, self.on_resolved)
        twins, to_remove = ToolTwins(spec, self.finder.indexes, python, self.venv), []
        for wheel in set(self.wheels) - set(wheels):
            tree = installed(spec, wheel, python, self.venv)
            to_remove += [str(path.relative_to(tree)) for path in tree.rglob("*")]
            to_remove += twins.modules_of(wheel.pin)
        with replacing(self.folder.inbox / "answer") as answer:
            (answer / "add").mkdir(parents=True)
            added = [wheel for wheel in wheels if wheel not in self.wheels]
            for wheel in added:
                copy_tree(installed(spec, wheel, python, self.venv), answer / "add")
            twins.add(answer / "add", added)
            (answer / "remove.json").write_text(json.dumps(to_remove))


def resolve_into_inbox(
    finder: WheelFinder,
    requirements: Sequence[str],
    python: str,
    folder: JobFolder,
    on_resolved: Callable[[BuildRequirements], None],
) -> tuple[ResolvedWheel, ...]:
    """The container's pip finds the wheels there, for scripts that install them again."""
    wheels = finder.wheels_for(requirements, python)
    finder.log.line("requirements: " + (", ".join(wheel.pin.filename for wheel in wheels) or "none"))
    on_resolved(BuildRequirements(tuple(wheel.pin for wheel in wheels)))
    (folder.inbox / "wheels").mkdir(exist_ok=True)
    for wheel in wheels:
        shutil.copyfile(wheel.path, folder.inbox / "wheels" / wheel.pin.filename)
    return wheels
