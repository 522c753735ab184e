import sys
from pathlib import Path
from typing import Annotated

import typer

from builder.cli.options import (
    ImageOption,
    PythonsOption,
    TestMachineOption,
    TestsOption,
    YesFlag,
    consent,
    machine_of,
    pythons_of,
)
from builder.cli.terminal import JsonFlag, print_json, print_table, workspace_of


def command(
    context: typer.Context,
    arguments: Annotated[
        list[Path],
        typer.Argument(
            metavar="WHEEL", help="Wheels, built anywhere. A command after -- runs in place of their tests."
        ),
    ],
    python: PythonsOption = None,
    image: ImageOption = None,
    tests: TestsOption = None,
    test_machine: TestMachineOption = None,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run the tests on finished wheels, for instance on a board."""
    from dataclasses import replace
    from functools import partial

    from builder.cli.progress import Progress, check_reporter
    from builder.dispatch.auto_image import with_reachable_image
    from builder.dispatch.dispatcher import open_dispatch
    from builder.pipeline.events import exit_code_of
    from builder.pipeline.plan import Options
    from builder.pipeline.retest import find_wheel, plan_test, retest
    from builder.pipeline.steps.own_command import OwnCommand
    from builder.pipeline.withdrawal import withdraw_tested_wheel

    options = Options(
        pythons=pythons_of(python),
        image=image,
        test_machine=machine_of(test_machine),
        tests=tests.value if tests else None,
    )
    wheels, words = _split(arguments)
    own_command = OwnCommand(words, partial(_show, as_json)) if words else None
    rows = []
    with Progress(live=not words) as progress:
        report = check_reporter(progress)
        with open_dispatch(workspace_of(context), options, report, consent(yes)) as opened:
            paths = tuple(dict.fromkeys(find_wheel(opened, wheel.absolute()) for wheel in wheels))
            run = replace(opened, is_check=True, options=replace(options, local_wheels=paths))
            run = with_reachable_image(run, lambda run: any(plan_test(run, wheel).is_auto for wheel in paths))
            tested = []
            for wheel, build in [(wheel, plan_test(run, wheel)) for wheel in paths]:
                own = retest(run, build, wheel, own_command)
                tested += [(wheel, result) for result in own]
                rows += [
                    {
                        "wheel": wheel.name,
                        "python": result.record.python,
                        "status": "failed" if result.exit_code else "passed",
                        "cpu": next((test.cpu or "native" for test in result.record.tested), None),
                        "kernel": next((test.kernel for test in result.record.tested), None),
                        "notes": [note for test in result.record.tested for note in test.notes],
                        "suite": next(
                            (test.suite.model_dump() for test in result.record.tested if test.suite), None
                        ),
                        "log": result.record.log,
                    }
                    for result in own
                ]
            # Only now, as each of the wheels may need the others. The user's command is no verdict.
            if not own_command:
                for wheel, result in tested:
                    withdraw_tested_wheel(run, wheel, result)
    print_table(
        ["wheel", "python", "status", "cpu", "kernel"],
        [[str(cell or "") for cell in row.values()][:5] for row in rows],
        as_json,
    )
    if as_json:
        print_json({"tests": rows})
    raise typer.Exit(exit_code_of(result for _, result in tested))


def _split(arguments: list[Path]) -> tuple[list[Path], list[str]]:
    """The wheels, and the command as it was typed. A `--` may also stand before all wheels."""
    words = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if len(words) == len(arguments):
        return arguments, []
    return arguments[: len(arguments) - len(words)], words


def _show(as_json: bool, chunk: bytes) -> None:
    stream = (sys.stderr if as_json else sys.stdout).buffer
    stream.write(chunk)
    stream.flush()
