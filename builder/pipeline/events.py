"""What a run tells whoever is watching. Only the command line renders it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builder.record import Record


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
