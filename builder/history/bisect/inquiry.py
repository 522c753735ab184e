"""Judging points: each is built once, or as often as a flaky failure needs, and never again on resuming."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from builder.errors import InputError
from builder.history.bisect.builds import Builds, Point
from builder.history.bisect.case import Question
from builder.history.bisect.notebook import Notebook
from builder.history.bisect.outcome import TEST_STEPS, Outcome
from builder.history.bisect.search import Verdict
from builder.history.bisect.timeline import name_of


def describe(point: Point) -> str:
    commits = ", ".join(f"{name_of(key)} {commit[:12]}" for key, commit in sorted(point.commits.items()))
    return f"{commits} in {point.image}" if commits else point.image


def refuted(claim: str, point: Point, outcome: Outcome, advice: str = "") -> InputError:
    hint = "; ".join(filter(None, [outcome.log and f"see {outcome.log}", advice]))
    return InputError(f"{claim}: {describe(point)} {outcome}", hint or None)


@dataclass
class Inquiry:
    builds: Builds
    notebook: Notebook
    question: Question
    say: Callable[[str], None]
    left_out: Sequence[str] = ()
    """Images, and beginnings of commit ids, that are never built."""
    sought: str | None = None
    """The step in which the bad end fails."""
    seen: dict[str, list[Outcome]] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(outcome.log is not None for outcomes in self.seen.values() for outcome in outcomes)

    def confirm_bad(self, point: Point) -> None:
        outcome = self.outcome(point)
        if outcome.step is None:
            advice = "--repeat N catches a flaky failure, and --test CMD one that the recipe's tests miss"
            raise refuted("the bad end does not fail", point, outcome, advice)
        if not outcome.is_telling or (self.question.test and outcome.step not in TEST_STEPS):
            raise refuted("the bad end cannot be tested", point, outcome)
        self.sought = outcome.step

    def confirm_good(self, point: Point) -> None:
        if self.judge(point) != "good":
            raise refuted("the good end does not pass", point, self.outcome(point))

    def judge(self, point: Point) -> Verdict:
        return self._verdict(self.outcome(point))

    def outcome(self, point: Point) -> Outcome:
        """The first that is not good, out of `repeat`."""
        commits = point.commits.values()
        if any(text == point.image or any(c.startswith(text) for c in commits) for text in self.left_out):
            return Outcome(step="plan", message="it is left out by --skip")
        key = self.builds.key(point)
        for attempt in range(self.question.repeat):
            outcome = self._attempt(point, key, attempt)
            if self._verdict(outcome) != "good":
                break
        return outcome

    def _attempt(self, point: Point, key: str, attempt: int) -> Outcome:
        seen = self.seen.setdefault(key, [])
        if attempt == len(seen):
            is_known = attempt < len(self.notebook.outcomes(key))
            if not is_known:
                self.say(f"build {self.count + 1}: {describe(point)}")
                self.notebook.add(key, self.builds.build(point))
            seen.append(outcome := self.notebook.outcomes(key)[attempt])
            self.say(
                f"{self._verdict(outcome)}: {describe(point)} {outcome}{' (as noted)' if is_known else ''}"
            )
        return seen[attempt]

    def _verdict(self, outcome: Outcome) -> Verdict:
        return outcome.verdict(self.sought or outcome.step or "")
