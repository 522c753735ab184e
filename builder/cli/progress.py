"""Showing a run: a line for each step as it ends, and what is under way."""

import sys
import threading
import time
from pathlib import Path

from builder.cli.terminal import note, printable, shown
from builder.pipeline.events import Event, JobResult, Message, Reporter, StepEnded, StepStarted

HEARTBEAT_SECONDS = 60
STEPS_SHOWN = 8


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{seconds:.1f}s" if seconds < 60 else f"{minutes}m{rest:02}s"


class Progress:
    """A reporter. Running steps show on a terminal's last line, and in a log once a minute."""

    def __init__(self, live: bool = True) -> None:
        self.results: list[JobResult] = []
        self._running: dict[str, tuple[str, float]] = {}
        self._explained: set[tuple[str, ...]] = set()
        self._live = live and sys.stderr.isatty()
        self._quiet_since = time.monotonic()
        self._lock = threading.Lock()
        self._done = threading.Event()

    def __enter__(self) -> "Progress":
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._done.set()
            self._status_line("")

    def __call__(self, event: Event) -> None:
        with self._lock:
            self._status_line("")
            for line in self._lines(event):
                self._quiet_since = time.monotonic()
                note(line)

    def _lines(self, event: Event) -> list[str]:
        match event:
            case Message(text):
                return [text]
            case StepStarted(label, step):
                self._running[label] = (step, time.monotonic())
                return []
            case StepEnded(label, step, seconds, ok):
                self._running.pop(label, None)
                return [f"{label}: {step} {'' if ok else 'failed after '}{duration(seconds)}"]
            case JobResult():
                self.results.append(event)
                return self._ending(event)

    def _ending(self, result: JobResult) -> list[str]:
        record = result.record
        label = f"{record.name} {record.version} {record.python}"
        if record.failure is None:
            return [f"{label}: {record.status}" + (f": {record.reason}" if record.reason else "")]
        is_new = result.explanation not in self._explained
        self._explained.add(result.explanation)
        detail = "\n".join(result.explanation).splitlines() if is_new else ["the same as above"]
        detail += [f"log: {shown(Path(record.log))}"] if record.log else []
        return [
            f"error: {label} failed in step {record.failure.step}",
            *(f"  {line}".rstrip() for line in detail),
        ]

    def _tick(self) -> None:
        while not self._done.wait(0.25 if self._live else 5):
            with self._lock:
                now = time.monotonic()
                steps = [
                    f"{label}: {step} {duration(now - start)}"
                    for label, (step, start) in self._running.items()
                ]
                if len(steps) > STEPS_SHOWN:
                    steps[STEPS_SHOWN:] = [f"and {len(steps) - STEPS_SHOWN} more"]
                if self._live and not self._done.is_set():
                    self._status_line(" | ".join(steps))
                elif steps and now - self._quiet_since > HEARTBEAT_SECONDS:
                    self._quiet_since = now
                    note(f"still running: {' | '.join(steps)}")

    def _status_line(self, text: str) -> None:
        if self._live:
            # With wrapping off, the line is cut at the terminal's edge and can always be erased.
            sys.stderr.write(f"\r\x1b[K\x1b[?7l{printable(text)}\x1b[?7h")
            sys.stderr.flush()


def check_reporter(progress: Reporter) -> tuple[Reporter, list[JobResult]]:
    """Steps and failures are shown as in a build; the command itself says what passed."""
    ended: list[JobResult] = []

    def report(event: Event) -> None:
        if isinstance(event, JobResult):
            ended.append(event)
        if not isinstance(event, JobResult) or event.exit_code:
            progress(event)

    return report, ended
