from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from builder.cli.options import (
    AccelOption,
    ImageOption,
    PythonsOption,
    TestMachineOption,
    YesFlag,
    accel_of,
    consent,
    machine_of,
    pythons_of,
)
from builder.cli.terminal import JsonFlag, note, workspace_of


class ExecutorChoice(StrEnum):
    local = "local"
    dask = "dask"
    slurm = "slurm"


def command(
    context: typer.Context,
    specs: Annotated[list[str] | None, typer.Argument(metavar="SPEC", help="NAME, or NAME==GLOB.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="What is unreleased, of all recipes but deprecated ones.")
    ] = False,
    released: Annotated[bool, typer.Option("--released", help="Build released versions too.")] = False,
    python: PythonsOption = None,
    image: ImageOption = None,
    accel: AccelOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: wheelhouse/.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use. Default: all.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Ignore finished results.")] = False,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Ignore the compiler cache too.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs, and run none.")] = False,
    ref: Annotated[
        str | None,
        typer.Option("--ref", metavar="REF", help="Try this branch, tag or commit of a git source."),
    ] = None,
    pr: Annotated[int | None, typer.Option(metavar="N", help="Try this upstream pull request.")] = None,
    source: Annotated[Path | None, typer.Option(metavar="DIR", help="Try the code in this folder.")] = None,
    build_tag: Annotated[str | None, typer.Option(metavar="N", help="To replace a published wheel.")] = None,
    no_build_deps: Annotated[
        bool, typer.Option("--no-build-deps", help="Refuse requirements that have no riscv64 wheel.")
    ] = False,
    no_port: Annotated[
        bool, typer.Option("--no-port", help="Without a recipe, build the bare sdist once.")
    ] = False,
    test_machine: TestMachineOption = None,
    shell_on_failure: Annotated[
        bool, typer.Option("--shell-on-failure", help="Open a shell where a command failed.")
    ] = False,
    executor: Annotated[ExecutorChoice | None, typer.Option(help="Where to build. Default: local.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The Dask scheduler.")] = None,
    refresh_image: Annotated[
        bool, typer.Option("--refresh-image", help="First pull or build the image again, on each machine.")
    ] = False,
    logs_to: Annotated[
        str | None, typer.Option(metavar="URL", help="Copy the logs of failures to an fsspec location.")
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show the logs as they are written.")
    ] = False,
    yes: YesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Build, repair, audit and test wheels."""
    from dataclasses import replace

    from builder.cli.options import failure_shell
    from builder.cli.progress import Progress
    from builder.cli.results import close_run, exit_code_of, planned_rows, print_jobs
    from builder.fleet.coordinator import is_for_another_machine, run_builds
    from builder.fleet.executor import choose_executor
    from builder.pipeline.build import run_build
    from builder.pipeline.plan import Options, select_builds
    from builder.pipeline.run import open_run
    from builder.sources.tree import Trial
    from builder.spec import parse_spec

    workspace = workspace_of(context)
    options = Options(
        pythons=pythons_of(python),
        image=image,
        accel=accel_of(accel),
        out=out,
        cores=jobs,
        force=force,
        no_cache=no_cache,
        build_tag=build_tag,
        trial=Trial(ref, pr, source and source.absolute()),
        build_deps=not no_build_deps,
        port=not no_port,
        test_machine=machine_of(test_machine),
    )
    choice = choose_executor(workspace.settings, executor, scheduler, refresh_image, yes, shell_on_failure)
    wanted = [parse_spec(text) for text in specs or ()]
    builds, deprecated = select_builds(workspace, wanted, options, everything=everything, released=released)
    if deprecated:
        note(f"left out as deprecated, unless a SPEC names them: {', '.join(deprecated)}")
    if not builds:
        note("everything is released already; NAME==VERSION builds a version again")
    if dry_run:
        print_jobs([row for build in builds for row in planned_rows(build)], as_json)
        return
    if logs_to := logs_to or workspace.settings.logs_to:
        from builder.fleet.failed_logs import open_location

        open_location(logs_to)
    progress, interrupted = Progress(not shell_on_failure, verbose, workspace), True
    try:
        with progress, open_run(workspace, options, progress, run_build, consent(yes)) as run:
            run_builds(
                replace(run, shell_on_failure=failure_shell if shell_on_failure else None), builds, choice
            )
        interrupted = False
    finally:
        if progress.results or not builds:
            close_run(workspace, progress.results, logs_to, interrupted, as_json)
    counted = [each for each in progress.results if not (everything and is_for_another_machine(each))]
    raise typer.Exit(exit_code_of(counted))
