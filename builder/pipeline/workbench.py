"""One job's build environment: its folder, requirements and variables, ready for a driver."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from builder.containers.engine.container import Container, Mount
from builder.containers.job_folder import JOB, JobFolder, copy_tree
from builder.containers.twin.python import GAVE_UP, HostPython, NeedsEmulationError, objection_to, posing_as
from builder.containers.twin.toolchain import host_python
from builder.disk import replacing
from builder.errors import FailedError
from builder.pipeline.compiler_cache import CompilerCache
from builder.pipeline.environment import create_environment, installed
from builder.pipeline.generators import move_generators
from builder.pipeline.journal import Journal
from builder.pipeline.project import Project
from builder.pipeline.requirements import Supplier
from builder.pipeline.site import Site, bash
from builder.pipeline.variables import build_variables, expand, script_variables
from builder.pythons import is_free_threaded, minor_of
from builder.recipe.model import PinnedRecipe
from builder.sources.index.resolve import ResolvedWheel
from builder.sources.tree import Sources

QUESTION = "requires.json"
"""The container asks for dynamic requirements by writing this file, and waits for `answer/` in its inbox."""


@dataclass
class Workbench:
    supplier: Supplier
    folder: JobFolder
    project: Project
    sources: Sources
    compiler_cache: CompilerCache
    venv: str
    extra_mounts: Sequence[Mount] = ()
    emulate_python: bool = True
    extra_env: Mapping[str, str] = field(default_factory=dict)
    project_env: Mapping[str, str] = field(default_factory=dict)
    """What the project's own settings ask for; the recipe's `env` is applied on top."""
    also_log: Sequence[Journal] = ()
    requirements: tuple[str, ...] = ()
    wheels: tuple[ResolvedWheel, ...] = ()

    @property
    def site(self) -> Site:
        return self.supplier.site

    @property
    def journal(self) -> Journal:
        return self.supplier.journal

    @property
    def recipe(self) -> PinnedRecipe:
        return self.supplier.build.recipe

    @property
    def python(self) -> str:
        return self.journal.job.python

    @property
    def _host_python(self) -> HostPython | None:
        return host_python(self.site.session, self.site.toolchain, minor_of(self.python))

    @cached_property
    def interpreter(self) -> list[str]:
        """The command that runs a script in this environment: the interpreter's twin where it has one."""
        own, host = f"{self.venv}/bin/python", self._host_python
        is_exact = self.site.toolchain.acceleration.used == "exact"
        if self.emulate_python or not is_exact or not host or is_free_threaded(self.python):
            return [own]
        if objection := objection_to(host, self.site.session, self.site.image, self.python):
            self.journal.tell(f"the build's Python is emulated: {objection}")
            return [own]
        self.journal.line("rvwheels calls the backend on the interpreter's twin")
        return posing_as(host, self.site.image, own)

    @property
    def mounts(self) -> list[Mount]:
        twin = [*self.site.toolchain.twin_mounts, *(self._host_python.mounts if self._host_python else ())]
        return list(
            dict.fromkeys([*self.folder.mounts, *twin, *self.compiler_cache.mounts, *self.extra_mounts])
        )

    @property
    def base_env(self) -> dict[str, str]:
        """Everything but the recipe's own `env`."""
        commit = self.sources.origin.commit or ""
        common = script_variables(
            self.site.image.facts.env, self.venv, self.recipe.version, commit, self.site.jobs
        )
        offline = {} if self.recipe.build.network else {"PIP_NO_INDEX": "1"}
        return {
            **build_variables(common, self.sources.epoch),
            **offline,
            **self.site.toolchain.env,
            **self.compiler_cache.env,
            **self.sources.env,
            **self.extra_env,
            **self.project_env,
            "PWD": self.project.folder,
        }

    @property
    def env(self) -> dict[str, str]:
        return expand(self.recipe.env, self.base_env)

    def install(self, requirements: Sequence[str]) -> None:
        """Before any container has started on the folder."""
        self._resolve(requirements)
        target = self.folder.shared / self.venv.removeprefix(f"{JOB}/")
        create_environment(self.site, target, self.python, self.venv, self.wheels)
        self._move_generators(target)

    def _move_generators(self, tree: Path) -> None:
        if self._host_python:
            move_generators(tree, self.python, self.venv, self._host_python)

    def _resolve(self, requirements: Sequence[str]) -> None:
        pinned = self.supplier.pinned_wheels(self.journal.run.options.pins)
        self.requirements = tuple(requirements)
        self.wheels = self.supplier.wheels_for(requirements, self.python, pinned)
        self.journal.line(
            "requirements: " + (", ".join(wheel.pin.filename for wheel in self.wheels) or "none")
        )
        self.journal.note(requirements=tuple(wheel.pin for wheel in self.wheels))
        (self.folder.inbox / "wheels").mkdir(exist_ok=True)
        for wheel in self.wheels:
            shutil.copyfile(wheel.path, self.folder.inbox / "wheels" / wheel.pin.filename)

    @contextmanager
    def container(self) -> Iterator[Container]:
        with self.site.container(self.mounts, network=self.recipe.build.network) as container:
            yield container

    def run(
        self, container: Container, what: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> None:
        self.site.run(
            container, what, command, self.watch, self.env if env is None else env, self.project.folder
        )

    def run_script(self, container: Container, what: str, script: str) -> None:
        if script.strip():
            self.run(container, what, bash(script))

    def watch(self, chunk: bytes) -> None:
        """Log the container's output. It prints a line after asking or giving up, so neither goes unseen."""
        for journal in (self.journal, *self.also_log):
            journal.write(chunk)
        names = self.folder.names(".")
        if GAVE_UP in names and not self.emulate_python:
            raise NeedsEmulationError()
        if not (self.folder.inbox / "answer").exists() and QUESTION in names:
            self._answer()

    def _answer(self) -> None:
        try:
            asked = [str(text) for text in json.loads(self.folder.read(QUESTION))]
        except (ValueError, TypeError) as error:
            raise FailedError(f"the build backend's requirements cannot be read: {error}") from error
        before = self.wheels
        self._resolve([*self.requirements, *asked])
        with replacing(self.folder.inbox / "answer") as answer:
            (answer / "add").mkdir(parents=True)
            for wheel in (wheel for wheel in self.wheels if wheel not in before):
                copy_tree(installed(self.site, wheel, self.python, self.venv), answer / "add")
            self._move_generators(answer / "add")
            dropped = [
                installed(self.site, wheel, self.python, self.venv)
                for wheel in before
                if wheel not in self.wheels
            ]
            remove = [str(path.relative_to(tree)) for tree in dropped for path in tree.rglob("*")]
            (answer / "remove.json").write_text(json.dumps(remove))
