from pathlib import Path
from typing import Annotated

import typer

from builder.cli.options import (
    AccelOption,
    ImageOption,
    PythonsOption,
    YesFlag,
    accel_of,
    consent,
    pythons_of,
)
from builder.cli.terminal import JsonFlag, print_json, say, workspace_of


def command(
    context: typer.Context,
    specs: Annotated[list[str], typer.Argument(metavar="SPEC", help="NAME, or NAME==GLOB.")],
    python: PythonsOption = None,
    image: ImageOption = None,
    accel: AccelOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the wheels are. Default: wheelhouse/.")
    ] = None,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Build delivered wheels again from their records, and compare the bytes."""
    from dataclasses import asdict

    from builder.cli.progress import Progress, check_reporter
    from builder.dispatch.dispatcher import open_dispatch
    from builder.pipeline.events import exit_code_of
    from builder.pipeline.plan import Options
    from builder.pipeline.verify import delivered, verify
    from builder.spec import parse_spec

    options = Options(pythons=pythons_of(python), image=image, accel=accel_of(accel), out=out)
    with Progress() as progress:
        report = check_reporter(progress)
        with open_dispatch(workspace_of(context), options, report, consent(yes)) as run:
            found = [each for text in specs for each in delivered(run.out, parse_spec(text), options.pythons)]
            verdicts = [verify(run, wheel, record) for wheel, record in found]
    for verdict in verdicts:
        say(f"{verdict.wheel}: {verdict.status}", as_json)
        for difference in verdict.differences:
            sections = f" of {', '.join(difference.sections)}" if difference.sections else ""
            say(f"  {difference.member}: {difference.how}{sections}", as_json)
        for text in verdict.notes:
            say(f"  note: {text}", as_json)
    if as_json:
        print_json({"wheels": [asdict(verdict) for verdict in verdicts]})
    raise typer.Exit(
        1 if any(verdict.status == "different" for verdict in verdicts) else exit_code_of(run.ended.results)
    )
