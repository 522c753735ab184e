from datetime import datetime
from typing import Annotated

import typer

from builder.cli.options import AccelOption, ImageOption, YesFlag, accel_of, consent
from builder.cli.terminal import JsonFlag, print_json, say, workspace_of

_DAY = ["%Y-%m-%d", "%Y.%m.%d"]


def command(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A recipe; NAME==VERSION picks its version.")],
    good: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[KEY=]REF", help="A commit that passes: REF for the source, or KEY=REF for a resource."
        ),
    ] = None,
    bad: Annotated[
        list[str] | None,
        typer.Option(metavar="[KEY=]REF", help="A commit that fails. Default for each repository: its pin."),
    ] = None,
    images: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Images to search, oldest first.")
    ] = None,
    registry: Annotated[
        str | None,
        typer.Option(
            metavar="HOST/NAME",
            help="Search the tags of this image that start with a date, such as 2026.08.15-1.",
        ),
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(formats=_DAY, metavar="DATE", help="The first day of dated tags.")
    ] = None,
    until: Annotated[
        datetime | None, typer.Option(formats=_DAY, metavar="DATE", help="The last day of dated tags.")
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="CMD",
            help="A bash command to run in place of test.run. Exit code 125 means that it cannot tell.",
        ),
    ] = None,
    repeat: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Count a point as good only after N whole builds have passed."),
    ] = 1,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="IMAGE|COMMIT", help="Never build this. May be repeated.")
    ] = None,
    python: Annotated[
        str | None, typer.Option("--python", metavar="PYTHON", help="The Python to build for, such as cp313.")
    ] = None,
    image: ImageOption = None,
    accel: AccelOption = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use. Default: all.")] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Forget an interrupted bisection.")] = False,
    reproduce: Annotated[
        bool, typer.Option("--reproduce", help="Only build and test the bad end; exit 1 if it fails.")
    ] = False,
    shell_on_failure: Annotated[
        bool, typer.Option("--shell-on-failure", help="With --reproduce: open a shell where it failed.")
    ] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the image or the commit that broke a build or its tests."""
    from dataclasses import replace

    from builder.bisect import bisection
    from builder.bisect.answer import document_of, lines_of
    from builder.bisect.case import Question, case_of, check_skips
    from builder.cli.options import failure_shell
    from builder.cli.progress import Progress
    from builder.dispatch.dispatcher import open_dispatch
    from builder.errors import InputError
    from builder.pipeline.events import Event, JobResult
    from builder.pipeline.plan import Options
    from builder.spec import parse_spec

    if shell_on_failure and not reproduce:
        raise InputError("--shell-on-failure needs --reproduce", "a bisection ends with that command")
    question = Question(
        parse_spec(name),
        good=tuple(good or ()),
        bad=tuple(bad or ()),
        images=None if images is None else tuple(images.replace(",", " ").split()),
        registry=registry,
        since=since.date() if since else None,
        until=until.date() if until else None,
        image=image,
        python=python,
        test=test,
        repeat=repeat,
        reproduce=reproduce,
    )
    progress = Progress(live=not shell_on_failure)

    def report(event: Event) -> None:
        # In a search a failed job is no error, and its verdict is told instead.
        if reproduce or not isinstance(event, JobResult):
            progress(event)

    options = Options(accel=accel_of(accel), cores=jobs)
    with progress, open_dispatch(workspace_of(context), options, report, consent(yes)) as run:
        case = case_of(run, question)
        check_skips(case, skip or ())
        if reproduce:
            run = replace(run, shell_on_failure=failure_shell if shell_on_failure else None)
            outcome, builds = bisection.reproduce(run, question, case)
            document = {"failure": outcome.model_dump() if outcome.step else None, "builds": builds}
            lines = [f"{case.recipe.name} {outcome}"]
        else:
            document = document_of(
                run, question, case, bisection.bisect(run, question, case, skip or (), restart)
            )
            lines = lines_of(document)
    for line in lines:
        say(line, as_json)
    if as_json:
        print_json(document)
    if reproduce and document["failure"]:
        raise typer.Exit(1)
