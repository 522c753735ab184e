from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, print_json, say, workspace_of
from builder.errors import InputError


def command(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="The packages. Default: all.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check recipes and patches, without a network."""
    from builder.authoring.lint import lint_workspace

    count, remarks = lint_workspace(workspace_of(context), names or ())
    for remark in remarks:
        say(str(remark), as_json)
    errors = sum(remark.severity == "error" for remark in remarks)
    totals = {"recipe": count, "error": errors, "warning": len(remarks) - errors}
    say(", ".join(f"{number} {noun}{'s' * (number != 1)}" for noun, number in totals.items()), as_json)
    if as_json:
        print_json({"recipes": count, "problems": [vars(remark) for remark in remarks]})
    if errors:
        raise typer.Exit(InputError.exit_code)
