"""A log on disk that stays small, whatever a command prints."""

import fcntl
import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

KEPT_BYTES = 4 << 20
"""How much of a step's output is kept from its start, and at least how much from its end."""

_LONGEST_LINE = 4096
"""A cut moves by up to this much, to fall between two lines."""


def left_out_line(count: int) -> str:
    return f"rvwheels: {count:,} bytes of output are left out here"


class LogFile(io.FileIO):
    """Keeps the start and the end of each step's output, with a line between them about the rest.

    The middle is dropped while the step runs, so the file is whole and current at any time.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(str(path), "a+")
        with suppress(OSError):  # some clusters' file systems have no locks
            fcntl.flock(self, fcntl.LOCK_SH)  # tells other runs not to remove it
        self.begin_step()

    def begin_step(self) -> None:
        """What is in the file stays, so a flood in one step costs no other step its output."""
        self._start_ends_at = self._end_begins_at = self.tell() + KEPT_BYTES
        self._left_out = 0

    def write(self, chunk: Any) -> int:
        written = super().write(chunk)
        if self.tell() - self._end_begins_at > 2 * KEPT_BYTES:
            self._drop_middle()
        return written

    def _drop_middle(self) -> None:
        if not self._left_out:
            before = self._read(self._start_ends_at - _LONGEST_LINE, _LONGEST_LINE)
            if b"\n" in before:
                self._start_ends_at -= len(before.rpartition(b"\n")[2])
            self._end_begins_at = self._start_ends_at
        size = self.tell()
        end = self._read(size - KEPT_BYTES - _LONGEST_LINE, KEPT_BYTES + _LONGEST_LINE)
        end = end[end.find(b"\n", 0, _LONGEST_LINE) + 1 :]
        self._left_out += size - len(end) - self._end_begins_at
        line_break = "" if self._read(self._start_ends_at - 1, 1) == b"\n" else "\n"
        self.truncate(self._start_ends_at)
        super().write(f"{line_break}{left_out_line(self._left_out)}\n".encode())
        self._end_begins_at = self.tell()
        super().write(end)

    def _read(self, offset: int, count: int) -> bytes:
        return os.pread(self.fileno(), count, offset)
