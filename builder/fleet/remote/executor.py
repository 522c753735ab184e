"""What Dask and Slurm have in common: stored results are reused, the rest is packed, sent and received."""

import time
from dataclasses import dataclass, replace
from typing import Protocol

from builder.dispatch.executor import Finished
from builder.dispatch.order import QueuedBuild
from builder.errors import NotReadyError, RvwheelsError
from builder.fleet.options import ExecutorOptions
from builder.fleet.remote.reply import BuildReply, finished_jobs, receive
from builder.fleet.remote.request import BuildRequest, RequestPacker
from builder.pipeline.build import fail_build, skip_jobs
from builder.pipeline.events import JobResult, LogOutput, Message, StepEnded, StepStarted
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.recorder import Recorder
from builder.pipeline.run import Run
from builder.pipeline.stock import delivered_wheels

Arrival = tuple[str, BuildReply | RvwheelsError]


class Cluster(Protocol):
    def has_room(self, native: bool) -> bool: ...

    def why_not_native(self) -> str | None: ...

    def send(self, request: BuildRequest) -> None: ...

    def arrivals(self) -> list[Arrival]:
        """By label. Waits a moment if there is none."""


@dataclass(frozen=True)
class _Sent:
    build: PlannedBuild
    reused: list[JobResult]
    at: float


class RemoteExecutor:
    def __init__(self, run: Run, choice: ExecutorOptions, cluster: Cluster) -> None:
        self._run = run
        self._choice = choice
        self._cluster = cluster
        self._wheelhouse = delivered_wheels(run.workspace, run.options)
        self._packer = RequestPacker(run, choice, self._wheelhouse)
        self._sent: dict[str, _Sent] = {}
        self._ended: list[Finished] = []

    def __enter__(self) -> "RemoteExecutor":
        return self

    def __exit__(self, *_: object) -> None:
        for sent in self._sent.values():
            for job in sent.build.jobs:
                Recorder(self._run, sent.build, job).cancel()

    def has_room(self, native: bool) -> bool:
        return self._cluster.has_room(native)

    def start(self, queued: QueuedBuild) -> None:
        run, label = self._run, queued.build.label
        results = [] if self._choice.refresh_image else finished_jobs(run, queued.build)
        self._wheelhouse.add(wheel for result in results for wheel in result.wheels)
        done = {python for result in results for python in result.pythons}
        build = replace(
            queued.build, pythons=tuple(each for each in queued.build.pythons if each not in done)
        )
        if build.recipe.limits.native and (reason := self._cluster.why_not_native()):
            results += skip_jobs(run, build, build.jobs, reason, NotReadyError.exit_code)
        elif build.pythons:
            try:
                self._cluster.send(self._packer.pack(replace(queued, build=build)))
            except RvwheelsError as error:
                results += fail_build(run, build, "send", error)
            except OSError as error:
                results += fail_build(run, build, "send", NotReadyError(str(error)))
            else:
                self._sent[label] = _Sent(build, results, time.monotonic())
                run.report(StepStarted(label, run.executor))
                return
        self._ended.append((label, results))

    def wait(self) -> list[Finished]:
        ended, self._ended = self._ended, []
        return ended or [
            (label, self._take_in(label, outcome)) for label, outcome in self._cluster.arrivals()
        ]

    def _take_in(self, label: str, outcome: BuildReply | RvwheelsError) -> list[JobResult]:
        run, sent = self._run, self._sent.pop(label)
        is_back = isinstance(outcome, BuildReply)
        if isinstance(outcome, BuildReply):
            for job in outcome.jobs:
                run.report(LogOutput(label, job.log.content))
        run.report(StepEnded(label, run.executor, time.monotonic() - sent.at, is_back))
        try:
            if isinstance(outcome, RvwheelsError):
                raise outcome
            results = receive(run, outcome)
        except RvwheelsError as error:
            return sent.reused + fail_build(run, sent.build, run.executor, error)
        for text in outcome.messages:
            run.report(Message(text))
        for result in results:
            self._wheelhouse.add(result.wheels)
            run.ended.add(result)
        return sent.reused + [
            each for each in results if f"{each.record.name} {each.record.version}" == label
        ]
