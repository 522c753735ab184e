"""The `rvwheels` process. Signals are caught before the rest is imported, which is most of a short run."""

import atexit
import gc
import os
import sys

from builder.cli import interrupts

TYPE_CHECKING = False  # importing `typing` for this would double the time in which no signal is caught
if TYPE_CHECKING:
    from typer import Typer


def create_app() -> "Typer":
    from builder.cli.app import assemble

    return assemble()


def main() -> None:
    if os.name != "posix":  # on macOS, the commands that start no container work
        from builder.errors import NEEDS_LINUX, NotReadyError

        sys.stderr.write(f"error: {NEEDS_LINUX}\n")
        sys.exit(NotReadyError.exit_code)
    # A short run is mostly imports, whose objects the collector would go through many times, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        try:
            interrupts.catch()
            from builder.cli import app

            app.run(sys.argv[1:])
        finally:
            interrupts.release()
    except BaseException as error:
        # Code that is interrupted may turn that into any error. A server ends on a signal, with 0.
        if interrupts.happened() and not (isinstance(error, SystemExit) and not error.code):
            interrupts.release()
            sys.exit(interrupts.EXIT_CODE)
        raise
