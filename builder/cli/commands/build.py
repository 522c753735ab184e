from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from builder.cli.options import (
    AccelOption,
    ImageOption,
    PythonsOption,
    TestMachineOption,
    TestsOption,
    YesFlag,
    accel_of,
    consent,
    machine_of,
    pythons_of,
)
from builder.cli.terminal import JsonFlag, workspace_of

if TYPE_CHECKING:
    from builder.dispatch.application.gathering import Gathered
    from builder.pipeline.plan import PlannedBuild
    from builder.pipeline.run import Run
    from builder.workspace import Workspace


class ExecutorChoice(StrEnum):
    local = "local"
    dask = "dask"
    slurm = "slurm"


def command(
    context: typer.Context,
    specs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SPEC", help="NAME, NAME==GLOB, a requirement, or a project's or sdist's PATH."
        ),
    ] = None,
    requirements: Annotated[
        list[str] | None,
        typer.Option(
            "--requirement",
            "-r",
            metavar="FILE",
            help="Gather or build all wheels for a requirements file or pylock.toml. May be repeated.",
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="With -r: leave out this package, whoever needs it. May be repeated."
        ),
    ] = None,
    override: Annotated[
        list[str] | None,
        typer.Option(
            metavar="REQUIREMENT", help="With -r: replace whatever is asked of this package. May be repeated."
        ),
    ] = None,
    everything: Annotated[
        bool,
        typer.Option("--all", help="Build the unreleased versions of every recipe that is not deprecated."),
    ] = False,
    released: Annotated[bool, typer.Option("--released", help="Build released versions too.")] = False,
    python: PythonsOption = None,
    only_python: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PYTHON",
            help="Of the usual Pythons, build only this one. Unlike --python, it may be skipped.",
        ),
    ] = None,
    image: ImageOption = None,
    accel: AccelOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the wheels go. Default: wheelhouse/.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Cores to use. Default: all.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Build again, even if the wheel is cached.")] = False,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Like --force, and without the compiler cache.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs, and run none.")] = False,
    ref: Annotated[
        str | None,
        typer.Option("--ref", metavar="REF", help="Try this branch, tag or commit of a git source."),
    ] = None,
    pr: Annotated[int | None, typer.Option(metavar="N", help="Try this upstream pull request.")] = None,
    source: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Try the code in this folder. Without a SPEC, the same as PATH."),
    ] = None,
    build_tag: Annotated[
        str | None,
        typer.Option(metavar="N", help="Give the wheels this build tag, to replace published ones."),
    ] = None,
    debug_info: Annotated[
        bool, typer.Option("--debug-info", help="Keep debug sections, which are otherwise left out.")
    ] = False,
    no_build_deps: Annotated[
        bool, typer.Option("--no-build-deps", help="Refuse requirements that have no riscv64 wheel.")
    ] = False,
    no_port: Annotated[
        bool,
        typer.Option(
            "--no-port", help="Build a package that has no recipe as it is, and do not work one out."
        ),
    ] = False,
    tests: TestsOption = None,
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
    from builder.cli.results import close_run
    from builder.dispatch.dispatcher import open_dispatch
    from builder.dispatch.request import read_request
    from builder.dispatch.wheels import expected_builds, plan_request, wheels_for, with_image_for
    from builder.fleet.machines import choose_machines
    from builder.pipeline.plan import Options
    from builder.sources.tree import Trial

    workspace = workspace_of(context)
    options = Options(
        pythons=pythons_of(python),
        only_pythons=pythons_of(only_python),
        image=image,
        accel=accel_of(accel),
        out=out,
        cores=jobs,
        force=force,
        no_cache=no_cache,
        build_tag=build_tag,
        debug_info=debug_info,
        trial=Trial(ref, pr, source and source.absolute()),
        build_deps=not no_build_deps,
        port=not no_port,
        test_machine=machine_of(test_machine),
        tests=tests.value if tests else None,
        is_dry_run=dry_run,
    )
    request = read_request(
        workspace,
        specs or [],
        options,
        files=requirements or [],
        excluded=exclude or [],
        overrides=override or [],
        everything=everything,
        released=released,
    )
    machines = choose_machines(workspace.settings, executor, scheduler, refresh_image, yes, shell_on_failure)
    logs_to = logs_to or workspace.settings.logs_to
    if logs_to and not dry_run:
        from builder.fleet.failed_logs import open_location

        open_location(logs_to)

    progress = Progress(not shell_on_failure, verbose, workspace)
    run = gathered = result = None
    try:
        with progress, open_dispatch(workspace, request.options, progress, consent(yes)) as run:
            run = replace(run, shell_on_failure=failure_shell if shell_on_failure else None)
            run = with_image_for(run, request, machines)
            plan = plan_request(run, request)
            if gathered := plan.forecast:
                from builder.cli.application import print_packages

                print_packages(workspace, gathered, as_json)
            if dry_run:
                return _print_dry_run(run, expected_builds(run, plan), gathered, as_json)
            result = wheels_for(run, plan, machines)
            gathered = result.gathered
    finally:
        # After an interrupt or an error too, the jobs that have ended are listed.
        if run and (result or run.ended.results):
            close_run(
                workspace,
                run.ended.results,
                logs_to,
                result is None,
                as_json,
                _beside_jobs(workspace, gathered),
            )
    if gathered:
        from builder.cli.application import print_installs

        print_installs(gathered, as_json)
    raise typer.Exit(result.exit_code)


def _print_dry_run(
    run: "Run", builds: "list[tuple[PlannedBuild, str | None]]", forecast: "Gathered | None", as_json: bool
) -> None:
    from builder.cli.results import planned_rows, print_built_first, print_jobs
    from builder.dispatch.requirements.built_first import builds_of_requirements

    wanted = [build for build, why_skipped in builds if not why_skipped]
    ahead = print_built_first(run.workspace, builds_of_requirements(run, wanted))
    if forecast and not as_json:
        return  # the list of packages has said what would be built
    rows = []
    for build, why_skipped in builds:
        for row in planned_rows(build):
            if why_skipped:
                row |= {"status": "skipped", "reason": why_skipped}
            rows.append(row)
    print_jobs(rows, as_json, {"built_first": ahead, **_beside_jobs(run.workspace, forecast)})


def _beside_jobs(workspace: "Workspace", gathered: "Gathered | None") -> dict[str, Any]:
    if gathered is None:
        return {}
    from builder.cli.application import document_of

    return document_of(workspace, gathered)
