from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of


def command(
    context: typer.Context,
    spec: Annotated[str, typer.Argument(metavar="NAME==GLOB", help="The released versions to yank.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="What installers tell their users.")] = "",
    file: Annotated[str, typer.Option(metavar="GLOB", help="Only these files, such as '*-cp314t-*'.")] = "*",
    undo: Annotated[bool, typer.Option("--undo", help="Take the yank back.")] = False,
    to: Annotated[
        str | None, typer.Option(metavar="dir:PATH", help="Also update the simple index of this folder.")
    ] = None,
    propose: Annotated[
        bool,
        typer.Option(
            "--propose",
            help="Yank through the ledger's pull request, which also reaches versions that wait there.",
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Mark released wheels so that installers take them only for an exact pin."""
    from contextlib import nullcontext
    from pathlib import Path

    from builder.errors import InputError
    from builder.release.pending import PendingLedger
    from builder.release.targets.folder import FolderTarget
    from builder.release.yanking import select_files, set_yanked
    from builder.spec import parse_spec

    if undo and reason:
        raise InputError("--undo takes no --reason")
    if to is not None and not (to.startswith("dir:") and to.removeprefix("dir:")):
        raise InputError(
            "--to takes only dir:PATH", "GitHub needs no change; yank on a server by its own means"
        )
    reason = reason.encode(errors="replace").decode()
    workspace, chosen = workspace_of(context), parse_spec(spec)
    folder = FolderTarget(Path(to.removeprefix("dir:"))) if to else None
    with PendingLedger(workspace, note).proposing() if propose else nullcontext():
        try:
            files = select_files(workspace, chosen, file)
        except InputError as error:
            if not propose and (workspace.root / ".github").is_dir():
                error.hint = f"{error.hint}. If it still waits in the ledger's pull request, add --propose"
            raise
        folders = set_yanked(workspace, chosen.name, files, None if undo else reason, folder)
    for each in files:
        say(f"{'restored' if undo else 'yanked'}  {each.filename}", as_json)
    for folder in folders:
        note(f"updated {folder.root / 'simple'}")
    note("`rvwheels index` brings the site up to date. An upload server's own index is not changed.")
    if as_json:
        state = {"yanked": not undo, "reason": None if undo else reason}
        print_json({"files": [{"filename": each.filename} | state for each in files]})
