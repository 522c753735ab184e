from pathlib import Path
from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say


def command(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The workspace to make. Default: this folder.")
    ] = None,
    uses: Annotated[
        str | None,
        typer.Option(
            metavar="OWNER/REPO@REF",
            help="The rvwheels that the workflows call. Default: this one, if known.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a workspace, with GitHub workflows that build and publish its recipes."""
    from builder.authoring.init import UNKNOWN_REPOSITORY, init_workspace, own_address

    root = Path(context.find_root().params["workspace"] or ".") / (folder or ".")
    uses = own_address() if uses is None else uses
    result = init_workspace(root, uses)
    for name in result.written:
        say(f"wrote  {root / name}", as_json)
    for name in result.kept:
        say(f"kept   {root / name}", as_json)
    if not result.written:
        say("nothing is missing", as_json)
    elif uses.startswith(f"{UNKNOWN_REPOSITORY}@"):
        note(
            f"warning: this installation does not say which repository it came from. In the new files, "
            f"replace {UNKNOWN_REPOSITORY} with it; --uses OWNER/REPO@REF does that from the start"
        )
    note("next: `rvwheels new NAME` writes a recipe; docs/guides/run-a-farm.md has the other steps")
    if as_json:
        print_json({"workspace": str(root.resolve()), "uses": uses} | vars(result))
