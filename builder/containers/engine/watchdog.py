"""Ending what this process has started, even if it dies of `kill -9`."""

import os
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from subprocess import DEVNULL, PIPE, Popen


@contextmanager
def if_killed(script: str, variables: Mapping[str, str]) -> Iterator[None]:
    """Have a shell run `script` if this process dies inside the block, as of `kill -9`.

    The shell waits on a pipe, which the kernel closes however this process ends.
    """
    with Popen(
        ["sh", "-c", f"read -r _; {script}"],
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        env={**os.environ, **variables},
        start_new_session=True,  # what kills our process group must spare it
    ) as shell:
        try:
            yield
        finally:
            shell.kill()


@contextmanager
def ending_group(leader: int) -> Iterator[None]:
    """Kill a child's process group when the block ends, or when this process dies inside it."""
    try:
        with if_killed('kill -9 -"$GROUP"', {"GROUP": str(leader)}):
            yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(leader, signal.SIGKILL)
