from pathlib import Path
from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of

PARALLEL_CHECKS = 8

group = typer.Typer(help="Keep the ledger in step with its branch and its index.", no_args_is_help=True)


@group.command()
def pull(context: typer.Context, as_json: JsonFlag = False) -> None:
    """Add to packages/ what the remote's default branch and the ledger's pull request hold."""
    from builder.cli.actions import write_outputs
    from builder.release.pending import BRANCH, PendingLedger

    remote = PendingLedger(workspace_of(context), note).pull()
    is_pending = remote.current != remote.recorded
    say(f"packages/ has all of {remote.default_branch}" + (f" and {BRANCH}" if is_pending else ""), as_json)
    write_outputs({"commit": remote.commit})
    if as_json:
        print_json({"default_branch": remote.default_branch, "pending": is_pending, "commit": remote.commit})


@group.command()
def refresh(context: typer.Context) -> None:
    """Merge the default branch into the ledger's pull request, by content."""
    from builder.release.pending import PendingLedger

    PendingLedger(workspace_of(context), note).refresh()


@group.command()
def check(
    context: typer.Context,
    url: Annotated[str, typer.Argument(metavar="URL", help="The simple index that users install from.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="The packages. Default: all.")
    ] = None,
    download: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also fetch each package's newest wheels from it.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare a live index with the ledger."""
    from concurrent.futures import ThreadPoolExecutor

    from builder.release.ledger import ledger_names
    from builder.release.live_index import check_package
    from builder.sources.index.listing import index_at
    from builder.spec import parse_spec

    workspace, index = workspace_of(context), index_at(url)
    known = ledger_names(workspace)
    chosen = [parse_spec(text).name for text in names] if names else known
    for name in sorted(set(chosen) - set(known)):
        note(f"warning: {name} has no ledger")
    with ThreadPoolExecutor(PARALLEL_CHECKS) as pool:
        checks = list(pool.map(lambda name: check_package(workspace, name, index, download), chosen))
    problems = [f"{each.name}: {problem}" for each in checks for problem in each.problems]
    fetched = sum(len(each.downloaded) for each in checks)
    for problem in problems:
        say(problem, as_json)
    say(f"packages: {len(checks)}, problems: {len(problems)}, wheels fetched: {fetched}", as_json)
    if as_json:
        print_json({"packages": [vars(each) for each in checks]})
    raise typer.Exit(1 if problems else 0)
