from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of

if TYPE_CHECKING:
    from builder.authoring.outdated import Update
    from builder.workspace import Workspace

PARALLEL_LOOKUPS = 8


def command(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="The packages. Default: all.")
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Add the new versions to the recipes, and copy their patches.")
    ] = False,
    latest: Annotated[bool, typer.Option("--latest", help="Only the newest of the new versions.")] = False,
    pre: Annotated[bool, typer.Option("--pre", help="Count pre-releases too.")] = False,
    yanked: Annotated[bool, typer.Option("--yanked", help="Count yanked versions too.")] = False,
    deprecate: Annotated[
        bool,
        typer.Option(
            "--deprecate",
            help="Mark a recipe as deprecated if upstream has riscv64 wheels for all its Pythons.",
        ),
    ] = False,
    bundled: Annotated[
        bool,
        typer.Option("--bundled", help="List released wheels whose bundled libraries have had an update."),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Find upstream versions that the recipes do not pin yet."""
    import json
    from concurrent.futures import ThreadPoolExecutor

    from builder.authoring.outdated import Wanted, update_recipe
    from builder.cli.actions import write_outputs
    from builder.errors import InputError
    from builder.recipe.loading import chosen_files
    from builder.release.matrix import MAX_JOBS

    workspace, wanted = workspace_of(context), Wanted(pre, yanked, latest, deprecate)
    if bundled:
        if write or latest or pre or yanked or deprecate:
            raise InputError("--bundled lists released wheels, and takes no flag that is about recipes")
        _list_bundled(workspace, names or [], as_json)
        return
    files = chosen_files(workspace.recipes, names or ())
    updates = []
    with ThreadPoolExecutor(PARALLEL_LOOKUPS) as pool:
        # Writing stays in this thread, where Ctrl-C stops it and cleans up.
        each = map if write else pool.map
        for update in each(lambda path: update_recipe(path, workspace, wanted, write), files):
            updates.append(update)
            for line in _lines(update):
                say(f"{update.name}: {line}", as_json)
            if error := update.error:
                note(
                    f"error: {update.name}: {error.message}" + (f"\nhint: {error.hint}" if error.hint else "")
                )
    behind = [update.name for update in updates if update.new or (deprecate and update.covered_by)]
    errors = [update.error for update in updates if update.error]
    if not behind and not errors:
        say("no new versions", as_json)
    summary = "\n".join(f"- {update.name}: {line}" for update in updates for line in _lines(update))
    write_outputs({"names": json.dumps(behind[:MAX_JOBS]), "summary": summary[:60_000]})
    if as_json:
        print_json({"packages": [_document(update) for update in updates]})
    if errors:
        raise typer.Exit(errors[0].exit_code)


def _list_bundled(workspace: "Workspace", names: list[str], as_json: bool) -> None:
    from builder.authoring.bundled import needing_a_rebuild, released_wheels
    from builder.cli.options import engine_for

    released = released_wheels(workspace, names)
    stale = needing_a_rebuild(workspace, released, lambda: engine_for(workspace, yes=False))
    for wheel in stale:
        for update in wheel.updates:
            say(f"{wheel.file.filename}: {update.package} {update.bundled} -> {update.current}", as_json)
    rebuilds = (
        f"rvwheels build {each.name}=={each.version} --build-tag {each.next_build_tag}" for each in stale
    )
    for command in dict.fromkeys(rebuilds):
        say(f"rebuild with: {command}", as_json, verbatim=True)
    if not stale:
        say("no released wheel bundles a library that has had an update", as_json)
    unknown = [wheel.file.filename for wheel in released if wheel.file.build is None]
    if unknown:
        note(f"not checked, as the ledger does not say what they bundle: {len(unknown)} wheels")
    if as_json:
        wheels = [
            {
                "name": wheel.name,
                "version": wheel.version,
                "filename": wheel.file.filename,
                "build_tag": str(wheel.next_build_tag),
                "libraries": [vars(update) for update in wheel.updates],
            }
            for wheel in stale
        ]
        print_json({"wheels": wheels, "unchecked": unknown})


def _lines(update: "Update") -> Iterator[str]:
    if update.written:
        yield f"pinned {', '.join(update.written)} (was {update.current})"
    if waiting := update.new[len(update.written) :]:
        yield f"{update.current} -> {', '.join(waiting)}"
    yield from (f"{patch.version}: {patch.message}" for patch in update.patches)
    if update.deprecated:
        yield f"deprecated: upstream's {update.covered_by} has riscv64 wheels for all its Pythons"
    elif update.riscv64_since:
        advice = 'consider setting "deprecated"' if update.covered_by else "they do not cover this recipe yet"
        yield f"upstream ships riscv64 wheels since {update.riscv64_since}; {advice}"
    yield from update.notes


def _document(update: "Update") -> dict[str, Any]:
    patches = [vars(patch) for patch in update.patches]
    return vars(update) | {"patches": patches, "error": update.error and update.error.message}
