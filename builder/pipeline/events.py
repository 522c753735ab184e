"""What a run tells whoever is watching, and the jobs' logs. Only the command line renders events."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from builder.pipeline.log_file import LogFile
from builder.record import Record, Requirement


@dataclass(frozen=True)
class Message:
    text: str


@dataclass(frozen=True)
class BuildsQueued:
    """What has not started yet. Told again as the queue moves."""

    count: int
    first: tuple[str, ...]
    """The labels of the next few."""


@dataclass(frozen=True)
class StepStarted:
    label: str
    step: str
    jobs: tuple[Record, ...] = ()
    """Those that share the step, as they stand."""


@dataclass(frozen=True)
class LogOutput:
    """A piece of a log, cut anywhere. A log may be gigabytes long, so a reporter must not keep these."""

    label: str
    chunk: bytes


@dataclass(frozen=True)
class StepEnded:
    label: str
    step: str
    seconds: float
    ok: bool


@dataclass(frozen=True)
class Sought:
    """What a build looked for in vain. No record has it, since an address may hold a token."""

    addresses: tuple[str, ...] = ()
    """Those that start with `git+` are repositories."""
    programs: tuple[str, ...] = ()
    """The last one first."""

    def then(self, later: "Sought") -> "Sought":
        addresses, programs = (*self.addresses, *later.addresses), (*later.programs, *self.programs)
        return Sought(tuple(dict.fromkeys(addresses)), tuple(dict.fromkeys(programs)))


@dataclass(frozen=True)
class JobResult:
    record: Record
    pythons: tuple[str, ...]
    """All that this job answers for: more than one if its wheel serves several."""
    wheels: tuple[Path, ...] = ()
    exit_code: int = 0
    explanation: tuple[str, ...] = ()
    sought: Sought | None = None
    """Set if the build was watched."""


Event = Message | BuildsQueued | StepStarted | LogOutput | StepEnded | JobResult
Reporter = Callable[[Event], None]


class EndedJobs:
    """A run's results, in the order in which its jobs ended. They outlast an interrupt.

    Each is passed on to `report`. Without one they stay here, as those of porting's attempts do.
    """

    def __init__(self, report: Callable[[JobResult], None] | None = None) -> None:
        self.results: list[JobResult] = []
        self._report = report

    def add(self, result: JobResult) -> None:
        self.results.append(result)
        if self._report:
            self._report(result)


def exit_code_of(results: Iterable[JobResult]) -> int:
    """A fault of a package outranks bad input, which outranks a machine that is not ready."""
    return min((result.exit_code for result in results if result.exit_code), default=0)


@dataclass(frozen=True)
class Log:
    """Where a step's output goes: the log file of each job that shares the step."""

    label: str
    files: tuple[BinaryIO, ...]
    report: Reporter

    def write(self, chunk: bytes) -> None:
        for file in self.files:
            try:
                file.write(chunk)
            except OSError as error:
                error.filename = file.name
                raise
        self.report(LogOutput(self.label, chunk))

    def begin_step(self, name: str) -> None:
        for file in self.files:
            if isinstance(file, LogFile):
                file.begin_step()
        self.line(f"==> {name}")

    def line(self, text: str) -> None:
        """On a line of its own, also after output that did not end its last one."""
        self._add_line(text)
        self.report(LogOutput(self.label, f"\n{text}\n".encode(errors="replace")))

    def tell(self, text: str) -> None:
        """For the log and the user alike."""
        self._add_line(text)
        self.report(Message(f"{self.label}: {text}"))

    def _add_line(self, text: str) -> None:
        for file in self.files:
            is_at_start = file.tell() == 0 or os.pread(file.fileno(), 1, file.tell() - 1) == b"\n"
            with suppress(OSError):  # a job has to be able to end on a full disk too
                file.write((b"" if is_at_start else b"\n") + f"{text}\n".encode(errors="replace"))


@contextmanager
def timed_step(
    log: Log, name: str, jobs: tuple[Record, ...] = (), on_end: Callable[[StepEnded], None] | None = None
) -> Iterator[None]:
    """Mark a step in the log, and report its start and its end."""
    log.begin_step(name)
    log.report(StepStarted(log.label, name, jobs))
    start, ok = time.monotonic(), False
    try:
        yield
        ok = True
    finally:
        ended = StepEnded(log.label, name, round(time.monotonic() - start, 3), ok)
        if on_end:
            on_end(ended)
        log.report(ended)


@dataclass(frozen=True)
class BuildRequirements:
    """Told as soon as they are resolved, so that the record of a build that then fails has them."""

    pins: tuple[Requirement, ...]


Listener = Callable[[BuildRequirements | Sought], None]
"""Hears what a step finds out while it runs, and so also if it then fails."""
