"""One build: answered from finished results where possible, and otherwise handed to containers."""

from collections.abc import Sequence
from contextlib import suppress

from builder.containers.engine.emulation import is_native
from builder.errors import NotReadyError, RvwheelsError
from builder.pipeline import results
from builder.pipeline.events import JobResult
from builder.pipeline.journal import Journal, shared_step
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.run import Run
from builder.pythons import serves
from builder.record import CacheUse, ImageUsed, Inputs
from builder.release.wheelhouse import deliver
from builder.sources.tree import fetch_sources


def run_build(run: Run, build: PlannedBuild) -> list[JobResult]:
    """Every job ends with a record, whatever happens. Only an interrupt or a bug of ours is raised."""
    journals = [Journal(run, build, job) for job in build.jobs]
    try:
        _run_jobs(run, build, journals)
    except Exception as error:
        expected = as_expected(error)
        for journal in unfinished(journals):
            journal.fail(
                expected or RvwheelsError(f"internal error: {error!r}", "--debug shows the traceback")
            )
        if expected is None:
            raise
    finally:
        for journal in unfinished(journals):
            journal.close(journal.ended("cancelled", reason="interrupted"), exit_code=130)
    return [journal.result for journal in journals if journal.result]


def unfinished(journals: Sequence[Journal]) -> list[Journal]:
    return [journal for journal in journals if journal.result is None]


def as_expected(error: BaseException) -> RvwheelsError | None:
    if isinstance(error, RvwheelsError):
        return error
    from builder.containers.engine.client import ENGINE_ERRORS, engine_problem

    if isinstance(error, ENGINE_ERRORS):
        return engine_problem(error)
    return NotReadyError(str(error)) if isinstance(error, OSError) else None


def _run_jobs(run: Run, build: PlannedBuild, journals: Sequence[Journal]) -> None:
    if build.recipe.limits.native and not is_native():
        return _skip(journals, "limits.native asks for a riscv64 machine", NotReadyError.exit_code)
    for journal in journals:
        journal.note(image=ImageUsed(name=build.image, reference=build.reference))
    with shared_step(journals, build.label, "fetch"):
        sources = fetch_sources(build.recipe, run.workspace, run.options.trial)
    inputs = results.inputs_of(run, build, sources)
    for journal in journals:
        journal.note(inputs=inputs)
    if platform := results.remembered_platform(run, build):
        reuse_results(run, build, journals, inputs, platform)
    if not unfinished(journals):
        return None
    if _needs_no_build(run, build, inputs):
        return _skip(
            journals, "no build is needed: upstream publishes only none-any wheels, which run on riscv64"
        )
    from builder.pipeline.stage import build_in_containers

    return build_in_containers(run, build, sources, inputs, unfinished(journals))


def _skip(journals: Sequence[Journal], reason: str, exit_code: int = 0) -> None:
    for journal in unfinished(journals):
        journal.close(journal.ended("skipped", reason=reason), exit_code=exit_code)


def _needs_no_build(run: Run, build: PlannedBuild, inputs: Inputs) -> bool:
    from builder.sources.index.sdist import needs_no_build
    from builder.sources.index.settings import configured_indexes

    recipe = build.recipe
    is_plain = recipe.build.kind == "per-python" and not inputs.patches and not build.needed_by
    with suppress(NotReadyError):
        if is_plain and inputs.source and inputs.source.kind == "sdist":
            return needs_no_build(
                recipe.name, recipe.version, configured_indexes(run.workspace.settings.extra_indexes)
            )
    return False


def reuse_results(
    run: Run, build: PlannedBuild, journals: Sequence[Journal], inputs: Inputs, platform: results.Platform
) -> None:
    for journal in journals:
        if journal.result is not None:
            continue
        key = results.result_key(run, inputs, platform, journal.job)
        journal.note(inputs=inputs.model_copy(update={"key": key}))
        found = None if run.options.force or run.options.no_cache else results.find_result(run, build, key)
        if found is None:
            continue
        wheel, stored = found
        if stored.copyleft_sources:
            from builder.pipeline.copyleft import restore_sources

            stored = restore_sources(run, stored)
        delivered = deliver(wheel, stored, run.out)
        journal.line(f"nothing has changed since run {stored.run}")
        kept = (
            "image",
            "acceleration",
            "requirements",
            "findings",
            "tested",
            "bundled",
            "copyleft_sources",
            "outputs",
        )
        served = tuple(python for python in build.pythons if serves(wheel.name, python))
        journal.job = Job(journal.job.python, served)
        journal.close(
            journal.ended("cached", cache=CacheUse(), **{name: getattr(stored, name) for name in kept}),
            [delivered],
        )
        for other in unfinished(journals):
            if set(other.job.serves) <= set(served):
                other.close(other.ended("skipped", reason=f"{wheel.name} serves it"))
