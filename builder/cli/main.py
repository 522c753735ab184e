"""The `rvwheels` command: finds the subcommands, and turns errors into a message and an exit code."""

import atexit
import gc
import importlib
import os
import pkgutil
import signal
import sys
from pathlib import Path
from types import FrameType
from typing import Annotated, NoReturn

import typer

from builder import __version__
from builder.cli import commands, terminal
from builder.errors import InputError, NotReadyError, RvwheelsError


def _show_version(wanted: bool) -> None:
    if wanted:
        terminal.say(f"rvwheels {__version__}")
        raise typer.Exit


def _options(
    workspace: Annotated[
        Path | None, typer.Option("-C", metavar="WORKSPACE", help="The workspace. Default: this folder.")
    ] = None,
    debug: Annotated[bool, typer.Option("--debug", help="Show tracebacks.")] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Build, test and publish riscv64 wheels from short recipes."""


def create_app() -> typer.Typer:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for found in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{found.name}")
        name = found.name.rstrip("_").replace("_", "-")
        if hasattr(module, "group"):
            app.add_typer(module.group, name=name)
        else:
            app.command(name, context_settings=getattr(module, "CONTEXT_SETTINGS", None))(module.command)
    return app


def main() -> None:
    # A short run is mostly imports, whose objects the collector would go through many times, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = sys.argv[1:]
    end = arguments.index("--") if "--" in arguments else len(arguments)
    own = [argument for argument in arguments[:end] if argument != "--debug"]
    debug = len(own) < end
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        create_app()([*own, *arguments[end:]], prog_name="rvwheels")
    except SystemExit as stop:
        if stop.code == InputError.exit_code and "--json" in own and not terminal.json_was_printed():
            terminal.print_json({"error": {"message": "bad usage", "hint": None, "exit_code": stop.code}})
        raise
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        if debug:
            raise
        _fail(_expected(error), as_json="--json" in own)


def _interrupt(_number: int, _frame: FrameType | None) -> NoReturn:
    """Termination unwinds like Ctrl-C, so that containers and partial files are removed."""
    raise KeyboardInterrupt


def _expected(error: Exception) -> RvwheelsError:
    if isinstance(error, RvwheelsError):
        return error
    if isinstance(error, OSError):
        return NotReadyError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return RvwheelsError(f"internal error: {type(error).__name__}: {error}", "--debug shows the traceback")


def _fail(error: RvwheelsError, as_json: bool) -> NoReturn:
    terminal.note(f"error: {error.message}")
    if error.hint:
        terminal.note(f"hint: {error.hint}")
    if as_json and not terminal.json_was_printed():
        terminal.print_json(
            {"error": {"message": error.message, "hint": error.hint, "exit_code": error.exit_code}}
        )
    sys.exit(error.exit_code)
