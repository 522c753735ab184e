"""The native frames of a crash in a test."""

import re
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from builder.containers.engine.container import GUEST, Sink, TimeLimitError

_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)
_LAST_WORDS = re.compile(
    rb"Segmentation fault|Bus error|Illegal instruction|Aborted|Floating.point exception"
)
_OVERLAP = 32


@dataclass
class CrashWatch:
    """Passes a command's output on, and notices when that tells of a crash."""

    sink: Sink
    _has_heard: bool = False
    _end: bytes = b""

    def take(self, chunk: bytes) -> None:
        self._has_heard = self._has_heard or bool(_LAST_WORDS.search(self._end + chunk))
        self._end = chunk[-_OVERLAP:]
        self.sink(chunk)

    def has_crashed(self, exit_code: int) -> bool:
        return self._has_heard or exit_code - 128 in _SIGNALS


def backtrace_of(run: Callable[[Sequence[str], Sink], object], command: Sequence[str]) -> str:
    """Runs the command again, since the run that counts must have no code of ours. Empty if it passes."""
    output = bytearray()
    with suppress(TimeLimitError):  # the crash is the failure to report
        run(["sh", f"{GUEST.target}/testing/backtrace.sh", *command], output.extend)
    frames = filter(str.isprintable, output.decode(errors="replace").splitlines())
    lines = [f"  #{number} {frame}" for number, frame in enumerate(frames)]
    return "\n".join(["native backtrace:", *lines]) if lines else ""
