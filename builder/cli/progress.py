"""Showing a run: a line for each step as it ends, and what is under way."""

import functools
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from builder.cli import interrupts
from builder.cli.activity import Activity
from builder.cli.echo import Echo
from builder.cli.terminal import note, show_footer, shown
from builder.errors import RvwheelsError
from builder.pipeline.events import (
    BuildsQueued,
    Event,
    JobResult,
    LogOutput,
    Message,
    Reporter,
    StepEnded,
    StepStarted,
)
from builder.record import Record
from builder.workspace import Workspace

HEARTBEAT_SECONDS = 60
SILENCE_SECONDS = 30
STEPS_SHOWN = 8
_TALKING_STEPS = ("before-all", "build", "test")
"""Those that run the project's commands. Silence in another one means nothing."""


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f}s" if seconds < 60 else f"{minutes}m{rest:02}s"


class Progress:
    """A reporter. What is under way shows on a terminal's last lines, and in a log once a minute.

    `verbose` shows the logs as they are written. The history of `workspace` tells how long a job will take.
    """

    def __init__(self, live: bool = True, verbose: bool = False, workspace: Workspace | None = None) -> None:
        self._verbose = verbose
        self._workspace = workspace
        self._running: dict[str, Activity] = {}
        self._echoes: dict[str, Echo] = {}
        self._queue: BuildsQueued | None = None
        self._introduced: set[str] = set()
        self._expected: dict[str, tuple[float, float]] = {}
        """By a job's label: when it began, and how long it usually takes."""
        self._explained: set[tuple[str, ...]] = set()
        self._live = live and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._quiet_since = time.monotonic()
        self._lock = threading.RLock()
        self._is_over = False

    def __enter__(self) -> "Progress":
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_over = True
            show_footer([])

    def __call__(self, event: Event) -> None:
        with self._lock:
            if lines := self._lines(event):
                self._quiet_since = time.monotonic()
                note("\n".join(lines), verbatim=isinstance(event, LogOutput))

    def _lines(self, event: Event) -> list[str]:
        match event:
            case Message(text):
                return [text]
            case BuildsQueued():
                is_first, self._queue = self._queue is None, event
                return self._queued() if is_first and not self._live else []
            case StepStarted(label, step, jobs):
                self._running[label] = Activity(step)
                self._echoes[label] = Echo(label)
                # A job that the cache answers goes no further than `fetch`, and has no log worth naming.
                new = [job for job in jobs if job.id not in self._introduced and step != "fetch"]
                return [line for job in new for line in self._introduction(job)]
            case LogOutput(label, chunk):
                return self._output(label, chunk) if label in self._running else []
            case StepEnded(label, step, seconds, ok):
                rest = self._output(label, b"\n") if label in self._running else []
                rest += self._echoes.pop(label, Echo(label)).end()
                files = self._running.pop(label, Activity(step)).files
                compiled = f", {files} file{'s' * (files != 1)} compiled" if files else ""
                # A step that did not pass is told of with its job.
                return rest + [f"{label}: {step} {duration(seconds)}{compiled}"] * ok
            case JobResult():
                return self._ending(event)

    def _introduction(self, job: Record) -> list[str]:
        self._introduced.add(job.id)
        lines = [f"{_label(job)}: log: {shown(Path(job.log))}"] if job.log else []
        if usual := self._usual_seconds.get((job.name, job.python)):
            self._expected[_label(job)] = (time.monotonic(), usual)
            lines.append(f"{_label(job)}: expected to take about {duration(usual)}")
        return lines

    @functools.cached_property
    def _usual_seconds(self) -> dict[tuple[str, str], float]:
        if self._workspace:
            from builder.history.indexing import open_history
            from builder.history.queries import usual_seconds

            with suppress(RvwheelsError, OSError), open_history(self._workspace, notify=note) as history:
                return usual_seconds(history)
        return {}

    def _output(self, label: str, chunk: bytes) -> list[str]:
        complete = self._running[label].take(chunk)
        return self._echoes[label].take(complete) if self._verbose else []

    def _ending(self, result: JobResult) -> list[str]:
        record, label = result.record, _label(result.record)
        if record.failure is None or record.status == "skipped":
            # Of a job that never started there is nothing to tell, but for its row in the table.
            reason = f": {record.reason}" if record.reason else ""
            return [f"{label}: {record.status}{reason}"] if record.started_at else []
        is_new = result.explanation not in self._explained
        self._explained.add(result.explanation)
        said = (f"step: {record.failure.step}", "  | rvwheels: error: ", "  | ==> ")
        detail = [line for line in "\n".join(result.explanation).splitlines() if not line.startswith(said)]
        detail = detail if is_new else ["the same as above"]
        detail += [f"log: {shown(Path(record.log))}"] if record.log else []
        after = f" after {duration(record.steps[-1].seconds)}" if record.steps else ""
        return [
            f"error: {label} failed in step {record.failure.step}{after}",
            *(f"  {line}".rstrip() for line in detail),
        ]

    def _tick(self) -> None:
        while not self._is_over:
            time.sleep(0.25 if self._live else 5)
            with self._lock:
                if self._live and not self._is_over:
                    show_footer(self.under_way())
                elif time.monotonic() - self._quiet_since > HEARTBEAT_SECONDS and not self._is_over:
                    self._quiet_since = time.monotonic()
                    for line in self.under_way("still running: "):
                        note(line)

    def under_way(self, prefix: str = "") -> list[str]:
        if interrupts.happened():
            return ["interrupted; cleaning up"]
        running = list(self._running.items())
        lines = [prefix + self._describe(label, activity) for label, activity in running[:STEPS_SHOWN]]
        lines += [f"and {len(running) - STEPS_SHOWN} more"] * (len(running) > STEPS_SHOWN)
        return lines + self._queued()

    def _describe(self, label: str, activity: Activity) -> str:
        now = time.monotonic()
        parts = [f"{label}: {activity.step} {duration(now - activity.started)}"]
        if activity.files:
            of = f" of {activity.total}" if activity.total else ""
            parts.append(f"file {activity.files}{of}: {activity.file}")
        if activity.step in _TALKING_STEPS and now - activity.heard > SILENCE_SECONDS:
            parts.append(f"no output for {duration(now - activity.heard)}")
        if label in self._expected:
            began, usual = self._expected[label]
            left = usual - (now - began)
            parts.append(f"about {duration(left)} left" if left > 0 else f"{duration(-left)} over the usual")
        return ", ".join(parts)

    def _queued(self) -> list[str]:
        if not (self._queue and self._queue.count):
            return []
        more = self._queue.count - len(self._queue.first)
        return [f"queued: {', '.join(self._queue.first)}" + (f" and {more} more" if more else "")]


def _label(record: Record) -> str:
    return f"{record.name} {record.version} {record.python}"


def check_reporter(progress: Reporter) -> Reporter:
    """Steps and failures are shown as in a build. The command itself says what passed."""

    def report(event: Event) -> None:
        if not isinstance(event, JobResult) or event.exit_code:
            progress(event)

    return report
