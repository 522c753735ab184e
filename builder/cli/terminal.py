"""What all commands share: the workspace, `--json`, and printing that leaves users' text as it is."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from builder.workspace import Workspace

JsonFlag = Annotated[bool, typer.Option("--json", help="One JSON document on stdout, all else on stderr.")]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_documents_printed = 0


def workspace_of(context: typer.Context) -> "Workspace":
    from builder.workspace import open_workspace

    return open_workspace(context.find_root().params["workspace"] or Path.cwd())


def printable(text: str) -> str:
    """Text from a log or a package must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str, as_json: bool = False) -> None:
    """A line of the result: on standard output, unless that is kept for JSON."""
    typer.echo(printable(text), err=as_json)


def note(text: str) -> None:
    """Progress and warnings: always on standard error."""
    typer.echo(printable(text), err=True)


def print_json(document: Any) -> None:
    global _documents_printed
    _documents_printed += 1
    typer.echo(json.dumps(document, indent=2, default=str))


def json_was_printed() -> bool:
    return _documents_printed > 0


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], as_json: bool = False) -> None:
    """Plain aligned columns, never wrapped, so that paths can be copied and lines searched."""
    cells = [list(headings), *([" ".join(cell.split()) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip(), as_json)


def shown(path: Path) -> str:
    """A path as short as it can be from the current folder."""
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else str(path)


def confirm(question: str) -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and typer.confirm(question, err=True)
