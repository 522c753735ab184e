"""The two stages, images and then commits, and what they find."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from builder.cache import key_of
from builder.history.bisect.builds import Point, bisect_folder, open_builds
from builder.history.bisect.case import Case, Question
from builder.history.bisect.inquiry import Inquiry, refuted
from builder.history.bisect.notebook import open_notebook
from builder.history.bisect.outcome import Outcome
from builder.history.bisect.search import halve, step_back
from builder.history.bisect.timeline import Change
from builder.pipeline.events import Message
from builder.pipeline.run import Run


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

    # Without `repeat`: more repetitions can build on those that are done.
    name = f"{case.recipe.canonical_name}-{key_of(vars(replace(question, repeat=1)))[:16]}.json"
    with (
        open_builds(run, case) as builds,
        open_notebook(bisect_folder(run.workspace) / name, restart) as notes,
    ):
        if len(notes):
            say("resuming an interrupted bisection; --restart would begin again")
        return run_stages(Inquiry(builds, notes, question, say, skip), case)


def run_stages(inquiry: Inquiry, case: Case) -> Answer:
    timeline, images, commits = case.timeline, None, None
    first_bad = Point(case.images[-1], case.bad)
    inquiry.confirm_bad(first_bad)
    if len(case.images) > 1:
        oldest = Point(case.images[0], case.bad)
        if timeline.changes and inquiry.judge(oldest) == "bad":
            inquiry.say("the bad commits fail in the oldest image too, so the images are not the cause")
            first_bad = oldest
        else:
            images = _search_images(inquiry, case)
            first_bad = Point(images.suspects[-1], case.bad)
    good_end = Point(first_bad.image, timeline.start)
    if timeline.changes and images and inquiry.judge(good_end) != "good":
        inquiry.say("the good commits do not pass in that image either, so no commit is sought")
    elif timeline.changes:
        inquiry.confirm_good(good_end)
        commits, first_bad = _search_commits(inquiry, case, first_bad.image)
    return Answer(images, commits, first_bad, inquiry.outcome(first_bad), inquiry.count)


def _search_images(inquiry: Inquiry, case: Case) -> ImageFinding:
    inquiry.say(f"searching {len(case.images)} images")
    points = [Point(image, case.bad) for image in case.images]
    found = step_back(len(points) - 1, lambda index: inquiry.judge(points[index]))
    if found is None:
        advice = "go further back with --since or --images, or search the commits with --good"
        raise refuted("no image passes", points[0], inquiry.outcome(points[0]), advice)
    good, bad = (case.images[index] for index in (found.last_good, found.first_bad))
    packages = changed_packages(*(inquiry.builds.image(name).facts.packages for name in (good, bad)))
    return ImageFinding(good, case.images[found.last_good + 1 : found.first_bad + 1], packages)


def _search_commits(inquiry: Inquiry, case: Case, image: str) -> tuple[CommitFinding, Point]:
    def point(index: int) -> Point:
        return Point(image, case.timeline.state(index))

    changes = case.timeline.changes
    inquiry.say(f"commits to search: {len(changes)}; builds to go: about {(len(changes) - 1).bit_length()}")
    found = halve(0, len(changes), lambda index: inquiry.judge(point(index)))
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
