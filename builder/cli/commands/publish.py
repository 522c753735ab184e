from pathlib import Path
from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of


def command(
    context: typer.Context,
    to: Annotated[
        str, typer.Option("--to", metavar="TARGET", help="dir:PATH, github:OWNER/REPO or an upload URL.")
    ],
    specs: Annotated[
        list[str] | None, typer.Argument(metavar="SPEC", help="Default: the whole wheelhouse.")
    ] = None,
    wheelhouse: Annotated[
        Path | None, typer.Option("--from", metavar="DIR", help="Default: the workspace's wheelhouse.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything, and change nothing.")] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Publish a version that lacks a Python.")
    ] = False,
    skip_incomplete: Annotated[
        bool, typer.Option("--skip-incomplete", help="Leave such a version out, and publish the others.")
    ] = False,
    sources_to: Annotated[
        str | None, typer.Option(metavar="TARGET", help="Where GPL sources go. Default: beside the wheels.")
    ] = None,
    without_sources: Annotated[
        str | None, typer.Option(metavar="REASON", help="Why GPL sources that could not be had are left out.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Where the dir: target is served, for the ledger.")
    ] = None,
    index_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The simple index of the upload URL, if it is unusual.")
    ] = None,
    relink: Annotated[
        bool, typer.Option("--relink", help="Point the ledger here for files first published elsewhere.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Publish the wheels that passed, and record them in the ledger."""
    from dataclasses import asdict

    from builder.errors import InputError
    from builder.release.publish.plan import PublishOptions, plan_publications
    from builder.release.publish.upload import FileOutcome, publish
    from builder.release.targets import open_destination
    from builder.spec import parse_spec

    if partial and skip_incomplete:
        raise InputError("--partial and --skip-incomplete exclude each other")
    if without_sources is not None and not without_sources.strip():
        raise InputError("--without-sources needs a reason")
    workspace = workspace_of(context)
    chosen = [parse_spec(text) for text in specs or ()]
    options = PublishOptions(
        wheelhouse or workspace.wheelhouse, chosen, partial, skip_incomplete, without_sources
    )
    outcomes: list[FileOutcome] = []

    def report(outcome: FileOutcome) -> None:
        outcomes.append(outcome)
        say(f"{outcome.status:9}  {outcome.filename}", as_json)

    with open_destination(to, sources_to, base_url, index_url, note) as destination:
        plan = plan_publications(workspace, options)
        for reason in plan.left_out:
            note(f"warning: left out: {reason}")
        publish(workspace, plan.publications, destination, report, dry_run=dry_run, relink=relink)
    if dry_run:
        note(f"dry run: nothing was sent to {destination.wheels.label}")
    if as_json:
        files = [asdict(outcome) for outcome in outcomes]
        label = destination.wheels.label
        print_json({"target": label, "dry_run": dry_run, "files": files, "left_out": plan.left_out})
