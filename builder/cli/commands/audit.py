from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.terminal import JsonFlag, workspace_of

if TYPE_CHECKING:
    from builder.record import Finding


def command(
    context: typer.Context,
    wheels: Annotated[list[Path], typer.Argument(metavar="WHEEL", help="Wheels, built anywhere.")],
    as_json: JsonFlag = False,
) -> None:
    """Find faults that pass under QEMU and kill a wheel on a real board."""
    from builder.cli.findings import report_findings
    from builder.release.wheelhouse import passed_record
    from builder.wheel.audit import as_its_build_decided, audit_with_recipe

    recipes = workspace_of(context).recipes

    def examine(wheel: Path) -> "tuple[Finding, ...]":
        found = audit_with_recipe(wheel, recipes)
        if found and (record := passed_record(wheel)):
            return as_its_build_decided(found, record)
        return found

    report_findings(wheels, examine, as_json)
