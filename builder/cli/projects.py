"""Planning the builds of checkouts and sdists, which may take a container and so shows its progress."""

from dataclasses import replace

from builder.authoring.checkout.request import ProjectRequest
from builder.authoring.port import build_or_port
from builder.cli.options import consent
from builder.cli.progress import Progress
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import open_run


def plan_projects(
    request: ProjectRequest, *, yes: bool, dry_run: bool, verbose: bool = False
) -> list[PlannedBuild]:
    if not request.paths:
        return []
    # Imported late: it loads cibuildwheel and the engine's SDK.
    from builder.authoring.checkout.planning import plan_project

    with (
        Progress(verbose=verbose) as progress,
        open_run(request.workspace, request.options, progress, build_or_port, consent(yes)) as run,
    ):
        check = replace(run, is_check=True, options=replace(run.options, release=frozenset()))
        planned = [plan_project(check, path, request.name, dry_run=dry_run) for path in request.paths]
    return list({build.label: build for build in planned if build}.values())
