"""Ctrl-C, SIGTERM and SIGHUP: however many come, and whenever, the command unwinds once and exits with 130.

This is loaded before anything slow, so it imports next to nothing.
"""

import atexit
import os
import signal
import sys
import threading
import time

EXIT_CODE = 130
PATIENCE_SECONDS = 30
"""After so long, one more signal ends the process at once. The next run clears away what that leaves."""

_REMINDER_SECONDS = 0.1

_first_at: float | None = None
_is_over = False


class _Interrupt(KeyboardInterrupt):
    """If KeyboardInterrupt itself passes through `exec`, as in making a dataclass, Python ends by SIGINT."""


def catch() -> None:
    """From now on a signal raises KeyboardInterrupt, so that containers and partial files are removed."""
    for number in _signals():
        if signal.getsignal(number) != signal.SIG_IGN:  # as under `nohup`
            signal.signal(number, _on_signal)
    show_unraisable, show_in_thread = sys.unraisablehook, threading.excepthook
    sys.unraisablehook = lambda found: None if happened() else show_unraisable(found)
    threading.excepthook = lambda found: None if happened() else show_in_thread(found)
    os.register_at_fork(after_in_child=lambda: _hand_over(signal.SIG_DFL))
    # On its way out Python gives back the signals that it handles, but not those that it ignores.
    atexit.register(_hand_over, signal.SIG_IGN)


def happened() -> bool:
    return _first_at is not None


def release() -> None:
    """The command has nothing left to unwind."""
    global _is_over
    _is_over = True
    signal.setitimer(signal.ITIMER_REAL, 0)


def _signals() -> tuple[signal.Signals, ...]:
    """Not at import: Windows has no SIGHUP, and must get as far as being told that it is not Linux."""
    return signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def _hand_over(handler: signal.Handlers) -> None:
    for number in _signals():
        if signal.getsignal(number) is _on_signal:
            signal.signal(number, handler)


def _on_signal(_number: int, _frame: object) -> None:
    global _first_at
    if _first_at is None:
        _first_at = time.monotonic()
        if _is_over:
            os._exit(EXIT_CODE)
        # An exception that is raised inside a finalizer, or under a library's bare `except`, is lost.
        signal.signal(signal.SIGALRM, _interrupt)
        signal.setitimer(signal.ITIMER_REAL, _REMINDER_SECONDS, _REMINDER_SECONDS)
        _interrupt()
    elif time.monotonic() - _first_at > PATIENCE_SECONDS:
        os._exit(EXIT_CODE)


def _interrupt(*_: object) -> None:
    """Never while an interrupt is being handled: a second one would cut the clean-up short."""
    handled = sys.exception()
    while handled is not None and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    if handled is None and not _is_over:
        raise _Interrupt
