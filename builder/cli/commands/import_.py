from pathlib import Path
from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, print_json, say, shown, workspace_of


def command(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="RISE's folder, with one YAML file for each package.")
    ],
    from_index: Annotated[
        str | None, typer.Option(metavar="URL", help="A simple index whose wheels count as released.")
    ] = None,
    releases: Annotated[
        str, typer.Option(metavar="OWNER/REPO", help="The repository whose releases hold the wheels.")
    ] = "riseproject-dev/python-wheels",
    as_json: JsonFlag = False,
) -> None:
    """Make recipes and ledgers from the RISE project's package files."""
    from builder.authoring.importing import import_package
    from builder.authoring.rise_catalogue import read_catalogue
    from builder.sources.github import check_repository
    from builder.sources.index.listing import index_at

    workspace = workspace_of(context)
    existing = None if from_index is None else index_at(from_index)
    check_repository(releases)
    results = []
    for package in read_catalogue(folder):
        results.append(result := import_package(package, workspace, existing, releases))
        written = " and ".join(shown(path) for path in (result.recipe, result.ledger) if path)
        wheels = f", {result.files} released wheel(s)" if existing or result.files else ""
        say(f"{result.name}: {len(result.versions)} version(s){wheels} in {written}", as_json)
        for version, reason in result.unpinned.items():
            say(f"  could not pin {version}: {reason}", as_json)
        for text in result.notes:
            say(f"  {text}", as_json)
    if not (existing or any(result.files for result in results)):
        say("the ledgers name no wheels, so nothing counts as released; --from-index URL adds them", as_json)
    if as_json:
        print_json({"packages": [vars(result) for result in results]})
