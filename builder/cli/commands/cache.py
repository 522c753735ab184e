from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, print_json, print_table, say, workspace_of

group = typer.Typer(help="Show and bound the cache.", no_args_is_help=True)


@group.command()
def info(context: typer.Context, as_json: JsonFlag = False) -> None:
    """Show where the cache is, and the size of each part."""
    from builder.cache import PARTS
    from builder.store.pruning import entries

    cache = workspace_of(context).cache
    listed = list(entries(cache))
    sizes = {part: [entry.size for entry in listed if entry.part == part] for part in PARTS}
    total = sum(entry.size for entry in listed)
    rows = [[part, str(len(each)), f"{sum(each) / 1e6:.0f} MB", PARTS[part]] for part, each in sizes.items()]
    print_table(["part", "entries", "size", "holds"], rows, as_json)
    say(f"{total / 1e6:.0f} MB in {cache}", as_json)
    if as_json:
        parts = {part: {"entries": len(each), "bytes": sum(each)} for part, each in sizes.items()}
        print_json({"path": cache, "bytes": total, "parts": parts})


@group.command()
def prune(
    context: typer.Context,
    max_size: Annotated[
        str, typer.Option(metavar="SIZE", help="The size to cut the cache back to, such as 5G. 0 empties it.")
    ] = "10G",
    as_json: JsonFlag = False,
) -> None:
    """Remove what was used longest ago, until the cache fits."""
    from builder.errors import InputError
    from builder.recipe.values import bytes_of
    from builder.store import pruning

    try:
        limit = 0 if max_size == "0" else bytes_of(max_size)
    except ValueError as error:
        raise InputError(f"--max-size: {error}") from None
    removed = pruning.prune(workspace_of(context).cache, limit)
    freed = sum(entry.size for entry in removed)
    say(f"removed {len(removed)} entries, {freed / 1e6:.0f} MB", as_json)
    if as_json:
        print_json({"removed": [entry.path for entry in removed], "bytes": freed})
