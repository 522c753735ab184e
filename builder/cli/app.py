"""Finds the subcommands, runs one, and turns errors into a message and an exit code."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from builder import __version__
from builder.cli import commands, interrupts, streams, terminal
from builder.errors import DiskFullError, InputError, NotReadyError, RvwheelsError
from builder.waiting import watch_waits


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


def assemble() -> typer.Typer:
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


def run(arguments: list[str]) -> None:
    streams.guard()
    watch_waits(terminal.note, interrupts.happened)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    own = [argument for argument in arguments[:end] if argument != "--debug"]
    debug, as_json = len(own) < end, "--json" in own
    try:
        assemble()([*own, *arguments[end:]], prog_name="rvwheels")
    except SystemExit as stop:
        if stop.code == InputError.exit_code and as_json and not terminal.json_was_printed():
            terminal.print_json({"error": {"message": "bad usage", "hint": None, "exit_code": stop.code}})
        if lost := streams.lost_output():
            target = os.path.realpath("/dev/stdout")
            _fail(NotReadyError(f"cannot write the output to {target}: {lost.strerror}"), as_json)
        raise
    except Exception as error:
        if debug or interrupts.happened():
            raise
        _fail(_expected(error), as_json)


def _expected(error: Exception) -> RvwheelsError:
    if full := DiskFullError.behind(error, _usual_folders()):
        return full
    if isinstance(error, RvwheelsError):
        return error
    if isinstance(error, OSError):
        return NotReadyError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return RvwheelsError(f"internal error: {type(error).__name__}: {error}", "--debug shows the traceback")


def _usual_folders() -> Iterator[Path]:
    from builder.workspace import cache_folder

    yield from (cache_folder(), Path.cwd(), Path(os.environ.get("TMPDIR", "/tmp")))


def _fail(error: RvwheelsError, as_json: bool) -> NoReturn:
    terminal.note(f"error: {error.message}")
    if error.hint:
        terminal.note(f"hint: {error.hint}")
    if as_json and not terminal.json_was_printed():
        terminal.print_json(
            {"error": {"message": error.message, "hint": error.hint, "exit_code": error.exit_code}}
        )
    sys.exit(error.exit_code)
