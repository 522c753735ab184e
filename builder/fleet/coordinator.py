"""Handing each build to an executor once those that it needs have ended."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from builder.cache import PARTS
from builder.disk import listed, remove_abandoned
from builder.errors import NotReadyError
from builder.fleet.executor import Executor, ExecutorOptions, LocalExecutor, skip_jobs
from builder.fleet.order import QueuedBuild, order_builds
from builder.pipeline.events import BuildsQueued, Event, JobResult, Message
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.recorder import INTERRUPTED_EXIT_CODE
from builder.pipeline.run import Run
from builder.record import Record

_READERS = 8
_RECENT_RUNS = 20
_QUEUED_NAMED = 5


def run_builds(run: Run, builds: Sequence[PlannedBuild], choice: ExecutorOptions) -> None:
    if builds:
        answered: set[tuple[str, str]] = set()
        report = run.report

        def watch(event: Event) -> None:
            if isinstance(event, JobResult):
                label = f"{event.record.name} {event.record.version}"
                answered.update((label, python) for python in event.pythons)
            report(event)

        run = replace(run, executor=choice.executor, report=watch)
        try:
            _remove_partial_files(run)
            with _executor(run, choice) as executor:
                coordinate(run, queue_builds(run, builds), executor)
        except KeyboardInterrupt:
            for build in builds:
                for job in build.jobs:
                    if (build.label, job.python) not in answered:
                        report(_never_started(run, build, job))
            raise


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


def _executor(run: Run, choice: ExecutorOptions) -> AbstractContextManager[Executor]:
    if choice.executor == "local":
        return nullcontext(LocalExecutor(run, choice.refresh_image))
    try:
        if choice.executor == "dask":
            from builder.fleet.remote.dask import open_dask

            return open_dask(run, choice)
        from builder.fleet.remote.slurm import open_slurm

        return open_slurm(run, choice)
    except ImportError as error:
        raise NotReadyError(
            f"--executor {choice.executor} needs {error.name}",
            f"add the extra rvwheels[{choice.executor}]: pipx install --force '.[{choice.executor}]'",
        ) from error


def queue_builds(run: Run, builds: Sequence[PlannedBuild]) -> list[QueuedBuild]:
    is_local = run.executor == "local"
    if is_local and len({build.recipe.canonical_name for build in builds}) == 1:
        return [QueuedBuild(build) for build in builds]
    from builder.fleet.order import requirements_of
    from builder.pipeline.stock import delivered_wheels

    if len(builds) > _READERS:
        run.report(Message(f"reading the requirements of {len(builds)} builds"))
    wheelhouse = delivered_wheels(run.workspace, run.options)
    with ThreadPoolExecutor(_READERS) as pool:
        found = pool.map(
            lambda each: requirements_of(run.workspace, each.recipe, each.pythons, wheelhouse), builds
        )
        requirements = dict(zip((build.label for build in builds), found, strict=True))
    # One after another, builds take the same time in any order.
    return order_builds(builds, requirements, {} if is_local else _expected_seconds(run, builds))


def _expected_seconds(run: Run, builds: Sequence[PlannedBuild]) -> dict[str, float]:
    from builder.history.indexing import open_history
    from builder.history.queries import expected_seconds

    with open_history(run.workspace) as history:
        return {build.label: expected_seconds(history, build.recipe.name) or 0 for build in builds}


def coordinate(run: Run, ordered: Sequence[QueuedBuild], executor: Executor) -> None:
    queue = _Queue(run, ordered)
    while queue.unfinished:
        while queued := queue.take(executor):
            executor.start(queued)
        run.report(BuildsQueued(len(queue.waiting), tuple(itertools.islice(queue.waiting, _QUEUED_NAMED))))
        for label, results in executor.wait() if queue.unfinished else ():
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

    def take(self, executor: Executor) -> QueuedBuild | None:
        while heaps := [heap for native, heap in self._ready.items() if heap and executor.has_room(native)]:
            queued = self._ordered[heapq.heappop(min(heaps, key=lambda heap: heap[0]))[1]]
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
            lacking = (
                self._lacking.get(label, {}).get(python) for label in queued.after for python in job.serves
            )
            if cause := next(filter(None, lacking), None):
                record = cause.record
                ending = "was skipped" if record.status == "skipped" else "failed"
                reason = f"needs {record.name} {record.version}, which {ending}"
                for result in skip_jobs(self._run, build, [job], reason, cause.exit_code):
                    self._lacking[build.label] |= dict.fromkeys(job.serves, result)
                skipped |= set(job.serves)
        return tuple(python for python in build.pythons if python not in skipped)


def is_for_another_machine(result: JobResult) -> bool:
    return result.record.status == "skipped" and result.exit_code == NotReadyError.exit_code
