"""A default Python that the image cannot have, such as one newer than the image, is left out."""

from contextlib import suppress
from dataclasses import replace

from builder.containers.images.names import is_fixed
from builder.errors import NotReadyError, RvwheelsError
from builder.pipeline.build import skip_jobs
from builder.pipeline.events import JobResult, Message
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.run import Run
from builder.store.entries import NoteEntry


def with_the_images_pythons(run: Run, build: PlannedBuild) -> tuple[PlannedBuild, list[JobResult]]:
    """The build that is left, and the jobs that were skipped."""
    if not build.has_default_pythons:
        return build, []
    lacking = []
    with suppress(RvwheelsError):  # the build meets it again, and has it in its log
        present = _remembered(run, build.reference)
        if present is None and not why_needless(run.workspace, build, run.options):
            present = pythons_in(run, build.image, build.reference)
        if present and not set(present).isdisjoint(build.pythons):
            lacking = [python for python in build.pythons if python not in present]
    skipped = []
    for python in lacking:
        skipped += skip_jobs(run, build, [Job(python, (python,))], f"the image has no {python}")
    return replace(build, pythons=tuple(each for each in build.pythons if each not in lacking)), skipped


def pythons_in(run: Run, image: str, reference: str) -> tuple[str, ...]:
    """The built-in image can get a default Python that it lacks, unless the machine is offline."""
    from builder.containers.images.pythons import with_pythons

    prepared = run.engine.image(image, reference)
    present, is_final = list(prepared.facts.pythons), True
    if prepared.kind.is_built_in:
        for python in (each for each in prepared.kind.default_pythons if each not in prepared.facts.pythons):
            try:
                with_pythons(run.engine.open(), prepared, [python])
            except NotReadyError as error:
                run.report(Message(f"{python} cannot be added to the image: {error.message}"))
                is_final = False
            else:
                present.append(python)
    if is_final:
        run.store.put(NoteEntry.PYTHONS, reference, present)
    return tuple(present)


def _remembered(run: Run, reference: str) -> tuple[str, ...] | None:
    """So that a run which the store answers needs no engine."""
    return run.store.get(NoteEntry.PYTHONS, reference, tuple[str, ...]) if is_fixed(reference) else None
