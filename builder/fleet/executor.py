"""What the coordinator asks of an executor, and the one that builds on this machine."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from builder.authoring.port import build_or_port
from builder.cache import key_of, lock_for
from builder.errors import InputError, RvwheelsError
from builder.fleet.order import QueuedBuild
from builder.pipeline.build import fail_build
from builder.pipeline.events import JobResult
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.recorder import Recorder, as_expected
from builder.pipeline.results import forget_platforms
from builder.pipeline.run import Run
from builder.workspace import Settings

Finished = tuple[str, list[JobResult]]
"""A build's label, and the results of its own jobs."""


class Executor(Protocol):
    def has_room(self, native: bool) -> bool: ...

    def start(self, queued: QueuedBuild) -> None: ...

    def wait(self) -> list[Finished]:
        """The builds that have ended. It may return none, so that the caller can look for room again."""


@dataclass(frozen=True)
class ExecutorOptions:
    """The flags of `build` that say where it runs."""

    executor: str = "local"
    scheduler: str | None = None
    refresh_image: bool = False
    yes: bool = False


def choose_executor(
    settings: Settings, flag: str | None, scheduler: str | None, refresh_image: bool, yes: bool, shell: bool
) -> ExecutorOptions:
    executor = str(flag or settings.executor)
    if scheduler and executor != "dask":
        raise InputError("--scheduler is for Dask", "add --executor dask")
    if executor == "dask" and not (scheduler or settings.scheduler):
        raise InputError("--executor dask needs a scheduler", "give --scheduler ADDRESS")
    if shell and executor != "local":
        raise InputError("--shell-on-failure needs --executor local")
    return ExecutorOptions(executor, scheduler or settings.scheduler, refresh_image, yes)


def skip_jobs(
    run: Run, build: PlannedBuild, jobs: Iterable[Job], reason: str, exit_code: int
) -> list[JobResult]:
    return [Recorder(run, build, job).skip(reason, exit_code) for job in jobs]


class LocalExecutor:
    """Builds on this machine, one after another: each has all the cores."""

    def __init__(self, run: Run, refresh_image: bool = False) -> None:
        self._run = run
        self._refresh_image = refresh_image
        self._refreshed: dict[str, RvwheelsError | None] = {}
        self._next: PlannedBuild | None = None

    def has_room(self, native: bool) -> bool:
        return self._next is None

    def start(self, queued: QueuedBuild) -> None:
        self._next = queued.build

    def wait(self) -> list[Finished]:
        build, self._next = self._next, None
        return [(build.label, self.build(build))] if build else []

    def build(self, build: PlannedBuild) -> list[JobResult]:
        if self._refresh_image and build.reference not in self._refreshed:
            self._refreshed[build.reference] = _refresh(self._run, build)
        if problem := self._refreshed.get(build.reference):
            return fail_build(self._run, build, "image", problem)
        return build_or_port(self._run, build)


def _refresh(run: Run, build: PlannedBuild) -> RvwheelsError | None:
    """Once for each run and machine: a machine's other workers wait here, and then find the run's id."""
    from builder.containers.images.prepare import prepare_image

    # Not in the cache folder: workers with different caches still share one engine.
    note = Path("/tmp", f"rvwheels-{os.getuid()}-{key_of(build.reference)[:16]}.refreshed")
    try:
        with lock_for(note):
            if not (note.is_file() and run.id in note.read_text().split()):
                engine = run.engine.open(build.image == "debian")
                prepare_image(engine, build.image, build.reference, refresh=True)
                with note.open("a") as file:
                    file.write(f"{run.id}\n")
    except Exception as error:
        if (expected := as_expected(error)) is None:
            raise
        return expected
    forget_platforms(run.workspace.cache)
    return None
