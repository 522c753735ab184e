"""The `--import` option of `report` and `metrics`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.terminal import note

if TYPE_CHECKING:
    from builder.workspace import Workspace

ImportOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--import", metavar="PATH", help="First take in the records of this folder, zip or file. Repeatable."
    ),
]


def take_in(workspace: "Workspace", places: list[Path] | None) -> tuple[str, ...]:
    """Returns what is wrong with each file that was left out."""
    if not places:
        return ()
    from builder.history.importing import import_records

    imported = import_records(workspace, places)
    note(f"imported records: {imported.new} new, {imported.known} already known")
    return imported.problems
