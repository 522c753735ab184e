"""What comes back from a worker: checked by hash, then delivered, and kept so that no run asks again."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from builder.disk import listed, scratch_in, write_atomically
from builder.errors import NotReadyError, RvwheelsError
from builder.fleet.remote.libraries import unpack_libraries
from builder.pipeline import results
from builder.pipeline.events import JobResult
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.recorder import Recorder
from builder.pipeline.run import Run
from builder.pipeline.withdrawal import withdraw_earlier_wheels
from builder.record import Record, record_beside_log, record_path, write_record
from builder.release.wheelhouse import deliver, objection
from builder.store.entries import NoteEntry, Store, WheelEntry


@dataclass(frozen=True)
class SentFile:
    name: str
    content: bytes
    sha256: str

    @classmethod
    def of(cls, name: str, content: bytes) -> "SentFile":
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
    record: SentFile
    log: SentFile
    wheels: tuple[tuple[SentFile, SentFile], ...]
    """Each with its own record, which is an earlier job's if this one was answered from a cache."""


@dataclass(frozen=True)
class BuildReply:
    ticket: str
    jobs: tuple[SentJob, ...]
    """Those of requirements that were built first, too."""
    sources: tuple[SentFile, ...]
    messages: tuple[str, ...] = ()
    libraries: tuple[SentFile, ...] = ()
    """Those that the request did not bring."""


def collect(
    ticket: str,
    results: Sequence[JobResult],
    out: Path,
    messages: Sequence[str] = (),
    libraries: Mapping[str, bytes] | None = None,
) -> BuildReply:
    def file(path: Path) -> SentFile:
        return SentFile.of(path.name, path.read_bytes())

    jobs = [
        SentJob(
            result,
            SentFile.of("record", result.record.model_dump_json().encode()),
            file(Path(result.record.log or "")),
            tuple((file(wheel), file(record_path(wheel))) for wheel in result.wheels),
        )
        for result in results
    ]
    owed = [path for folder in listed(out / "sources") if folder.is_dir() for path in listed(folder)]
    sources = [SentFile.of(str(path.relative_to(out)), path.read_bytes()) for path in owed if path.is_file()]
    built = tuple(SentFile.of(name, content) for name, content in (libraries or {}).items())
    return BuildReply(ticket, tuple(jobs), tuple(sources), tuple(messages), built)


def receive(run: Run, reply: BuildReply, *, to_wheelhouse: bool = True) -> list[JobResult]:
    """Nothing is written unless all of it is sound."""
    _check(reply)
    unpack_libraries(run.workspace.cache, {library.name: library.checked() for library in reply.libraries})
    if to_wheelhouse:
        for source in reply.sources:
            write_atomically(run.out / source.name, source.content)
    run.folder.mkdir(parents=True, exist_ok=True)
    return [_receive_job(run, reply.ticket, job, to_wheelhouse) for job in reply.jobs]


def _check(reply: BuildReply) -> None:
    for source in reply.sources:
        source.checked(folders=2)
    for job in reply.jobs:
        job.log.checked()
        job.record.checked()
        for wheel, record in job.wheels:
            wheel.checked()
            if problem := objection(Record.model_validate_json(record.checked()), wheel.name, wheel.sha256):
                raise NotReadyError(f"{wheel.name} from the worker is refused: {problem}", "build again")


def _receive_job(run: Run, ticket: str, job: SentJob, to_wheelhouse: bool) -> JobResult:
    log, attempt = run.folder / job.log.name, 1
    while log.exists():
        attempt += 1
        log = (run.folder / job.log.name).with_suffix(f".{attempt}.log")
    log.write_bytes(job.log.content)

    def at_home(sent: SentFile) -> Record:
        record = Record.model_validate_json(sent.content)
        trial = str(run.options.trial) if record.trial and run.options.trial else record.trial
        return record.model_copy(update={"log": str(log), "context": run.context, "trial": trial})

    wheels = []
    for wheel, sent in job.wheels:
        passed = at_home(sent)
        with scratch_in(run.folder) as folder:
            copy = folder / wheel.name
            copy.write_bytes(wheel.content)
            remember(run, ticket, copy, passed)
            if to_wheelhouse:
                wheels.append(deliver(copy, passed, run.folder_for(passed)))
    record = at_home(job.record)
    write_record(record_beside_log(log), record)
    result = replace(job.result, record=record, wheels=tuple(wheels))
    if to_wheelhouse:
        withdraw_earlier_wheels(run, result)
    return result


def ticket_of(run: Run, build: PlannedBuild) -> str:
    return f"{build.label} {build.reference} {run.accel}"


def _platforms(store: Store, ticket: str) -> list[results.Platform]:
    """A result's key holds what only a machine can tell, and each worker may tell otherwise."""
    return store.get(NoteEntry.WORKER_PLATFORMS, ticket, list[results.Platform]) or []


def remember(run: Run, ticket: str, wheel: Path, record: Record) -> None:
    if not (record.image and record.acceleration and record.inputs.key):
        return
    store = replace(run.store, reads=True)  # `--force` must not forget the other workers
    store.put_wheel(WheelEntry.PASSED, record.inputs.key, wheel, record)
    newest_first = dict.fromkeys(
        [results.Platform.of(record.image, record.acceleration), *_platforms(store, ticket)]
    )
    store.put(NoteEntry.WORKER_PLATFORMS, ticket, list(newest_first))


def finished_jobs(run: Run, build: PlannedBuild) -> list[JobResult]:
    """Deliver what an earlier run has received for the same inputs."""
    platforms = _platforms(run.store, ticket_of(run, build))
    if not platforms:
        return []
    try:
        inputs = results.inputs_of(run, build, results.sources_of(run, build))
    except RvwheelsError:
        return []  # a worker may reach what this machine cannot, and otherwise reports it
    found: list[JobResult] = []
    for job in build.jobs:
        for platform in platforms:
            if any(job.python in result.pythons for result in found):
                break
            stored = results.find_result(run, build, results.result_key(run, inputs, platform, job))
            if stored and not results.may_lack_updates(build, platform, stored.values()):
                recorder = Recorder(run, build, job)
                found += results.reuse_results(run, build, [recorder], inputs, platform)
                if recorder.is_open:
                    recorder.skip("its result has just left the cache")
    return found
