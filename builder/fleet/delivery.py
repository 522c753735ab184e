"""What comes back from a worker, and taking it in: checked by hash, and only then delivered."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from builder.disk import write_atomically
from builder.errors import NotReadyError
from builder.fleet.resume import remember
from builder.pipeline.events import JobResult
from builder.pipeline.run import Run
from builder.pipeline.wheelhouse import deliver
from builder.record import RECORD_SUFFIX, Record, record_path, write_record


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    sha256: str

    @classmethod
    def of(cls, name: str, content: bytes) -> "File":
        return cls(name, content, hashlib.sha256(content).hexdigest())

    def checked(self, folders: int = 0) -> bytes:
        parts = PurePosixPath(self.name).parts
        if len(parts) != folders + 1 or {"..", "/"} & set(parts):
            raise NotReadyError(f'the worker sent a file named "{self.name}"')
        if hashlib.sha256(self.content).hexdigest() != self.sha256:
            raise NotReadyError(f"{self.name} came back from the worker with a wrong hash", "build again")
        return self.content


@dataclass(frozen=True)
class SentJob:
    result: JobResult
    record: File
    log: File
    wheels: tuple[tuple[File, File], ...]
    """Each with its own record, which is an earlier job's if this one was answered from a cache."""


@dataclass(frozen=True)
class Delivery:
    ticket: str
    jobs: tuple[SentJob, ...]
    """Those of requirements that were built on the way, too."""
    sources: tuple[File, ...]
    messages: tuple[str, ...] = ()


def collect(ticket: str, results: Sequence[JobResult], out: Path, messages: Sequence[str] = ()) -> Delivery:
    def file(path: Path) -> File:
        return File.of(path.name, path.read_bytes())

    jobs = [
        SentJob(
            result,
            File.of("record", result.record.model_dump_json().encode()),
            file(Path(result.record.log or "")),
            tuple((file(wheel), file(record_path(wheel))) for wheel in result.wheels),
        )
        for result in results
    ]
    owed = sorted(out.glob("sources/*/*"))
    sources = [File.of(str(path.relative_to(out)), path.read_bytes()) for path in owed if path.is_file()]
    return Delivery(ticket, tuple(jobs), tuple(sources), tuple(messages))


def receive(run: Run, delivery: Delivery, *, to_wheelhouse: bool = True) -> list[JobResult]:
    """Nothing is written unless all of it is sound."""
    _check(delivery)
    for source in delivery.sources if to_wheelhouse else ():
        write_atomically(run.out / source.name, source.content)
    run.folder.mkdir(parents=True, exist_ok=True)
    return [_receive_job(run, delivery.ticket, job, to_wheelhouse) for job in delivery.jobs]


def _check(delivery: Delivery) -> None:
    for source in delivery.sources:
        source.checked(folders=2)
    for job in delivery.jobs:
        job.log.checked()
        job.record.checked()
        for wheel, record in job.wheels:
            wheel.checked()
            tested = Record.model_validate_json(record.checked()).outputs
            if (wheel.name, wheel.sha256) not in [(each.filename, each.sha256) for each in tested]:
                raise NotReadyError(f"{wheel.name} is not the wheel that the worker tested", "build again")


def _receive_job(run: Run, ticket: str, job: SentJob, to_wheelhouse: bool) -> JobResult:
    log, attempt = run.folder / job.log.name, 1
    while log.exists():
        attempt += 1
        log = (run.folder / job.log.name).with_suffix(f".{attempt}.log")
    log.write_bytes(job.log.content)

    def at_home(sent: File) -> Record:
        record = Record.model_validate_json(sent.content)
        trial = str(run.options.trial) if record.trial and run.options.trial else record.trial
        return record.model_copy(update={"log": str(log), "context": run.context, "trial": trial})

    wheels = []
    for wheel, sent in job.wheels:
        passed = at_home(sent)
        with TemporaryDirectory(dir=run.folder, prefix=".") as folder:
            copy = Path(folder, wheel.name)
            copy.write_bytes(wheel.content)
            remember(run.workspace.cache, ticket, copy, passed)
            wheels += [deliver(copy, passed, run.out)] if to_wheelhouse else []
    record = at_home(job.record)
    write_record(log.with_name(log.stem + RECORD_SUFFIX), record)
    return replace(job.result, record=record, wheels=tuple(wheels))
