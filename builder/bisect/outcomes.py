"""What each build came to, and what that says about the failure that is sought.

The search is deterministic, so the saved outcomes are all that resuming needs.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from builder.bisect.search import Verdict
from builder.disk import write_atomically
from builder.errors import InputError, NotReadyError
from builder.pipeline.events import JobResult

TEST_STEPS = ("import test", "test")
_STEPS = (
    *("plan", "fetch", "image", "patch", "rust", "go", "before-all"),
    *("requirements", "build", "repair", "licenses", "audit", *TEST_STEPS, "deliver"),
)
_CANNOT_TELL = 125  # as for `git bisect run`


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True)

    step: str | None = None
    """The one that failed."""
    message: str = ""
    log: str | None = None
    cannot_tell: bool = False
    """The test script said so."""

    @property
    def is_telling(self) -> bool:
        """Whether it is a failure that can be sought."""
        return self.step not in (None, "plan", "fetch") and not self.cannot_tell

    def verdict(self, sought: str) -> Verdict:
        """A build that stops before the sought step cannot tell; one that gets past it is good."""
        if self.step is None:
            return "good"
        if self.step == sought:
            return "bad" if self.is_telling else "skip"
        is_past = {self.step, sought} <= set(_STEPS) and _STEPS.index(self.step) > _STEPS.index(sought)
        return "good" if is_past else "skip"

    def __str__(self) -> str:
        first_line = self.message.partition("\n")[0]
        return f"fails in step {self.step}: {first_line}" if self.step else "passes"


def raise_for_infrastructure(result: JobResult, has_memory_limit: bool) -> None:
    """Running out of memory is the package's fault only against a limit that its recipe sets."""
    failure = result.record.failure
    if failure and (failure.infrastructure or (failure.cause == "out-of-memory" and not has_memory_limit)):
        cause = "" if failure.cause == "unknown" else f" [{failure.cause}]"
        raise NotReadyError(
            f"the machine or a service failed in step {failure.step}, which is neither good nor bad: "
            f"{failure.message}{cause}",
            f"see {result.record.log}; the same command goes on from here",
        )


def outcome_of(result: JobResult) -> Outcome:
    record, failure = result.record, result.record.failure
    if failure is None:
        if record.status == "built":
            return Outcome(log=record.log)
        kind = NotReadyError if result.exit_code else InputError
        raise kind(f"{record.name} {record.version} was not built: {record.reason or record.status}")
    stops_short = failure.step == "test" and failure.test_exit_code is None and not failure.timed_out
    step = "import test" if stops_short else failure.step
    return Outcome(
        step=step, message=failure.message, log=record.log, cannot_tell=failure.test_exit_code == _CANNOT_TELL
    )


_BY_KEY = TypeAdapter(dict[str, list[Outcome]])


def _migrated(saved: Outcome) -> Outcome:
    """A file without `cannot_tell` says it by the one message that its release wrote."""
    if "cannot_tell" in saved.model_fields_set:
        return saved
    return saved.model_copy(update={"cannot_tell": saved.message == "test exited with code 125"})


class SavedOutcomes:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            saved = _BY_KEY.validate_json(path.read_bytes())
        except FileNotFoundError:
            saved = {}
        except ValidationError as error:
            raise InputError(f"{path}: not the notes of a bisection", "--restart begins again") from error
        self._by_key = {key: list(map(_migrated, outcomes)) for key, outcomes in saved.items()}

    def __len__(self) -> int:
        return sum(map(len, self._by_key.values()))

    def outcomes(self, key: str) -> list[Outcome]:
        return self._by_key.get(key, [])

    def add(self, key: str, outcome: Outcome) -> None:
        self._by_key.setdefault(key, []).append(outcome)
        write_atomically(self._path, _BY_KEY.dump_json(self._by_key, indent=1))


@contextmanager
def open_saved_outcomes(path: Path, restart: bool) -> Iterator[SavedOutcomes]:
    """It is kept unless the question is answered or refuted: asking again after that means asking afresh."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise NotReadyError("this bisection is already running", "wait for it, or interrupt it") from None
    try:
        if restart:
            path.unlink(missing_ok=True)
        saved = SavedOutcomes(path)
        try:
            yield saved
        except InputError:
            path.unlink(missing_ok=True)
            raise
        path.unlink(missing_ok=True)
    finally:
        lock.release()
