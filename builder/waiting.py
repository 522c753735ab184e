"""Waiting for servers and programs: a long wait is told, and an interrupt ends it in every thread.

Python raises KeyboardInterrupt in the main thread alone, which then waits for its workers.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from subprocess import PIPE, CompletedProcess, Popen
from typing import Any, TypeVar

NOTICEABLE_SECONDS = 15
POLL_SECONDS = 0.1

_REPEAT_SECONDS = 60

Result = TypeVar("Result")

_tell: Callable[[str], None] = lambda _text: None  # noqa: E731
_is_interrupted: Callable[[], bool] = lambda: False  # noqa: E731
_told_at: dict[str, float] = {}


def watch_waits(tell: Callable[[str], None], is_interrupted: Callable[[], bool]) -> None:
    """Say where lines about waits go, and how to learn of a signal. The owner of the process calls this."""
    global _tell, _is_interrupted
    _tell, _is_interrupted = tell, is_interrupted


def raise_if_interrupted() -> None:
    # The main thread has had its own exception, and its clean-up may need to wait.
    if _is_interrupted() and threading.current_thread() is not threading.main_thread():
        raise KeyboardInterrupt


def server_of(url: str) -> str:
    """The host and port of a URL, or of git's `user@host:path`. The rest may hold secrets."""
    return url.split("://", 1)[-1].partition("/")[0].rpartition("@")[2].partition("?")[0]


def tell_of_wait(text: str) -> None:
    """Say why nothing moves. Many threads may wait for one server, so a line comes once a minute at most."""
    now = time.monotonic()
    if text in _told_at and now - _told_at[text] < _REPEAT_SECONDS:
        return
    _told_at[text] = now
    _tell(text)


def tell_once(text: str) -> None:
    if text not in _told_at:
        tell_of_wait(text)


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        raise_if_interrupted()
        time.sleep(min(left, POLL_SECONDS))


def awaited(call: Callable[[], Result], server: str, limit: float | None = None) -> Result:
    """Return the result of a call that blocks on `server`. Raises TimeoutError after `limit` seconds.

    The call runs in a thread of its own, which is left behind at the limit or at an interrupt.
    """
    results: list[Result] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(call())
        except BaseException as error:
            errors.append(error)

    raise_if_interrupted()
    thread, start = threading.Thread(target=work, daemon=True), time.monotonic()
    thread.start()
    thread.join(POLL_SECONDS)
    while thread.is_alive():
        raise_if_interrupted()
        waited = time.monotonic() - start
        if limit is not None and waited > limit:
            raise TimeoutError(f"the server is too slow: no whole answer in {limit:.0f} s")
        if waited > NOTICEABLE_SECONDS:
            tell_of_wait(f"still waiting for {server}")
        thread.join(POLL_SECONDS)
    if errors:
        raise errors[0]
    return results[0]


def run_client(
    command: Sequence[str | os.PathLike[str]], server: str, stdin: bytes = b"", **options: Any
) -> CompletedProcess[bytes]:
    """Run a program that may talk to `server`, such as git, and capture its outputs.

    It gets a session of its own, without a terminal, so that an interrupt can end its children too.
    """
    raise_if_interrupted()
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True, **options) as process:
        try:
            output, errors = awaited(lambda: process.communicate(stdin), server)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    return CompletedProcess(command, process.returncode, output, errors)
