"""What a run tells whoever is watching, and the jobs' logs. Only the command line renders events."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from builder.record import (
    Record,
    Requirement,
)


@dataclass(frozen=True)
class Message:
    text: str


@dataclass(frozen=True)
class StepStarted:
    label: str
    step: str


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


Event = Message | StepStarted | StepEnded | JobResult
Reporter = Callable[[Event], None]


@dataclass(frozen=True)
class Log:
    """Where a step's output goes: the log file of each job that shares the step."""

    label: str
    files: tuple[BinaryIO, ...]
    report: Reporter

    def write(self, chunk: bytes) -> None:
        for file in self.files:
            file.write(chunk)

    def line(self, text: str) -> None:
        """On a line of its own, also after output that did not end its last one."""
        for file in self.files:
            is_at_start = file.tell() == 0 or os.pread(file.fileno(), 1, file.tell() - 1) == b"\n"
            file.write((b"" if is_at_start else b"\n") + f"{text}\n".encode(errors="replace"))

    def tell(self, text: str) -> None:
        """For the log and the user alike."""
        self.line(text)
        self.report(Message(f"{self.label}: {text}"))


@dataclass(frozen=True)
class BuildRequirements:
    """Told as soon as they are resolved, so that the record of a build that then fails has them."""

    pins: tuple[Requirement, ...]
