"""Keeping a job's record as its steps end, outside anything that a container can write."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import assert_never

from builder.errors import DiskFullError, NotReadyError, RvwheelsError
from builder.pipeline.events import BuildRequirements, JobResult, Log, Sought, StepEnded, timed_step
from builder.pipeline.log_file import LogFile
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.run import Run
from builder.record import (
    Acceleration,
    BundledLibrary,
    CacheUse,
    Comparison,
    CopyleftSource,
    EmulatedTime,
    Failure,
    FileHash,
    Finding,
    ImageUsed,
    Inputs,
    LibraryUsed,
    Record,
    RustUsed,
    Status,
    StepTime,
    Tested,
    WheelDifference,
    record_beside_log,
    write_record,
)
from builder.release.recorded_recipe import without_tokens
from builder.sources.download import downloaded_bytes
from builder.workspace import Accel

INTERRUPTED_EXIT_CODE = 130

_NOT_THE_TWINS = ("missing-", "unlicensed-", "needs-network", "disk-full", "python-too-new", "rust-too-old")

Recordable = (
    Inputs
    | ImageUsed
    | Acceleration
    | RustUsed
    | LibraryUsed
    | BuildRequirements
    | CacheUse
    | StepTime
    | EmulatedTime
    | BundledLibrary
    | Finding
    | Comparison
    | WheelDifference
    | Tested
    | CopyleftSource
    | FileHash
)


def with_fact(record: Record, fact: Recordable) -> Record:
    """The fact's type says where it goes. One of a list is appended, and use of the cache is added up."""
    change: dict[str, object]
    match fact:
        case Inputs():
            change = {"inputs": fact}
        case ImageUsed():
            change = {"image": fact}
        case Acceleration():
            change = {"acceleration": fact}
        case RustUsed():
            change = {"rust": fact}
        case LibraryUsed():
            change = {"libraries": (*record.libraries, fact)}
        case BuildRequirements():
            change = {"requirements": fact.pins}
        case CacheUse():
            change = {"cache": CacheUse(**{name: getattr(record.cache, name) + more for name, more in fact})}
        case StepTime():
            change = {"steps": (*record.steps, fact)}
        case EmulatedTime():
            change = {"emulated": fact}
        case BundledLibrary():
            change = {"bundled": (*record.bundled, fact)}
        case Finding():
            change = {"findings": (*record.findings, fact)}
        case Comparison():
            change = {"comparison": fact}
        case WheelDifference():
            change = {"differences": (*record.differences, fact)}
        case Tested():
            change = {"tested": (*record.tested, fact)}
        case CopyleftSource():
            change = {"copyleft_sources": (*record.copyleft_sources, fact)}
        case FileHash():
            change = {"outputs": (*record.outputs, fact)}
        case _:
            assert_never(fact)
    return record.model_copy(update=change)


class Recorder:
    """Adds what a job's steps return to its record, and ends the job. No step is handed one."""

    def __init__(self, run: Run, build: PlannedBuild, job: Job) -> None:
        label = f"{build.label} {job.python}"
        self._path = _claim(run.folder, label.replace(" ", "-"))
        self._file = LogFile(self._path)
        self._run = run
        self._job = job
        self._recipe = build.recipe
        self._result: JobResult | None = None
        self._sought = Sought() if build.is_watched else None
        self.log = Log(label, (self._file,), run.report)
        self._record = Record(
            id=secrets.token_hex(12),
            run=run.id,
            name=build.recipe.canonical_name,
            version=build.recipe.version,
            python=job.python,
            status="running",
            trial=str(run.options.trial) if run.options.trial else None,
            queued_at=run.queued_at,
            started_at=datetime.now(UTC),
            recipe_origin=build.origin,
            image_stood_in=build.is_on_a_stand_in,
            host=run.host,
            executor=run.executor,
            context=run.context,
            log=str(self._path),
        )

    @property
    def job(self) -> Job:
        return self._job

    @property
    def record(self) -> Record:
        return self._record

    @property
    def is_open(self) -> bool:
        return not self._file.closed

    @property
    def result(self) -> JobResult:
        assert self._result is not None, "the job has not ended"
        return self._result

    def rename(self, build: PlannedBuild) -> None:
        """The job turned out to be for this name and version. Its log keeps the name that it has."""
        identity = {"name": build.recipe.canonical_name, "version": build.recipe.version}
        self._record = self._record.model_copy(update=identity)

    def add(self, *facts: Recordable | Sought) -> None:
        for fact in facts:
            if not isinstance(fact, Sought):
                self._record = with_fact(self._record, fact)
            elif self._sought:
                self._sought = self._sought.then(fact)

    def take_build_from(self, earlier: Record) -> None:
        """The wheel is that job's, and so is all that is known of how it was compiled."""
        self.add(*filter(None, [earlier.image, earlier.acceleration, earlier.rust]), *earlier.bundled)
        self.add(BuildRequirements(earlier.requirements))
        self.add(*(library.model_copy(update={"status": "cached"}) for library in earlier.libraries))
        self._record = self._record.model_copy(update={"compiled_in": earlier.compiled_in or earlier.run})

    def answer_for(self, pythons: tuple[str, ...]) -> None:
        """Only the wheel's name shows all that it serves: a project may make an abi3 wheel unasked."""
        self._job = Job(self._job.python, pythons)

    def save(self) -> None:
        write_record(record_beside_log(self._path), self._record)

    def step(self, name: str) -> AbstractContextManager[Log]:
        return shared_step([self], self.log.label, name)

    def ended(self, status: Status, reason: str | None = None, failure: Failure | None = None) -> Record:
        """The final record, for `close`. A wheel is delivered with it in between."""
        ending = {"status": status, "reason": reason, "failure": failure, "finished_at": datetime.now(UTC)}
        return self._record.model_copy(update=ending)

    def close(
        self, record: Record, wheels: Sequence[Path] = (), exit_code: int = 0, explanation: Sequence[str] = ()
    ) -> JobResult:
        self._record = record
        self.log.line(f"rvwheels: {record.status}" + (f": {record.reason}" if record.reason else ""))
        self._file.close()
        self._result = JobResult(
            record, self._job.serves, tuple(wheels), exit_code, tuple(explanation), self._sought
        )
        try:
            self.save()
        finally:  # on a full disk too
            self._run.ended.add(self._result)
        return self._result

    def skip(self, reason: str, exit_code: int = 0) -> JobResult:
        return self.close(self.ended("skipped", reason), exit_code=exit_code)

    def cancel(self) -> JobResult:
        return self.close(self.ended("cancelled", "interrupted"), exit_code=INTERRUPTED_EXIT_CODE)

    def fail(self, error: RvwheelsError, step: str | None = None) -> JobResult:
        """`step` is by default the last that began."""
        from builder.containers.engine.container import (
            CommandError,
            LibraryError,
            TestScriptError,
            TimeLimitError,
        )
        from builder.diagnosis.explain import explain_log

        message = without_tokens(error.message, self._recipe)
        self.log.line(
            f"rvwheels: error: {message}" + (f"\nrvwheels: hint: {error.hint}" if error.hint else "")
        )
        found, steps = explain_log(self._path), self._record.steps
        if full := self._full_disk(error, found.cause):
            error, message = full, full.message
        line = without_tokens(found.line, self._recipe) if isinstance(error, CommandError) else None
        failure = Failure(
            step=step or (steps[-1].name if steps else "plan"),
            message=message,
            cause=found.cause,
            infrastructure=isinstance(error, NotReadyError) or found.infrastructure,
            test_exit_code=error.code if isinstance(error, TestScriptError) else None,
            timed_out=isinstance(error, TimeLimitError),
            line=line or None,
            library=error.library if isinstance(error, LibraryError) else None,
        )
        # Our own errors say it all; only a tool's output needs interpreting.
        detail = [f"hint: {error.hint}"] if error.hint else found.lines()
        if isinstance(error, CommandError) and (other := _without_twin(self._record, found.cause)):
            detail = [*detail, f"if this works elsewhere, the twin may be at fault: try --accel {other}"]
        return self.close(self.ended("failed", failure=failure), (), error.exit_code, [message, *detail])

    def _full_disk(self, error: RvwheelsError, cause: str) -> DiskFullError | None:
        from builder.containers.engine.container import CommandError

        folders = [self._run.workspace.cache, self._path.parent, self._run.out]
        if cause != "disk-full":
            return DiskFullError.behind(error, folders)
        if isinstance(error, CommandError):  # it may have written to its container's own file system
            folders.append(Path(self._run.engine.open().api.info()["DockerRootDir"]))
        return DiskFullError.behind(error, folders) or DiskFullError.among(folders)


def _without_twin(record: Record, cause: str) -> Accel | None:
    """The setting that builds with the image's own compiler, if another one ran and may be to blame."""
    used = record.acceleration
    if not used or used.used != "compatible" or cause.startswith(_NOT_THE_TWINS):
        return None
    return "exact" if used.gcc else "off"


def _claim(folder: Path, stem: str) -> Path:
    """In one run, a package may be built as a requirement and then asked for by name."""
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


def still_open(recorders: Sequence[Recorder]) -> list[Recorder]:
    return [recorder for recorder in recorders if recorder.is_open]


def add_to_all(recorders: Sequence[Recorder], *facts: Recordable | Sought) -> None:
    for recorder in recorders:
        recorder.add(*facts)


@contextmanager
def shared_step(recorders: Sequence[Recorder], label: str, name: str) -> Iterator[Log]:
    """A step that is done once, and goes into the log and record of each of these jobs."""
    logs = [recorder.log for recorder in recorders]
    log = Log(label, tuple(file for each in logs for file in each.files), logs[0].report)
    downloaded_before = downloaded_bytes.get()

    def record_step(ended: StepEnded) -> None:
        recorders[0].add(CacheUse(downloaded_bytes=downloaded_bytes.get() - downloaded_before))
        add_to_all(recorders, StepTime(name=name, seconds=ended.seconds, ok=ended.ok))

    with timed_step(log, name, tuple(recorder.record for recorder in recorders), record_step):
        yield log


def as_expected(error: BaseException) -> RvwheelsError | None:
    """What to fail a job with. None for a bug of ours, which is raised instead."""
    if isinstance(error, RvwheelsError):
        return error
    from builder.containers.engine.client import ENGINE_ERRORS, engine_problem

    if isinstance(error, ENGINE_ERRORS):
        return engine_problem(error)
    if not isinstance(error, OSError):
        return None
    problem = NotReadyError(str(error))
    problem.__cause__ = error
    return problem
