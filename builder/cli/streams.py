"""Standard streams that cannot fail: a reader that has left must not stop a build or an upload half-way."""

import errno
import io
import os
import select
import sys
from typing import Any

_READER_LEFT = (errno.EPIPE, errno.ECONNRESET, errno.EBADF)


class _Descriptor(io.FileIO):
    """Drops all that comes after a failed write."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        while self.failure is None:
            try:
                return os.write(self.fileno(), data)
            except BlockingIOError:  # some CI runners hand over a pipe that does not block
                select.select([], [self], [])
            except OSError as error:
                self.failure = error
        return len(data)


_output: _Descriptor | None = None


def guard() -> None:
    global _output
    # A closed number would go to the next file that is opened, and a child's output into that file.
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(io.FileIO(0, closefd=False))
    if sys.stdout is sys.__stdout__:
        _output = _Descriptor(1, "w", closefd=False)
        sys.stdout = _text_to(_output)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _text_to(_Descriptor(2, "w", closefd=False))


def lost_output() -> OSError | None:
    """Why the result did not reach a reader who still waits for it, as in a file on a full disk."""
    sys.stdout.flush()
    failure = _output and _output.failure
    return failure if failure and failure.errno not in _READER_LEFT else None


def _text_to(descriptor: _Descriptor) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BufferedWriter(descriptor), errors="backslashreplace", line_buffering=True)
