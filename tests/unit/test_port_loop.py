"""What porting tries next, with builds whose outcome is a function of the recipe."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from builder.dispatch.port.loop import MAX_ATTEMPTS, Attempt, PortingLoop
from builder.pipeline.events import JobResult
from builder.recipe.changes import RecipeChange
from builder.recipe.model import PinnedRecipe
from builder.record import Failure, Record, StepTime

PYTHONS = ("cp313", "cp314")


def package(name, **more):
    return RecipeChange(("system-packages", "apt"), name, "a test says so", is_item=True, **more)


def job(python, failure=None, **facts):
    record = Record(
        **dict.fromkeys(("id", "run", "name", "version"), "1"),
        python=python,
        status="failed" if failure else "built",
        queued_at=datetime.now(UTC),
        failure=failure,
        steps=[StepTime(name="build", seconds=1, ok=not failure or failure.step != "build")],
        **facts,
    )
    return JobResult(record, (python,), () if failure else (Path("a.whl"),), 1 if failure else 0)


def failing(python, message="", step="build", **more):
    return job(python, Failure(step=step, message=message, **more))


class Bench:
    """`outcome` gets a Python and the names of the packages in the recipe."""

    def __init__(self, outcome, lessons_of):
        self.built, self.restored, self.said, self.outcome = [], [], [], outcome
        recipe = PinnedRecipe(name="demo", version="1")
        self.loop = PortingLoop(recipe, self.build, self.restore, lessons_of, self.said.append)

    def build(self, changes):
        names = [change.value for change in changes]
        self.built.append(names)
        return Attempt(tuple(changes), tuple(self.outcome(python, names) for python in PYTHONS))

    def restore(self, attempt):
        self.restored.append([change.value for change in attempt.changes])
        return attempt

    def port(self, *first):
        return self.loop.until_it_passes(self.loop.start_with(first))


def what_the_failure_names(record):
    return [[package(record.failure.message)]]


def test_each_failure_adds_its_lesson_until_the_build_passes():
    def outcome(python, names):
        missing = [name for name in ("a", "b") if name not in names]
        return failing(python, missing[0]) if missing else job(python)

    bench = Bench(outcome, what_the_failure_names)
    assert bench.port().passed == set(PYTHONS)
    assert bench.built == [[], ["a"], ["a", "b"]]
    assert bench.said[-1] == "the build step failed; trying again with system-packages.apt: b"


def test_a_lesson_that_the_recipe_has_is_passed_over_for_the_next():
    bench = Bench(lambda python, _: failing(python), lambda _: [[package("a")], [package("b")]])
    assert bench.port(package("a")).failed
    assert bench.built == [["a"], ["a", "b"]]


def test_a_later_lesson_is_not_worked_out_while_an_earlier_one_is_new():
    def lessons_of(_):
        yield [package("a")]
        pytest.fail("the second lesson would have asked an index")

    bench = Bench(lambda python, names: job(python) if names else failing(python), lessons_of)
    assert not bench.port().failed


def test_porting_stops_at_its_limit_however_much_is_left_to_try():
    bench = Bench(lambda python, names: failing(python, f"lib{len(names)}"), what_the_failure_names)
    assert bench.port().failed
    assert len(bench.built) == bench.loop.attempts == MAX_ATTEMPTS


@pytest.mark.parametrize(
    ("failure", "attempts"),
    [
        ({"infrastructure": True}, 1),
        ({"timed_out": True}, 1),
        ({"infrastructure": True, "cause": "compiler-crashed"}, 2),
    ],
)
def test_only_a_failure_that_a_recipe_can_fix_is_tried_again(failure, attempts):
    bench = Bench(lambda python, _: failing(python, "a", **failure), what_the_failure_names)
    bench.port()
    assert len(bench.built) == attempts


def test_a_guess_is_taken_back_and_never_made_again():
    guess = package("guess", doubted_by=("build",))
    bench = Bench(lambda python, _: failing(python), lambda _: [[guess]])
    bench.port(guess, package("sure"))
    assert bench.built == [["guess", "sure"], ["sure"]]


def test_a_guess_stands_if_any_python_got_past_its_step():
    bench = Bench(lambda python, _: job(python) if python == "cp313" else failing(python), lambda _: [])
    assert bench.port(package("guess", doubted_by=("build",))).passed == {"cp313"}
    assert bench.built == [["guess"]]


def test_a_fix_for_one_python_must_not_cost_another_its_wheel():
    def outcome(python, names):
        return job(python) if python == "cp313" and not names else failing(python, "a")

    bench = Bench(outcome, what_the_failure_names)
    assert bench.port().passed == {"cp313"}
    assert (bench.built, bench.restored) == ([[], ["a"]], [[]])


def lacking(python, *names):
    finding = {"rule": "upstream-library", "severity": "error", "wheel": "", "file": None, "message": ""}
    differences = [{"kind": "library", "message": "", "names": names}]
    return job(
        python, Failure(step="audit", message=""), comparison={}, differences=differences, findings=[finding]
    )


def failing_tests(python, count):
    tested = [{"python": python, "cpu": None, "suite": {"failed": count}}]
    return job(python, Failure(step="test", message=""), comparison={}, tested=tested)


@pytest.mark.parametrize("useless", [lambda python: lacking(python, "y", "z"), failing])
def test_a_change_for_what_upstream_has_is_kept_only_if_the_wheel_gains_by_it(useless):
    def outcome(python, names):
        missing = {"y", "z"} - set(names)
        return useless(python) if "x" in names else lacking(python, *missing) if missing else job(python)

    bench = Bench(outcome, lambda _: [[package("x")], [package("y")], [package("z")]])
    assert not bench.port().failed
    assert bench.built == [[], ["x"], ["y"], ["y", "z"]]


def test_a_flag_that_cures_no_test_is_taken_back_and_the_first_failure_is_the_one_shown():
    def outcome(python, names):
        return failing(python, step="test") if "b" in names else failing_tests(python, 2)

    bench = Bench(outcome, lambda _: [[package("a")], [package("b")]])
    assert bench.port(package("guess", doubted_by=("test",))).shortfall == (0, 4)
    assert bench.built == [["guess"], ["guess", "a"], ["guess", "b"]]


def test_a_library_that_does_not_build_gives_way_to_the_package_that_it_stood_for():
    library = RecipeChange(("libraries",), "lib", "", True, ("libraries",), instead_of=(package("lib-dev"),))

    def outcome(python, names):
        return failing(python, step="libraries", library="lib") if "lib" in names else job(python)

    bench = Bench(outcome, lambda _: [])
    assert not bench.port(library).failed
    assert bench.built == [["lib"], ["lib-dev"]]


def test_a_library_is_mended_before_its_gain_for_the_wheel_is_judged():
    library = RecipeChange(("libraries",), "lib", "", True, instead_of=(package("lib-dev"),))

    def outcome(python, names):
        if "lib" not in names:
            return lacking(python, "codec")
        return job(python) if "tool" in names else failing(python, step="libraries", library="lib")

    bench = Bench(outcome, lambda record: [[package("tool") if record.failure.library else library]])
    assert not bench.port(package("lib-dev")).failed
    assert bench.built == [["lib-dev"], ["lib"], ["lib", "tool"]]


def test_downloads_do_not_use_up_the_attempts():
    def outcome(python, names):
        return job(python) if len(names) > MAX_ATTEMPTS else failing(python, f"https://a.org/{len(names)}")

    bench = Bench(
        outcome,
        lambda record: [[RecipeChange(("downloads", record.failure.message, "sha256"), "a" * 64, "")]],
    )
    assert not bench.port().failed
