"""What all commands share: the workspace, `--json`, and printing that leaves users' text as it is."""

import json
import os
import re
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from builder.cli.columns import table_lines, wrapped

if TYPE_CHECKING:
    from builder.workspace import Workspace

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON document, and send all other output to stderr.")
]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_documents_printed = 0
_footer_rows = 0
_screen = threading.RLock()


def workspace_of(context: typer.Context) -> "Workspace":
    from builder.sources.installers import use_projects
    from builder.workspace import open_workspace, user_settings_file

    workspace = open_workspace(context.find_root().params["workspace"] or Path.cwd())
    use_projects([workspace.root])
    if workspace.ignored:
        note(
            f"ignored {', '.join(workspace.ignored)} in {shown(workspace.root / 'pyproject.toml')}: "
            f"only a flag, a variable or {user_settings_file()} may set that"
        )
    return workspace


def printable(text: str) -> str:
    """Text from a log or a package must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str, as_json: bool = False, *, verbatim: bool = False) -> None:
    """A line of the result: on standard output, unless that is kept for JSON.

    A terminal gets it broken between words, unless it is `verbatim`: code, or a format for programs.
    """
    width = None if verbatim else width_of(sys.stderr if as_json else sys.stdout)
    with _screen:
        show_footer([])
        typer.echo(wrapped(printable(text), width) if width else printable(text), err=as_json)


def note(text: str, *, verbatim: bool = False) -> None:
    """Progress and warnings: always on standard error."""
    say(text, as_json=True, verbatim=verbatim)


def show_footer(lines: Sequence[str]) -> None:
    """Keep these at the bottom of the terminal on standard error, until anything else is printed."""
    global _footer_rows
    with _screen:
        if not (lines or _footer_rows):
            return
        width, height = _size_of(sys.stderr)
        # Neither what has scrolled away nor what the terminal has wrapped could be erased again.
        rows = wrapped(printable("\n".join(lines)), width or 80).split("\n")[: (height or 24) - 1]
        erase = "\x1b[A" * (_footer_rows - 1) + "\r\x1b[J"
        sys.stderr.write(f"{erase}\x1b[?7l" + "\n".join(rows) + "\x1b[?7h")
        sys.stderr.flush()
        _footer_rows = len(rows) if lines else 0


def _size_of(stream: TextIO) -> tuple[int, int]:
    try:
        columns, lines = os.get_terminal_size(stream.fileno())
    except OSError:
        return 0, 0
    return columns, lines


def width_of(stream: TextIO) -> int | None:
    """None for a file or a pipe, where a line stays whole so that it can be searched."""
    return _size_of(stream)[0] or None


def print_json(document: Any) -> None:
    global _documents_printed
    _documents_printed += 1
    typer.echo(json.dumps(document, indent=2, default=str))


def json_was_printed() -> bool:
    return _documents_printed > 0


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], as_json: bool = False) -> None:
    cells = [list(headings), *([printable(" ".join(cell.split())) for cell in row] for row in rows)]
    for line in table_lines(cells, width_of(sys.stderr if as_json else sys.stdout)):
        say(line, as_json, verbatim=True)


def shown(path: Path) -> str:
    """A path as short as it can be from the current folder."""
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)


def confirm(question: str) -> bool:
    with _screen:
        show_footer([])
        return sys.stdin.isatty() and typer.confirm(question, err=True)
