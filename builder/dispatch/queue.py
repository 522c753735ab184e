"""Handing each build to an executor once those that it needs have ended."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from builder.cache import PARTS
from builder.disk import listed, remove_abandoned
from builder.dispatch.executor import Executor, Machines
from builder.dispatch.libraries import with_libraries_ahead
from builder.dispatch.order import QueuedBuild, order_builds
from builder.errors import NotReadyError
from builder.pipeline.build import skip_jobs
from builder.pipeline.events import BuildsQueued, JobResult, Message
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.recorder import INTERRUPTED_EXIT_CODE
from builder.pipeline.run import Run
from builder.record import Record

_READERS = 8
_RECENT_RUNS = 20
_QUEUED_NAMED = 5


def run_builds(run: Run, builds: Sequence[PlannedBuild], machines: Machines) -> list[JobResult]:
    """Returns the results of every job that ended meanwhile, those of requirements too."""
    if not builds:
        return []
    run, ended_before = replace(run, executor=machines.name), len(run.ended.results)
    try:
        _remove_partial_files(run)
        with machines.open(run) as executor:
            coordinate(run, queue_builds(run, builds), executor)
    except KeyboardInterrupt:
        _cancel_queued(run, builds, run.ended.results[ended_before:])
        raise
    return run.ended.results[ended_before:]


def _cancel_queued(run: Run, builds: Sequence[PlannedBuild], ended: Sequence[JobResult]) -> None:
    answered = set()
    for result in ended:
        for python in result.pythons:
            answered.add((result.record.name, result.record.version, python))
    for build in builds:
        for job in build.jobs:
            if (build.recipe.canonical_name, build.recipe.version, job.python) not in answered:
                run.ended.add(_never_started(run, build, job))


def _remove_partial_files(run: Run) -> None:
    """Those that a killed run left, also in folders that this one is not going to write."""
    folders = [run.out, *(run.workspace.cache / part for part in PARTS)]
    with suppress(OSError):
        folders += [run.out / "sources", *listed(run.out / "sources")]
        folders += listed(run.workspace.runs)[-_RECENT_RUNS:]
    for folder in folders:
        remove_abandoned(folder)


def _never_started(run: Run, build: PlannedBuild, job: Job) -> JobResult:
    """Its record is not written: thousands of them would hold up the end of an interrupted run."""
    record = Record(
        id=f"{run.id} {build.label} {job.python}",
        run=run.id,
        name=build.recipe.canonical_name,
        version=build.recipe.version,
        python=job.python,
        status="cancelled",
        reason="interrupted while queued",
        queued_at=run.queued_at,
    )
    return JobResult(record, job.serves, exit_code=INTERRUPTED_EXIT_CODE)


def queue_builds(run: Run, builds: Sequence[PlannedBuild]) -> list[QueuedBuild]:
    is_local = run.executor == "local"
    if is_local and len({build.recipe.canonical_name for build in builds}) == 1:
        return [QueuedBuild(build) for build in builds]
    from builder.dispatch.requirements.foreseen import requirements_of
    from builder.pipeline.stock import delivered_wheels

    if len(builds) > _READERS:
        run.report(Message(f"reading the requirements of {len(builds)} builds"))
    wheelhouse = delivered_wheels(run.workspace, run.options)
    with ThreadPoolExecutor(_READERS) as pool:
        found = pool.map(
            lambda each: requirements_of(run.workspace, each.recipe, each.pythons, wheelhouse), builds
        )
        requirements = {build.label: each.in_effect for build, each in zip(builds, found, strict=True)}
    # One after another, builds take the same time in any order. The first that needs a library builds it.
    if is_local:
        return order_builds(builds, requirements, {})
    return with_libraries_ahead(run, order_builds(builds, requirements, _expected_seconds(run, builds)))


def _expected_seconds(run: Run, builds: Sequence[PlannedBuild]) -> dict[str, float]:
    from builder.history.indexing import open_history
    from builder.history.queries import expected_seconds

    with open_history(run.workspace) as history:
        return {build.label: expected_seconds(history, build.recipe.name) or 0 for build in builds}


def coordinate(run: Run, ordered: Sequence[QueuedBuild], executor: Executor) -> None:
    queue = _Queue(run, ordered)
    while queue.unfinished:
        while queued := queue.take(executor):
            queue.report()
            executor.start(queued)
        queue.report()  # some may have been skipped since
        if queue.unfinished:
            for label, results in executor.wait():
                queue.finish(label, results)


class _Queue:
    """What waits, what is ready, and for which Pythons a finished build left no wheel."""

    def __init__(self, run: Run, ordered: Sequence[QueuedBuild]) -> None:
        self.unfinished = len(ordered)
        self.waiting = dict.fromkeys(queued.build.label for queued in ordered)
        self._run = run
        self._ordered = ordered
        self._places = {queued.build.label: place for place, queued in enumerate(ordered)}
        self._waits = [len(queued.after) for queued in ordered]
        self._dependants: defaultdict[str, list[int]] = defaultdict(list)
        self._lacking: defaultdict[str, dict[str, JobResult]] = defaultdict(dict)
        # Apart, so that builds which wait for a riscv64 machine hold up no others.
        self._ready: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
        for place, queued in enumerate(ordered):
            for label in queued.after:
                self._dependants[label].append(place)
            if not queued.after:
                self._release(place)

    def report(self) -> None:
        self._run.report(
            BuildsQueued(len(self.waiting), tuple(itertools.islice(self.waiting, _QUEUED_NAMED)))
        )

    def take(self, executor: Executor) -> QueuedBuild | None:
        """The most urgent build that the executor has room for, without the Pythons that cannot be built."""
        while heaps := [heap for native, heap in self._ready.items() if heap and executor.has_room(native)]:
            _, place = heapq.heappop(min(heaps, key=lambda heap: heap[0]))
            queued = self._ordered[place]
            del self.waiting[queued.build.label]
            if pythons := self._not_skipped(queued):
                return replace(queued, build=replace(queued.build, pythons=pythons))
            self.finish(queued.build.label, [])
        return None

    def finish(self, label: str, results: Sequence[JobResult]) -> None:
        self.unfinished -= 1
        self._note(label, results)
        for place in self._dependants.pop(label, ()):
            self._waits[place] -= 1
            if not self._waits[place]:
                self._release(place)

    def _release(self, place: int) -> None:
        queued = self._ordered[place]
        heapq.heappush(self._ready[queued.build.recipe.limits.native], (-queued.urgency, place))

    def _note(self, label: str, results: Sequence[JobResult]) -> None:
        for result in results:
            if result.exit_code:
                self._lacking[label] |= dict.fromkeys(self._without_wheel(result), result)

    def _without_wheel(self, result: JobResult) -> Sequence[str]:
        if not is_for_another_machine(result):
            return result.pythons
        from builder.release.ledger import missing_pythons

        # It did not fail, and what another machine has released is still there for its dependants.
        return missing_pythons(self._run.workspace, result.record.name, result.record.version, result.pythons)

    def _not_skipped(self, queued: QueuedBuild) -> tuple[str, ...]:
        build, skipped = queued.build, set()
        for job in build.jobs:
            if cause := self._failure_blocking(queued, job):
                record = cause.record
                ending = "was skipped" if record.status == "skipped" else "failed"
                reason = f"needs {record.name} {record.version}, which {ending}"
                for result in skip_jobs(self._run, build, [job], reason, cause.exit_code):
                    self._lacking[build.label] |= dict.fromkeys(job.serves, result)
                skipped |= set(job.serves)
        return tuple(python for python in build.pythons if python not in skipped)

    def _failure_blocking(self, queued: QueuedBuild, job: Job) -> JobResult | None:
        for label in queued.after:
            for python in job.serves:
                if failure := self._lacking.get(label, {}).get(python):
                    return failure
        return None


def is_for_another_machine(result: JobResult) -> bool:
    return result.record.status == "skipped" and result.exit_code == NotReadyError.exit_code
