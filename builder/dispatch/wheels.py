"""From a request to its wheels, in three calls: `with_image_for`, `plan_request`, and then `wheels_for`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from builder.dispatch import names
from builder.dispatch.auto_image import needs_auto_image, with_reachable_image
from builder.dispatch.executor import Machines, ThisMachine
from builder.dispatch.queue import is_for_another_machine, run_builds
from builder.dispatch.request import Request
from builder.errors import FailedError
from builder.pipeline.events import JobResult, Message, exit_code_of
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.sources.installers import use_projects

# The other two ways in are imported late: they load the resolver, cibuildwheel and the engine's SDK.
if TYPE_CHECKING:
    from builder.dispatch.application.gathering import Gathered
    from builder.dispatch.application.resolving import Application


@dataclass(frozen=True)
class RequestPlan:
    request: Request
    builds: Sequence[PlannedBuild] = ()
    application: "Application | None" = None
    forecast: "Gathered | None" = None
    """The application's packages, as far as can be told without an engine."""


@dataclass(frozen=True)
class RequestResult:
    jobs: Sequence[JobResult]
    """Those of requirements too."""
    exit_code: int
    gathered: "Gathered | None" = None


def with_image_for(run: Run, request: Request, machines: Machines) -> Run:
    """A cluster's workers pull for themselves, and so `auto` is the official image there."""

    def is_needed(rehearsal: Run) -> bool:
        if request.is_application and not run.workspace.is_auto(None, run.options.image):
            return False
        plan = plan_request(rehearsal, request)
        if plan.forecast:
            plan.forecast.require_solved()
            return True
        return needs_auto_image(rehearsal, plan.builds)

    return with_reachable_image(run, is_needed) if isinstance(machines, ThisMachine) else run


def plan_request(run: Run, request: Request) -> RequestPlan:
    """Compiles nothing. Only a checkout with a dynamic version may start a container."""
    local_files = [Path(file) for file in request.files if "://" not in file]
    use_projects([*request.paths, *(file.parent for file in local_files), run.workspace.root])
    if request.is_application:
        from builder.dispatch.application.gathering import Gathered
        from builder.dispatch.application.resolving import Application

        application = Application.read(run.workspace, run.options, request.files, request.specs)
        application = application.steered(request.excluded, request.overrides)
        return RequestPlan(request, application=application, forecast=Gathered(application.forecast()))

    builds = []
    if request.specs or not request.paths:
        builds += names.plan_names(
            run, request.specs, everything=request.everything, released=request.released
        )
    if request.paths:
        from builder.dispatch.checkout.planning import plan_projects

        builds += plan_projects(run, request.paths, request.name)
    if not request.everything:
        for line in names.shipped_already(run.workspace, builds, run.options):
            run.report(Message(line))
    return RequestPlan(request, builds)


def expected_builds(run: Run, plan: RequestPlan) -> list[tuple[PlannedBuild, str | None]]:
    """For `--dry-run`: each build, and why it would be skipped."""
    if plan.application and plan.forecast:
        plan.forecast.require_solved()
        return [(build, None) for build in plan.application.plan(plan.forecast.resolutions)]
    if plan.request.everything:  # too many to ask an index about
        return [(build, None) for build in plan.builds]
    return [(build, why_needless(run.workspace, build, run.options)) for build in plan.builds]


def wheels_for(run: Run, plan: RequestPlan, machines: Machines) -> RequestResult:
    """If this is interrupted, `run.ended` has the results so far."""
    gathered = None
    if plan.application and plan.forecast:
        from builder.dispatch.application.gathering import gather

        plan.forecast.require_solved()  # before an engine is asked for, so that a fault shows at once
        gathered = gather(run, plan.application, plan.forecast, machines)
    elif plan.request.paths:
        _build_projects(run, plan.builds, machines)
    else:
        run_builds(run, plan.builds, machines)

    counted = run.ended.results
    if plan.request.everything:
        counted = [result for result in counted if not is_for_another_machine(result)]
    exit_code = exit_code_of(counted)
    if gathered:
        # A pure wheel may have made up for a job that failed.
        exit_code = 0 if gathered.is_complete else exit_code or FailedError.exit_code
    return RequestResult(run.ended.results, exit_code, gathered)


def _build_projects(run: Run, builds: Sequence[PlannedBuild], machines: Machines) -> None:
    """The wheelhouse is the project's release, so what is built only as a requirement is kept out of it."""
    from builder.dispatch.checkout.naming import remember_identity

    asked_for = set()
    for build in builds:
        asked_for.add(build.recipe.canonical_name)
        if build.unsure_of:
            asked_for.add(str(build.recipe.source.address))
    run = replace(run, options=replace(run.options, release=frozenset(asked_for)))
    results = run_builds(run, builds, machines)
    for build in builds:
        remember_identity(run, build, results)
