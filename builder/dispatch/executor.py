"""What the queue asks of an executor, and the one that builds on this machine. `fleet/` has the others."""

import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from builder.cache import key_of, lock_for
from builder.dispatch.building import build_or_port
from builder.dispatch.order import QueuedBuild
from builder.errors import RvwheelsError
from builder.pipeline.build import fail_build
from builder.pipeline.events import JobResult
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.recorder import as_expected
from builder.pipeline.run import Run
from builder.store.entries import NoteEntry

Finished = tuple[str, list[JobResult]]
"""A build's label, and the results of its own jobs."""


class Executor(Protocol):
    def has_room(self, native: bool) -> bool: ...

    def start(self, queued: QueuedBuild) -> None:
        """Send the build off, or do it here and now."""

    def wait(self) -> list[Finished]:
        """The builds that have ended. It may return none, so that the caller can look for room again."""


class Machines(Protocol):
    """Where a run builds. They are contacted only once there is something to build."""

    @property
    def name(self) -> str:
        """As `--executor` has it."""

    def open(self, run: Run) -> AbstractContextManager[Executor]: ...


@dataclass(frozen=True)
class ThisMachine:
    refresh_image: bool = False
    name: str = "local"

    def open(self, run: Run) -> AbstractContextManager[Executor]:
        return nullcontext(LocalExecutor(run, self.refresh_image))


class LocalExecutor:
    """Builds one after another, so that each has all the cores."""

    def __init__(self, run: Run, refresh_image: bool = False) -> None:
        self._run = run
        self._refresh_image = refresh_image
        self._refreshed: dict[str, RvwheelsError | None] = {}
        self._finished: list[Finished] = []

    def has_room(self, native: bool) -> bool:
        return not self._finished

    def start(self, queued: QueuedBuild) -> None:
        self._finished.append((queued.build.label, self.build(queued.build)))

    def wait(self) -> list[Finished]:
        finished, self._finished = self._finished, []
        return finished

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
                prepare_image(run.engine.open(build.image), build.image, build.reference, refresh=True)
                with note.open("a") as file:
                    file.write(f"{run.id}\n")
    except Exception as error:
        if (expected := as_expected(error)) is None:
            raise
        return expected
    run.store.forget_all(NoteEntry.PLATFORM)
    return None
