"""A default Python for which upstream ships no wheel is tried, and skipped if it fails."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from builder.errors import NotReadyError
from builder.image_kinds import kind_of
from builder.pipeline.events import EndedJobs, JobResult
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.record import record_beside_log, write_record

Work = Callable[[Run], list[JobResult]]


def with_optional_pythons(run: Run, build: PlannedBuild, work: Work) -> list[JobResult]:
    """Does the build's `work`. Whether a failure counts is known only once all its jobs have ended."""
    # A folder or a trial is not the release that upstream's wheels speak for.
    if not build.has_default_pythons or build.recipe.source.path or run.options.trial:
        return work(run)
    optional = _OptionalPythons(run, build)
    results: list[JobResult] = []
    try:
        results = work(replace(run, ended=EndedJobs(optional.take)))
    finally:
        decided = optional.decide(results)
    return [decided.get(result.record.id, result) for result in results]


class _OptionalPythons:
    def __init__(self, run: Run, build: PlannedBuild) -> None:
        self._run = run
        self._build = build
        self._held: list[JobResult] = []

    def take(self, result: JobResult) -> None:
        """The failed jobs of requirements are held back too, since only those Pythons needed them."""
        failure = result.record.failure
        blames_the_package = failure is not None and not (failure.infrastructure or failure.timed_out)
        if blames_the_package and set(result.pythons) <= set(self._unsupported):
            self._held.append(result)
        else:
            self._run.ended.add(result)

    def decide(self, results: Sequence[JobResult]) -> dict[str, JobResult]:
        """Ends the jobs that were held back, and returns them by their ids."""
        decided = {}
        for result in self._held:
            decided[result.record.id] = self._skipped(result) if self._version_can_pass(results) else result
            self._run.ended.add(decided[result.record.id])
        return decided

    @cached_property
    def _unsupported(self) -> tuple[str, ...]:
        from builder.pipeline.steps.compare import upstream_release

        try:
            return upstream_release(self._run.workspace, self._build.recipe).unsupported(self._defaults)
        except NotReadyError:
            return ()

    @property
    def _defaults(self) -> tuple[str, ...]:
        return tuple({*kind_of(self._build.image).default_pythons, *self._build.pythons})

    def _version_can_pass(self, results: Sequence[JobResult]) -> bool:
        """If upstream supports none of the default Pythons, at least one of them must have given a wheel."""
        from builder.release.ledger import read_ledger

        if len(self._unsupported) < len(self._defaults) or any(result.wheels for result in results):
            return True
        recipe = self._build.recipe
        return bool(read_ledger(self._run.workspace, recipe.name).release(recipe.version).files)

    def _skipped(self, result: JobResult) -> JobResult:
        failure, log = result.record.failure, Path(str(result.record.log))
        assert failure
        problem = failure.line or failure.message.partition("\n")[0]
        reason = (
            f"upstream ships no wheel of {self._build.label} for {', '.join(result.pythons)}, "
            f"and the {failure.step} step failed: {problem}"
        )
        record = result.record.model_copy(update={"status": "skipped", "reason": reason})
        write_record(record_beside_log(log), record)
        return replace(result, record=record, exit_code=0)
