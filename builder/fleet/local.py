"""Builds on this machine, one after another: each has all the cores."""

import os
from pathlib import Path

from builder.cache import key_of, lock_for
from builder.errors import RvwheelsError
from builder.fleet.executor import Finished, fail_build
from builder.fleet.order import Step
from builder.pipeline.build import as_expected, run_build
from builder.pipeline.events import JobResult
from builder.pipeline.plan import Build
from builder.pipeline.results import forget_platforms
from builder.pipeline.run import Run


class Local:
    def __init__(self, run: Run, refresh_image: bool = False) -> None:
        self._run = run
        self._refresh_image = refresh_image
        self._refreshed: dict[str, RvwheelsError | None] = {}
        self._next: Build | None = None

    def has_room(self, native: bool) -> bool:
        return self._next is None

    def start(self, step: Step) -> None:
        self._next = step.build

    def wait(self) -> list[Finished]:
        build, self._next = self._next, None
        return [(build.label, self.build(build))] if build else []

    def build(self, build: Build) -> list[JobResult]:
        if self._refresh_image and build.reference not in self._refreshed:
            self._refreshed[build.reference] = _refresh(self._run, build)
        if problem := self._refreshed.get(build.reference):
            return fail_build(self._run, build, "image", problem)
        return run_build(self._run, build)


def _refresh(run: Run, build: Build) -> RvwheelsError | None:
    """Once for each run and machine: a machine's other workers wait here, and then find the run's id."""
    from builder.containers.images import prepare_image

    # Not in the cache folder: workers with different caches still share one engine.
    note = Path("/tmp", f"rvwheels-{os.getuid()}-{key_of(build.reference)[:16]}.refreshed")
    try:
        with lock_for(note):
            if not (note.is_file() and run.id in note.read_text().split()):
                session = run.machine.session(build.image == "debian")
                prepare_image(session, build.image, build.reference, refresh=True)
                with note.open("a") as file:
                    file.write(f"{run.id}\n")
    except Exception as error:
        if (expected := as_expected(error)) is None:
            raise
        return expected
    forget_platforms(run.workspace.cache)
    return None
