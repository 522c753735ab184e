"""What a run tells whoever is watching, and the jobs' logs. Only the command line renders events."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from builder.pipeline.log_file import LogFile
from builder.record import (
    Record,
    Requirement,
)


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
class JobResult:
    record: Record
    pythons: tuple[str, ...]
    """All that this job answers for: more than one if its wheel serves several."""
    wheels: tuple[Path, ...] = ()
    exit_code: int = 0
    explanation: tuple[str, ...] = ()


Event = Message | BuildsQueued | StepStarted | LogOutput | StepEnded | JobResult
Reporter = Callable[[Event], None]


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


@dataclass(frozen=True)
class BuildRequirements:
    """Told as soon as they are resolved, so that the record of a build that then fails has them."""

    pins: tuple[Requirement, ...]
