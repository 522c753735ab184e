"""Building a package again and again, each time with what the last attempt taught.

The loop only decides. Whoever makes it supplies the building and the lessons, so it needs no container.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from builder.pipeline.events import JobResult
from builder.recipe.changes import RecipeChange, only_new
from builder.recipe.model import PinnedRecipe
from builder.record import Failure, Record

MAX_ATTEMPTS = 8
"""Each download, resource and library that is learnt allows one more."""

_FURTHER_SOURCES = ("downloads", "resources")

Lesson = Iterable[RecipeChange]
"""Changes that are tried together."""


@dataclass(frozen=True)
class Attempt:
    changes: tuple[RecipeChange, ...]
    results: tuple[JobResult, ...]

    @property
    def failed(self) -> JobResult | None:
        """A job that was skipped for its failure counts only as long as no Python has a wheel."""
        for result in self.results:
            if result.exit_code or (result.record.failure and not self.passed):
                return result
        return None

    @property
    def passed(self) -> set[str]:
        """The Pythons that have a wheel."""
        pythons: set[str] = set()
        for result in self.results:
            if result.wheels:
                pythons.update(result.pythons)
        return pythons

    @property
    def shortfall(self) -> tuple[int, int]:
        """What keeps its wheels from doing all that upstream's does: the features, and the failed tests."""
        features = tests = 0
        for result in self.results:
            record = result.record
            errors = {finding.rule for finding in record.findings if finding.is_fatal}
            for difference in record.differences:
                if f"upstream-{difference.kind}" in errors:
                    features += len(difference.names)
            if record.failure:
                tests += sum(test.suite.failed for test in record.tested if test.suite)
        return features, tests

    def gains_on(self, earlier: "Attempt") -> bool:
        """An attempt that no longer compiles has no shortfall, and yet is no better."""
        is_compared = len(self._compared) >= len(earlier._compared)
        is_tested = not earlier.shortfall[1] or not self.failed or self.shortfall[1] > 0
        return is_compared and is_tested and self.shortfall < earlier.shortfall

    @property
    def _compared(self) -> list[JobResult]:
        return [result for result in self.results if result.wheels or result.record.comparison]

    @property
    def allowed_attempts(self) -> int:
        sources = {change.location[:2] for change in self.changes if change.location[0] in _FURTHER_SOURCES}
        libraries = {change.value for change in self.changes if change.location == ("libraries",)}
        return MAX_ATTEMPTS + len(sources) + len(libraries)

    @property
    def lacks_a_library(self) -> bool:
        return any(result.record.failure and result.record.failure.library for result in self.results)

    def doubted(self, failure: Failure) -> list[RecipeChange]:
        """The guesses that may have caused this. If any Python passed the step, no guess did."""
        step = failure.step
        if any(self.shortfall):
            return []
        for result in self.results:
            if result.wheels or any(each.name == step and each.ok for each in result.record.steps):
                return []
        doubted = [change for change in self.changes if step in change.doubted_by]
        return [change for change in doubted if change.value == failure.library] or doubted


@dataclass
class PortingLoop:
    recipe: PinnedRecipe
    build: Callable[[Sequence[RecipeChange]], Attempt]
    restore: Callable[[Attempt], Attempt]
    """Deliver an earlier attempt's wheels again."""
    lessons_of: Callable[[Record], Iterable[Lesson]]
    """From a job that failed. The likeliest comes first."""
    tell: Callable[[str], None]
    attempts: int = 0
    tried: dict[str, RecipeChange] = field(default_factory=dict)
    """Every change that was adopted. One that was taken back again is not tried a second time."""

    def start_with(self, lesson: Lesson) -> Attempt:
        return self.attempt(self._first_new([lesson], (), "starting with"))

    def attempt(self, changes: Sequence[RecipeChange]) -> Attempt:
        self.attempts += 1
        return self.build(changes)

    def until_it_passes(self, last: Attempt) -> Attempt:
        """Returns the attempt in which the most Pythons passed, and the latest of those."""
        best = latest = last
        while last.failed and self.attempts < last.allowed_attempts:
            changes = self._next_changes(last)
            if changes is None:
                break
            latest = self._with_its_libraries(self.attempt(changes))
            if any(last.shortfall) and not latest.gains_on(last):
                self.tell("that gained nothing, so it is taken back")
                continue
            last = latest
            if len(last.passed) >= len(best.passed):
                best = last
        if best is not last:
            self.tell("that cost a Python its wheel, so the attempt before it stands")
        # What was taken back has left nothing to undo, unless it withdrew a wheel.
        return self.restore(best) if best is not latest and best.passed else best

    def _with_its_libraries(self, last: Attempt) -> Attempt:
        """What a library gains the wheel shows only once that library builds."""
        while last.lacks_a_library and self.attempts < last.allowed_attempts:
            changes = self._next_changes(last)
            if changes is None:
                break
            last = self.attempt(changes)
        return last

    def _next_changes(self, last: Attempt) -> list[RecipeChange] | None:
        """What any Python's failure teaches, or else fewer guesses. None if nothing is left to try."""
        failures = [
            (result.record, result.record.failure) for result in last.results if result.record.failure
        ]
        if any(failure.timed_out or blames_the_machine(failure) for _, failure in failures):
            return None
        for record, failure in failures:
            why = f"the {failure.step} step failed; trying again with"
            if more := self._first_new(self.lessons_of(record), last.changes, why):
                return [*_without_replaced(last.changes, more), *more]
        for _, failure in failures:
            if doubted := last.doubted(failure):
                self.tell(f"the {failure.step} step failed; trying again without {_listed(doubted)}")
                restored = [earlier for change in doubted for earlier in change.instead_of]
                kept = [change for change in last.changes if change not in doubted]
                return [*kept, *only_new(self.recipe, restored, kept)]
        return None

    def _first_new(
        self, lessons: Iterable[Lesson], so_far: Sequence[RecipeChange], why: str
    ) -> list[RecipeChange]:
        """Adopt the first lesson that says something new."""
        for lesson in map(list, lessons):
            wanted = only_new(self.recipe, lesson, _without_replaced(so_far, lesson))
            new = [change for change in wanted if str(change) not in self.tried]
            if new:
                for change in new:
                    self.tried[str(change)] = change
                self.tell(f"{why} {_listed(new)}")
                return new
        return []


def _without_replaced(changes: Sequence[RecipeChange], newer: Iterable[RecipeChange]) -> list[RecipeChange]:
    """Whatever their reasons were."""
    replaced = {str(earlier) for change in newer for earlier in change.instead_of}
    return [change for change in changes if str(change) not in replaced]


def blames_the_machine(failure: Failure) -> bool:
    """Then no change to the recipe can help. A compiler's crash may well depend on its flags."""
    return failure.infrastructure and failure.cause != "compiler-crashed" and not failure.timed_out


def _listed(changes: Iterable[RecipeChange]) -> str:
    fields: dict[str, list[str]] = {}
    for change in changes:
        if change.value:
            fields.setdefault(change.field, []).append(" ".join(change.value.split()))
    return "; ".join(f"{name}: {', '.join(values)}" for name, values in fields.items())
