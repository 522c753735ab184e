"""Searching images and then commits. No point is built again, except to catch a flaky failure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from builder.bisect.builds import Point, TrialBuilds, bisect_folder, open_builds
from builder.bisect.case import Case, Question
from builder.bisect.outcomes import TEST_STEPS, Outcome, SavedOutcomes, open_saved_outcomes
from builder.bisect.search import Verdict, halve, step_back
from builder.bisect.timeline import Change, name_of
from builder.cache import key_of
from builder.errors import InputError
from builder.pipeline.events import Message
from builder.pipeline.run import Run


def describe(point: Point) -> str:
    commits = ", ".join(f"{name_of(key)} {commit[:12]}" for key, commit in sorted(point.commits.items()))
    return f"{commits} in {point.image}" if commits else point.image


def refuted(claim: str, point: Point, outcome: Outcome, advice: str = "") -> InputError:
    hint = "; ".join(filter(None, [outcome.log and f"see {outcome.log}", advice]))
    return InputError(f"{claim}: {describe(point)} {outcome}", hint or None)


@dataclass
class Bisection:
    builds: TrialBuilds
    saved: SavedOutcomes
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
            is_known = attempt < len(self.saved.outcomes(key))
            if not is_known:
                self.say(f"build {self.count + 1}: {describe(point)}")
                self.saved.add(key, self.builds.build(point))
            seen.append(outcome := self.saved.outcomes(key)[attempt])
            self.say(
                f"{self._verdict(outcome)}: {describe(point)} {outcome}{' (as noted)' if is_known else ''}"
            )
        return seen[attempt]

    def _verdict(self, outcome: Outcome) -> Verdict:
        return outcome.verdict(self.sought or outcome.step or "")


@dataclass(frozen=True)
class PackageChange:
    name: str
    before: str | None
    after: str | None


@dataclass(frozen=True)
class ImageFinding:
    last_good: str
    suspects: tuple[str, ...]
    """The last is known to be bad. More than one means that the others could not be judged."""
    packages: tuple[PackageChange, ...]


@dataclass(frozen=True)
class CommitFinding:
    last_good: Point
    suspects: tuple[Change, ...]
    """As for images."""


@dataclass(frozen=True)
class Answer:
    images: ImageFinding | None
    commits: CommitFinding | None
    first_bad: Point
    failure: Outcome
    builds: int


def bisect(
    run: Run, question: Question, case: Case, skip: Sequence[str] = (), restart: bool = False
) -> Answer:
    def say(text: str) -> None:
        run.report(Message(text))

    # Without `repeat`: more repetitions can build on those that are done. The names of the other fields
    # are part of the hash, so renaming one loses the bisections that users have saved.
    name = f"{case.recipe.canonical_name}-{key_of(vars(replace(question, repeat=1)))[:16]}.json"
    with (
        open_builds(run, case) as builds,
        open_saved_outcomes(bisect_folder(run.workspace) / name, restart) as saved,
    ):
        if len(saved):
            say("resuming an interrupted bisection; --restart would begin again")
        return run_stages(Bisection(builds, saved, question, say, skip), case)


def run_stages(bisection: Bisection, case: Case) -> Answer:
    timeline, images, commits = case.timeline, None, None
    first_bad = Point(case.images[-1], case.bad)
    bisection.confirm_bad(first_bad)
    if len(case.images) > 1:
        oldest = Point(case.images[0], case.bad)
        if timeline.changes and bisection.judge(oldest) == "bad":
            bisection.say("the bad commits fail in the oldest image too, so the images are not the cause")
            first_bad = oldest
        else:
            images = _search_images(bisection, case)
            first_bad = Point(images.suspects[-1], case.bad)
    good_end = Point(first_bad.image, timeline.start)
    if timeline.changes and images and bisection.judge(good_end) != "good":
        bisection.say("the good commits do not pass in that image either, so no commit is sought")
    elif timeline.changes:
        bisection.confirm_good(good_end)
        commits, first_bad = _search_commits(bisection, case, first_bad.image)
    return Answer(images, commits, first_bad, bisection.outcome(first_bad), bisection.count)


def _search_images(bisection: Bisection, case: Case) -> ImageFinding:
    bisection.say(f"searching {len(case.images)} images")
    points = [Point(image, case.bad) for image in case.images]
    found = step_back(len(points) - 1, lambda index: bisection.judge(points[index]))
    if found is None:
        advice = "go further back with --since or --images, or search the commits with --good"
        raise refuted("no image passes", points[0], bisection.outcome(points[0]), advice)
    good, bad = (case.images[index] for index in (found.last_good, found.first_bad))
    packages = changed_packages(*(bisection.builds.image(name).facts.packages for name in (good, bad)))
    return ImageFinding(good, case.images[found.last_good + 1 : found.first_bad + 1], packages)


def _search_commits(bisection: Bisection, case: Case, image: str) -> tuple[CommitFinding, Point]:
    def point(index: int) -> Point:
        return Point(image, case.timeline.state(index))

    changes = case.timeline.changes
    bisection.say(f"commits to search: {len(changes)}; builds to go: about {(len(changes) - 1).bit_length()}")
    found = halve(0, len(changes), lambda index: bisection.judge(point(index)))
    suspects = changes[found.last_good : found.first_bad]
    return CommitFinding(point(found.last_good), suspects), point(found.first_bad)


def changed_packages(before: Mapping[str, str], after: Mapping[str, str]) -> tuple[PackageChange, ...]:
    every = (PackageChange(name, before.get(name), after.get(name)) for name in sorted({*before, *after}))
    return tuple(change for change in every if change.before != change.after)


def reproduce(run: Run, question: Question, case: Case) -> tuple[Outcome, int]:
    """Build the bad end until it fails, `repeat` times at most. Also returns the number of builds."""
    count, outcome = 0, Outcome()
    with open_builds(run, case) as builds:
        while count < question.repeat and outcome.step is None:
            count, outcome = count + 1, builds.build(Point(case.images[-1], case.bad))
    return outcome, count
