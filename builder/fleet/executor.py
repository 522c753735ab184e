"""What the coordinator asks of the engine that runs its builds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from builder.errors import InputError, RvwheelsError
from builder.fleet.order import Step
from builder.pipeline.events import JobResult
from builder.pipeline.journal import Journal
from builder.pipeline.plan import Build, Job
from builder.pipeline.run import Run
from builder.workspace import Settings

Finished = tuple[str, list[JobResult]]
"""A build's label, and the results of its own jobs."""


class Executor(Protocol):
    def has_room(self, native: bool) -> bool: ...

    def start(self, step: Step) -> None: ...

    def wait(self) -> list[Finished]:
        """The builds that have ended. It may return none, so that the caller can look for room again."""


@dataclass(frozen=True)
class Choice:
    """The flags of `build` that say where it runs."""

    executor: str = "local"
    scheduler: str | None = None
    refresh_image: bool = False
    yes: bool = False


def choose(
    settings: Settings, flag: str | None, scheduler: str | None, refresh_image: bool, yes: bool, shell: bool
) -> Choice:
    executor = str(flag or settings.executor)
    if scheduler and executor != "dask":
        raise InputError("--scheduler is for Dask", "add --executor dask")
    if executor == "dask" and not (scheduler or settings.scheduler):
        raise InputError("--executor dask needs a scheduler", "give --scheduler ADDRESS")
    if shell and executor != "local":
        raise InputError("--shell-on-failure needs --executor local")
    return Choice(executor, scheduler or settings.scheduler, refresh_image, yes)


def fail_build(run: Run, build: Build, step: str, error: RvwheelsError) -> list[JobResult]:
    journals = [Journal(run, build, job) for job in build.jobs]
    for journal in journals:
        journal.current_step = step
        journal.fail(error)
    return [journal.result for journal in journals if journal.result]


def skip_jobs(run: Run, build: Build, jobs: Iterable[Job], reason: str, exit_code: int) -> list[JobResult]:
    journals = [Journal(run, build, job) for job in jobs]
    for journal in journals:
        journal.close(journal.ended("skipped", reason=reason), exit_code=exit_code)
    return [journal.result for journal in journals if journal.result]
