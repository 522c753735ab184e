"""What one build came to, and what that says about the failure that is sought."""

from pydantic import BaseModel, ConfigDict

from builder.errors import InputError, NotReadyError
from builder.history.bisect.search import Verdict
from builder.pipeline.events import JobResult

TEST_STEPS = ("import test", "test")
_STEPS = (
    *(
        "plan",
        "fetch",
        "image",
        "patch",
        "before-all",
        "requirements",
        "build",
        "repair",
        "licenses",
        "audit",
    ),
    *TEST_STEPS,
    "deliver",
)
_CANNOT_TELL = "test exited with code 125"  # as for `git bisect run`


class Outcome(BaseModel):
    model_config = ConfigDict(frozen=True)

    step: str | None = None
    """The one that failed."""
    message: str = ""
    log: str | None = None

    @property
    def is_telling(self) -> bool:
        """Whether it is a failure that can be sought."""
        return self.step not in (None, "plan", "fetch") and self.message != _CANNOT_TELL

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
    stops_short = failure.step == "test" and not failure.message.startswith(("test exited", "timed out"))
    step = "import test" if stops_short else failure.step
    return Outcome(step=step, message=failure.message, log=record.log)
