from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.terminal import JsonFlag, note, print_json, say, workspace_of

if TYPE_CHECKING:
    from builder.release.publish.plan import Refusal
    from builder.spec import Spec
    from builder.workspace import Workspace


def command(
    context: typer.Context,
    to: Annotated[
        str, typer.Option("--to", metavar="TARGET", help="dir:PATH, github:OWNER/REPO or an upload URL.")
    ],
    specs: Annotated[
        list[str] | None,
        typer.Argument(metavar="SPEC", help="What to publish. Default: the whole wheelhouse."),
    ] = None,
    wheelhouse: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="DIR", help="Where the wheels are. Default: the workspace's wheelhouse."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything, and change nothing.")] = False,
    partial: Annotated[
        bool, typer.Option("--partial", help="Publish a version that lacks a Python.")
    ] = False,
    skip_incomplete: Annotated[
        bool,
        typer.Option(
            "--skip-incomplete", help="Leave out a version that lacks a Python, and publish the others."
        ),
    ] = False,
    keep_going: Annotated[
        bool,
        typer.Option(
            "--keep-going",
            help="Continue with the other versions if one is refused. The exit code is then 1.",
        ),
    ] = False,
    sources_to: Annotated[
        str | None,
        typer.Option(
            metavar="TARGET",
            help="A dir: or github: target for copyleft sources. Default: beside the wheels.",
        ),
    ] = None,
    without_sources: Annotated[
        str | None,
        typer.Option(
            metavar="REASON",
            help="Publish without copyleft sources that could not be had. The site shows this reason.",
        ),
    ] = None,
    base_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="The web address of a dir: target. Without it, the ledger holds file: URLs."
        ),
    ] = None,
    index_url: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="The upload server's simple index, if it is not at simple/ or +simple/."
        ),
    ] = None,
    relink: Annotated[
        bool,
        typer.Option(
            "--relink", help="Change the ledger's address for files that were first published elsewhere."
        ),
    ] = False,
    propose: Annotated[
        bool, typer.Option("--propose", help="Add the ledger's change to its pull request.")
    ] = False,
    failures_from: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For a farm: read the records in this folder, and note which versions failed."
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Publish the wheels that passed, and record them in the ledger."""
    from contextlib import ExitStack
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
    if dry_run and (propose or failures_from):
        raise InputError("--dry-run takes neither --propose nor --failures-from")
    workspace = workspace_of(context)
    chosen = [parse_spec(text) for text in specs or ()]
    if failures_from and not (keep_going and chosen):
        raise InputError("--failures-from needs --keep-going, and a SPEC for each version that was built")
    folder = wheelhouse or workspace.wheelhouse
    options = PublishOptions(
        folder, chosen, partial, skip_incomplete, without_sources, keep_going, failures_from is None
    )
    outcomes: list[FileOutcome] = []

    def report(outcome: FileOutcome) -> None:
        outcomes.append(outcome)
        say(f"{outcome.status:9}  {outcome.filename}", as_json)
        for old in outcome.yanks:
            say(f"{'to yank' if dry_run else 'yanked':9}  {old}", as_json)
            if to.startswith("http"):
                note(f"warning: yank {old} on the server too, or installers may prefer it")

    with ExitStack() as stack:
        destination = stack.enter_context(open_destination(to, sources_to, base_url, index_url, note))
        if propose:
            from builder.release.pending import PendingLedger

            stack.enter_context(PendingLedger(workspace, note).proposing())
        plan = plan_publications(workspace, options)
        for reason in plan.left_out:
            note(f"warning: left out: {reason}")
        refused = [
            *plan.refused,
            *publish(
                workspace,
                plan.publications,
                destination,
                report,
                dry_run=dry_run,
                relink=relink,
                keep_going=keep_going,
            ),
        ]
        for refusal in refused:
            hint = f"\nhint: {refusal.error.hint}" if refusal.error.hint else ""
            note(f"error: {refusal.label} was not published: {refusal.error.message}{hint}")
        if failures_from:
            _note_failures(workspace, chosen, failures_from, refused)
    if dry_run:
        note(f"dry run: nothing was sent to {destination.wheels.label}")
    if as_json:
        document = {"target": destination.wheels.label, "dry_run": dry_run, "left_out": plan.left_out}
        refusals = [{"name": r.name, "version": r.version, "reason": r.error.message} for r in refused]
        print_json(document | {"files": [asdict(outcome) for outcome in outcomes], "refused": refusals})
    raise typer.Exit(1 if refused else 0)


def _note_failures(
    workspace: "Workspace", specs: "list[Spec]", folder: Path, refused: "list[Refusal]"
) -> None:
    from packaging.version import Version

    from builder.recipe.loading import find_recipe
    from builder.release.failures import note_outcome, records_in

    records = records_in(folder)
    reasons = {(r.name, Version(r.version)): r.error.message for r in refused if r.version and r.is_final}
    for spec in specs:
        recipe = find_recipe(workspace.recipes, spec.name)
        for pinned in map(recipe.at, filter(spec.matches, recipe.versions)) if recipe else ():
            reason = reasons.get((spec.name, Version(pinned.version)))
            if found := note_outcome(workspace, pinned, records, reason):
                next_try = "in the next run" if found.attempts_left else "when its inputs change"
                note(f"{spec.name} {pinned.version} is tried again {next_try}: {found.problem}")
