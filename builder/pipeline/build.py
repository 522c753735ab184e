"""One build, from its recipe to a result for each job. Stored results answer it where they can."""

from collections.abc import Iterable, Sequence

from builder.containers.engine.emulation import is_native
from builder.errors import NotReadyError, RvwheelsError
from builder.image_kinds import kind_of
from builder.pipeline import results
from builder.pipeline.events import JobResult, Log, Message
from builder.pipeline.forecast import why_needless
from builder.pipeline.optional_pythons import with_optional_pythons
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.recorder import Recorder, add_to_all, as_expected, shared_step, still_open
from builder.pipeline.run import Run
from builder.pipeline.short_of_memory import with_as_many_cores_as_fit
from builder.record import ImageUsed, Inputs
from builder.sources.debian import start_asking_mirrors
from builder.sources.tree import Sources


def run_build(run: Run, build: PlannedBuild) -> list[JobResult]:
    """Every job ends with a record, whatever happens. Only an interrupt or a bug of ours is raised."""
    if build.only_library:
        _build_ahead(run, build)
        return []
    return with_optional_pythons(run, build, lambda run: with_as_many_cores_as_fit(run, build, _run_jobs))


def _run_jobs(run: Run, build: PlannedBuild) -> list[JobResult]:
    recorders = [Recorder(run, build, job) for job in build.jobs]
    try:
        _reuse_or_build(run, build, recorders)
    except Exception as error:
        expected = as_expected(error)
        bug = RvwheelsError(f"internal error: {error!r}", "--debug shows the traceback")
        for recorder in still_open(recorders):
            recorder.fail(expected or bug)
        if expected is None:
            raise
    finally:
        for recorder in still_open(recorders):
            recorder.cancel()
    return [recorder.result for recorder in recorders]


def fail_build(run: Run, build: PlannedBuild, step: str, error: Exception) -> list[JobResult]:
    """For a build that cannot even start. A bug of ours is raised."""
    expected = as_expected(error)
    if expected is None:
        raise error
    return [Recorder(run, build, job).fail(expected, step) for job in build.jobs]


def skip_jobs(
    run: Run, build: PlannedBuild, jobs: Iterable[Job], reason: str, exit_code: int = 0
) -> list[JobResult]:
    return [Recorder(run, build, job).skip(reason, exit_code) for job in jobs]


def _build_ahead(run: Run, build: PlannedBuild) -> None:
    """If the library fails here, each build that needs it tries again, and so has the log in its own job."""
    from builder.pipeline.steps.libraries import get_libraries

    try:
        for library in results.planned_libraries(run, build):
            if library.label == build.only_library:
                list(get_libraries(run, build, [*library.needs, library], Log(build.label, (), run.report)))
    except Exception as error:
        if (expected := as_expected(error)) is None:
            raise
        run.report(Message(f"{build.label}: {expected.message}"))


def _reuse_or_build(run: Run, build: PlannedBuild, recorders: Sequence[Recorder]) -> None:
    """End the jobs that a stored result answers, which takes no engine, and build the rest."""
    if build.recipe.limits.native and not is_native():
        _skip(recorders, "limits.native asks for a riscv64 machine", NotReadyError.exit_code)
        return
    add_to_all(recorders, ImageUsed(name=build.image, reference=build.reference))
    with shared_step(recorders, build.label, "fetch"):
        sources = results.sources_of(run, build)
    inputs = results.inputs_of(run, build, sources)
    add_to_all(recorders, inputs)
    if platform := results.remembered_platform(run, build):
        results.reuse_results(run, build, recorders, inputs, platform, is_remembered=True)
    if not (recorders := still_open(recorders)):
        return
    if reason := why_needless(run.workspace, build, run.options):
        _skip(recorders, reason)
        return
    for recorder in recorders:
        recorder.save()
    _build(run, build, sources, inputs, recorders)


def _build(
    run: Run, build: PlannedBuild, sources: Sources, inputs: Inputs, recorders: Sequence[Recorder]
) -> None:
    if build.takes_updates and kind_of(build.image).is_built_in:
        start_asking_mirrors()
    # Imported late: a run that is answered from the store has no use for the engine's SDK.
    from builder.pipeline import preparation
    from builder.pipeline.job import judge_kept_wheels, run_jobs

    images = preparation.images_for(run, build, recorders)
    # The image may not be the one that was remembered, and its own results may be stored.
    results.remember_platform(run, build, images.platform)
    results.reuse_results(run, build, recorders, inputs, images.platform)
    if not (recorders := still_open(recorders)):
        return
    if note := images.acceleration.note:
        run.report(Message(f"{build.label}: the compiler is {images.acceleration.used}: {note}"))

    with preparation.patched(run, build, sources, images, recorders) as patched:
        judge_kept_wheels(run, patched, recorders)
        if recorders := still_open(recorders):
            with preparation.equipped(run, patched, recorders) as ready:
                run_jobs(run, ready, recorders)


def _skip(recorders: Sequence[Recorder], reason: str, exit_code: int = 0) -> None:
    for recorder in recorders:
        recorder.skip(reason, exit_code)
