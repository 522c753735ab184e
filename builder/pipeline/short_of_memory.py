"""Jobs whose compilers run out of memory start again on fewer cores, and go on from the compiler cache."""

from collections.abc import Callable
from dataclasses import replace

from builder.pipeline.events import EndedJobs, JobResult, Message
from builder.pipeline.plan import PlannedBuild, divide
from builder.pipeline.run import Run

Work = Callable[[Run, PlannedBuild], list[JobResult]]

_COMPILING = ("libraries", "before-all", "build")


def with_as_many_cores_as_fit(run: Run, build: PlannedBuild, work: Work) -> list[JobResult]:
    """Does the build's `work`. No rule of thumb knows what one compile or link of a project takes."""
    cores = divide(run.cores, build.recipe.limits, jobs=1).cores
    if cores == 1:
        return work(run, build)

    def end_unless_starved(result: JobResult) -> None:
        if not _was_starved(result):
            run.ended.add(result)

    results = work(replace(run, ended=EndedJobs(end_unless_starved)), build)
    starved: list[str] = []
    for job, result in zip(build.jobs, results, strict=True):
        if _was_starved(result):
            starved += job.serves
    if not starved:
        return results
    run.report(Message(f"{build.label}: out of memory on {cores} cores, so it goes on with {cores // 2}"))
    on_fewer_cores = replace(run, options=replace(run.options, cores=cores // 2))
    again = iter(with_as_many_cores_as_fit(on_fewer_cores, replace(build, pythons=tuple(starved)), work))
    return [next(again) if _was_starved(result) else result for result in results]


def _was_starved(result: JobResult) -> bool:
    failure = result.record.failure
    return failure is not None and failure.cause == "out-of-memory" and failure.step in _COMPILING
