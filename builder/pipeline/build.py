"""One build: the steps that its jobs share. Finished results answer it where they can."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from builder.containers.engine.emulation import is_native
from builder.errors import NotReadyError, RvwheelsError
from builder.pipeline import results
from builder.pipeline.events import Event, JobResult, Message
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import PlannedBuild, divide
from builder.pipeline.recorder import Recorder, add_to_all, as_expected, shared_step, still_open
from builder.pipeline.run import Run
from builder.record import ImageUsed, Inputs
from builder.sources.tree import Sources, fetch_sources


def run_build(run: Run, build: PlannedBuild) -> list[JobResult]:
    """Every job ends with a record, whatever happens. Only an interrupt or a bug of ours is raised."""
    ended: dict[str, JobResult] = {}

    def report(event: Event) -> None:
        if isinstance(event, JobResult):
            ended[event.record.id] = event
        run.report(event)

    recorders = [Recorder(replace(run, report=report), build, job) for job in build.jobs]
    try:
        _answer(run, build, recorders)
    except Exception as error:
        expected = as_expected(error)
        for recorder in still_open(recorders):
            recorder.fail(
                expected or RvwheelsError(f"internal error: {error!r}", "--debug shows the traceback")
            )
        if expected is None:
            raise
    finally:
        for recorder in still_open(recorders):
            recorder.cancel()
    return [ended[recorder.record.id] for recorder in recorders]


def fail_build(run: Run, build: PlannedBuild, step: str, error: Exception) -> list[JobResult]:
    """For a build that cannot even start. A bug of ours is raised."""
    if (expected := as_expected(error)) is None:
        raise error
    return [Recorder(run, build, job).fail(expected, step) for job in build.jobs]


def _answer(run: Run, build: PlannedBuild, recorders: Sequence[Recorder]) -> None:
    """All that needs no engine."""
    if build.recipe.limits.native and not is_native():
        return _skip(recorders, "limits.native asks for a riscv64 machine", NotReadyError.exit_code)
    add_to_all(recorders, ImageUsed(name=build.image, reference=build.reference))
    with shared_step(recorders, build.label, "fetch"):
        sources = fetch_sources(build.recipe, run.workspace, run.options.trial)
    inputs = results.inputs_of(run, build, sources)
    add_to_all(recorders, inputs)
    if platform := results.remembered_platform(run, build):
        results.reuse_results(run, build, recorders, inputs, platform, is_remembered=True)
    if not (recorders := still_open(recorders)):
        return None
    if reason := why_needless(run.workspace, build, run.options):
        return _skip(recorders, reason)
    for recorder in recorders:
        recorder.save()
    return _build(run, build, sources, inputs, recorders)


def _build(
    run: Run, build: PlannedBuild, sources: Sources, inputs: Inputs, recorders: Sequence[Recorder]
) -> None:
    # Imported late: a run that is answered from the cache has no use for the engine's SDK.
    from builder.pipeline.job import judge_kept_wheels, run_jobs
    from builder.pipeline.steps import prepare, rust

    with shared_step(recorders, build.label, "image") as log:
        images = prepare.get_images(run, build, log)
    add_to_all(recorders, images.used, images.acceleration)
    platform = results.Platform.of(images.used, images.acceleration)
    results.remember_platform(run, build, platform)
    results.reuse_results(run, build, recorders, inputs, platform)
    if not (recorders := still_open(recorders)):
        return
    if note := images.acceleration.note:
        run.report(Message(f"{build.label}: the compiler is {images.acceleration.used}: {note}"))

    budget = divide(1 if run.shell_on_failure else run.cores, build.recipe.limits, len(recorders))
    pythons = tuple(recorder.job.python for recorder in recorders)
    with run.engine.open().time_limit(build.recipe.limits.timeout) as engine, ExitStack() as kept:
        spec, test_spec = images.specs(engine, budget, run.shell_on_failure)
        with shared_step(recorders, build.label, "patch") as log:
            prepared = kept.enter_context(prepare.patched(build, pythons, sources, spec, test_spec, log))
        judge_kept_wheels(run, prepared, recorders, budget.side_by_side)
        if not (recorders := still_open(recorders)):
            return
        if rust.is_wanted(prepared):
            with shared_step(recorders, build.label, "rust") as log:
                prepared, used, acceleration = rust.with_rust(run, prepared, log)
            add_to_all(recorders, used, acceleration)
        if prepared.driver.has_before_all(pythons[0]):
            with shared_step(recorders, build.label, "before-all") as log:
                prepared, hits = kept.enter_context(
                    prepare.after_before_all(run, prepared, budget, log, recorders[0].add)
                )
            recorders[0].add(hits)
        run_jobs(run, prepared, recorders, budget.side_by_side)


def _skip(recorders: Sequence[Recorder], reason: str, exit_code: int = 0) -> None:
    for recorder in recorders:
        recorder.skip(reason, exit_code)
