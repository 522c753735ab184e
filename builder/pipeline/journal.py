"""A job's log and record, kept outside anything that a container can write."""

import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from builder.errors import NotReadyError, RvwheelsError
from builder.pipeline.events import JobResult, Message, StepEnded, StepStarted
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.run import Run
from builder.record import RECORD_SUFFIX, Failure, Record, Status, StepTime, write_record
from builder.sources.download import downloaded_bytes
from builder.sources.http import redacted


class Journal:
    def __init__(self, run: Run, build: PlannedBuild, job: Job) -> None:
        self.run = run
        self.job = job
        self.label = f"{build.label} {job.python}"
        self.current_step = "plan"
        self.result: JobResult | None = None
        self.log = _claim(run.folder, self.label.replace(" ", "-"))
        self._file = self.log.open("ab", buffering=0)
        self._at_line_start = True
        self.record = Record(
            id=secrets.token_hex(12),
            run=run.id,
            name=build.recipe.canonical_name,
            version=build.recipe.version,
            python=job.python,
            status="running",
            trial=str(run.options.trial) if run.options.trial else None,
            queued_at=run.queued_at,
            started_at=datetime.now(UTC),
            host=run.host,
            executor=run.executor,
            context=run.context,
            log=str(self.log),
        )

    def write(self, chunk: bytes) -> None:
        self._file.write(chunk)
        self._at_line_start = chunk.endswith(b"\n") if chunk else self._at_line_start

    def line(self, text: str) -> None:
        self.write((b"" if self._at_line_start else b"\n") + f"{text}\n".encode(errors="replace"))

    def tell(self, text: str) -> None:
        """For the log and the user alike."""
        self.line(text)
        self.run.report(Message(f"{self.label}: {text}"))

    def note(self, **fields: Any) -> None:
        self.record = self.record.model_copy(update=fields)

    def count(self, **amounts: int) -> None:
        use = self.record.cache
        self.note(
            cache=use.model_copy(update={key: getattr(use, key) + more for key, more in amounts.items()})
        )

    def save(self) -> None:
        write_record(self.log.with_name(self.log.stem + RECORD_SUFFIX), self.record)

    def step(self, name: str) -> AbstractContextManager[None]:
        return shared_step([self], self.label, name)

    def ended(self, status: Status, **fields: Any) -> Record:
        return self.record.model_copy(update={"status": status, "finished_at": datetime.now(UTC), **fields})

    def close(
        self, record: Record, wheels: Sequence[Path] = (), exit_code: int = 0, explanation: Sequence[str] = ()
    ) -> None:
        self.record = record
        self.line(f"rvwheels: {record.status}" + (f": {record.reason}" if record.reason else ""))
        self._file.close()
        self.save()
        self.result = JobResult(record, self.job.serves, tuple(wheels), exit_code, tuple(explanation))
        self.run.report(self.result)

    def fail(self, error: RvwheelsError) -> None:
        from builder.diagnosis.explain import explain_log

        message = redacted(error.message)
        self.line(f"rvwheels: error: {message}" + (f"\nrvwheels: hint: {error.hint}" if error.hint else ""))
        found = explain_log(self.log)
        failure = Failure(
            step=self.current_step,
            message=message,
            cause=found.cause,
            infrastructure=isinstance(error, NotReadyError) or found.infrastructure,
        )
        # Our own errors say it all; only a tool's output needs interpreting.
        detail = [f"hint: {error.hint}"] if error.hint else found.lines()
        self.close(self.ended("failed", failure=failure), (), error.exit_code, [message, *detail])


def _claim(folder: Path, stem: str) -> Path:
    """A requirement may be built on the way and then asked for by name, in one run."""
    folder.mkdir(parents=True, exist_ok=True)
    attempt = 1
    while True:
        path = folder / (f"{stem}.log" if attempt == 1 else f"{stem}.{attempt}.log")
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            attempt += 1
        else:
            return path


@contextmanager
def shared_step(journals: Sequence[Journal], label: str, name: str) -> Iterator[None]:
    """A step that is done once, and goes into the log and record of each of these jobs."""
    report = journals[0].run.report
    for journal in journals:
        journal.current_step = name
        journal.line(f"==> {name}")
    report(StepStarted(label, name))
    start, downloaded, ok = time.monotonic(), downloaded_bytes.get(), False
    try:
        yield
        ok = True
    finally:
        seconds = round(time.monotonic() - start, 3)
        journals[0].count(downloaded_bytes=downloaded_bytes.get() - downloaded)
        for journal in journals:
            journal.note(steps=(*journal.record.steps, StepTime(name=name, seconds=seconds, ok=ok)))
        report(StepEnded(label, name, seconds, ok))
