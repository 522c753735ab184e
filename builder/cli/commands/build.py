from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

if TYPE_CHECKING:
    from builder.pipeline.plan import Options, PlannedBuild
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
            help="Gather or build all wheels for a requirements file or pylock.toml. Repeatable.",
        ),
    ] = None,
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
    source: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Try the code in this folder. Without a SPEC, the same as PATH."),
    ] = None,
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

    from builder.authoring.checkout.request import find_projects, is_path
    from builder.authoring.port import build_or_port
    from builder.cli.options import failure_shell
    from builder.cli.progress import Progress
    from builder.cli.projects import plan_projects
    from builder.cli.results import close_run, exit_code_of, print_jobs
    from builder.errors import InputError
    from builder.fleet.coordinator import is_for_another_machine, run_builds
    from builder.fleet.executor import choose_executor
    from builder.pipeline.forecast import shipped_already
    from builder.pipeline.plan import Options
    from builder.pipeline.run import open_run
    from builder.sources.installers import use_projects
    from builder.sources.tree import Trial
    from builder.spec import needs_resolving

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
    is_application = bool(requirements) or any(needs_resolving(t) for t in specs or () if not is_path(t))
    projects = find_projects(workspace, specs or [], options, has_other_work=everything or is_application)
    workspace, options = projects.workspace, projects.options
    local_files = [Path(file) for file in requirements or () if "://" not in file]
    use_projects([*projects.paths, *(file.parent for file in local_files), workspace.root])
    choice = choose_executor(workspace.settings, executor, scheduler, refresh_image, yes, shell_on_failure)
    texts, builds, application = list(projects.specs), [], None
    if is_application:
        from builder.cli.deployment import DeploymentReport

        if everything or options.trial or build_tag:
            raise InputError("-r and extras do not go with --all, --ref, --pr, --source or --build-tag")
        application = DeploymentReport.begin(workspace, options, requirements or [], texts, as_json)
    elif texts or not projects.paths:
        builds = _select(workspace, options, texts, everything, released)
    builds += plan_projects(projects, yes=yes, dry_run=dry_run, verbose=verbose)
    if projects.paths:
        options = replace(options, release=frozenset(build.recipe.canonical_name for build in builds))
    for line in () if everything else shipped_already(workspace, builds, options):
        note(line)
    if dry_run:
        if application:
            return application.dry_run()
        return print_jobs(_forecast(workspace, options, builds, asks_index=not everything), as_json)
    if logs_to := logs_to or workspace.settings.logs_to:
        from builder.fleet.failed_logs import open_location

        open_location(logs_to)
    progress, interrupted = Progress(not shell_on_failure, verbose, workspace), True
    try:
        with progress, open_run(workspace, options, progress, build_or_port, consent(yes)) as opened:
            run = replace(opened, shell_on_failure=failure_shell if shell_on_failure else None)
            if application:
                application.run(run, progress.results, lambda lacking: run_builds(run, lacking, choice))
            else:
                run_builds(run, builds, choice)
        interrupted = False
    finally:
        if progress.results or not interrupted:
            beside = application.document() if application else {}
            close_run(workspace, progress.results, logs_to, interrupted, as_json, beside)
    unmet = application.finish() if application else 0
    counted = [each for each in progress.results if not (everything and is_for_another_machine(each))]
    raise typer.Exit(exit_code_of(counted) or unmet)


def _select(
    workspace: "Workspace", options: "Options", texts: list[str], everything: bool, released: bool
) -> "list[PlannedBuild]":
    from builder.pipeline.plan import select_builds
    from builder.spec import as_requirement, parse_spec

    wanted = []
    for text in texts:
        if ranged := as_requirement(text):
            from builder.pipeline.environment.supply import newest_within

            wanted.append(newest_within(workspace, ranged))
        else:
            wanted.append(parse_spec(text))
    builds, deprecated = select_builds(workspace, wanted, options, everything=everything, released=released)
    if deprecated:
        note(f"left out as deprecated, unless a SPEC names them: {', '.join(deprecated)}")
    if not builds:
        note("everything is released already; NAME==VERSION builds a version again")
    return builds


def _forecast(
    workspace: "Workspace", options: "Options", builds: "list[PlannedBuild]", asks_index: bool
) -> list[dict[str, Any]]:
    from builder.cli.results import planned_rows
    from builder.pipeline.forecast import why_needless

    rows = []
    for build in builds:
        reason = why_needless(workspace, build, options) if asks_index else None
        rows += [
            row | ({"status": "skipped", "reason": reason} if reason else {}) for row in planned_rows(build)
        ]
    return rows
