from pathlib import Path
from typing import Annotated

import typer

from builder.cli.terminal import JsonFlag, print_json, say


def command(
    log: Annotated[
        Path,
        typer.Argument(metavar="LOG", help="From rvwheels, cibuildwheel or any CI; - is standard input."),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Find a log's first real error, its likely cause and the fix."""
    from dataclasses import asdict

    from builder.diagnosis.explain import explain_log
    from builder.errors import InputError
    from builder.record import RECORD_SUFFIX

    record = log.parent / f"{log.stem}{RECORD_SUFFIX}"
    if not log.exists() and record.exists():
        raise InputError(
            f"{log}: the log is gone; old logs are removed once they pass logs-size",
            f"{record} still has the job's outcome, and a failure's cause",
        )
    explanation = explain_log(Path("/dev/stdin") if str(log) == "-" else log)
    for line in (*explanation.lines(), f"log: {log}"):
        say(line, as_json)
    if as_json:
        print_json(asdict(explanation) | {"log": str(log)})
