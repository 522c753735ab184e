import json
from dataclasses import dataclass, field
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.bisect.bisection import Bisection, run_stages
from builder.bisect.case import Case, Question
from builder.bisect.outcomes import (
    Outcome,
    SavedOutcomes,
    open_saved_outcomes,
    outcome_of,
    raise_for_infrastructure,
)
from builder.bisect.search import Boundary, halve, step_back
from builder.bisect.timeline import SOURCE, interleave
from builder.cache import key_of
from builder.errors import InputError, NotReadyError
from builder.pipeline.events import JobResult
from builder.sources.git.mirror import DatedCommit
from builder.spec import Spec
from tests.support.history import failure, record
from tests.support.upstream import pinned


@st.composite
def histories(draw):
    """Verdicts with one change from good to bad, and gaps anywhere but at the newest."""
    size = draw(st.integers(2, 80))
    culprit = draw(st.integers(1, size - 1))
    gaps = draw(st.sets(st.integers(0, size - 2)))
    start = draw(st.integers(0, size - 1))
    gaps |= set(range(start, min(size - 1, start + draw(st.integers(0, 20)))))
    return ["skip" if index in gaps else "good" if index < culprit else "bad" for index in range(size)]


def searched(search, verdicts):
    asked = []
    found = search(len(verdicts) - 1, lambda index: asked.append(index) or verdicts[index])
    assert len(asked) == len(set(asked))
    assert all(0 <= index < len(verdicts) - 1 for index in asked)
    return found, asked


def tightest(verdicts):
    good = [index for index, verdict in enumerate(verdicts) if verdict == "good"]
    return Boundary(good[-1], verdicts.index("bad")) if good else None


def halve_all(newest, judge):
    return halve(0, newest, judge)


@given(histories())
def test_halving_gives_the_tightest_range_that_the_gaps_allow(verdicts):
    verdicts[0] = "good"
    assert searched(halve_all, verdicts)[0] == tightest(verdicts)


@given(histories())
def test_stepping_back_gives_the_tightest_range_or_none_if_nothing_passes(verdicts):
    assert searched(step_back, verdicts)[0] == tightest(verdicts)


def test_any_of_64_commits_takes_six_builds_beyond_the_ends():
    for culprit in range(1, 65):
        found, asked = searched(halve_all, ["good"] * culprit + ["bad"] * (65 - culprit))
        assert (found.first_bad, len(asked)) == (culprit, 6)


def test_strides_double_and_then_halve():
    assert searched(step_back, ["good"] * 90 + ["bad"] * 11)[1] == [99, 97, 93, 85, 89, 91, 90]


@given(st.dictionaries(st.sampled_from([SOURCE, "a", "b"]), st.lists(st.integers(0, 20), max_size=8)))
def test_the_timeline_moves_one_repository_at_a_time_in_its_own_order_whatever_the_clocks(times):
    commits = {key: [DatedCommit(f"{key}{n}", t, "") for n, t in enumerate(times[key])] for key in times}
    timeline = interleave(dict.fromkeys(times, "start"), commits)
    for key in commits:
        assert [change.commit for change in timeline.changes if change.key == key] == commits[key]
    states = [timeline.state(index) for index in range(len(timeline.changes) + 1)]
    assert all(len(old.items() - new.items()) == 1 for old, new in pairwise(states))


@dataclass
class ScriptedBuilds:
    """`fails_in(image, commit)` names the failing step; both are numbers."""

    fails_in: object
    built: list = field(default_factory=list)

    def key(self, point):
        return key_of(point)

    def image(self, name):
        return SimpleNamespace(facts=SimpleNamespace(packages={"gcc": name, "make": "4"}))

    def build(self, point):
        step = self.fails_in(int(point.image), int(point.commits[SOURCE]))
        self.built.append(point)
        return Outcome(step=step, log="log")


@pytest.fixture
def ask(tmp_path):
    def run(builds, images=1, commits=16, skip=(), restart=False, **flags):
        history = [DatedCommit(f"{number:02}", number, "") for number in range(1, commits + 1)]
        timeline = interleave({SOURCE: "00"}, {SOURCE: history})
        case = Case(pinned(), "cp313", tuple(f"{number:03}" for number in range(images)), timeline)
        builds = builds if isinstance(builds, ScriptedBuilds) else ScriptedBuilds(builds)
        with open_saved_outcomes(tmp_path / "notes.json", restart) as notes:
            return run_stages(Bisection(builds, notes, Question(Spec("demo"), **flags), print, skip), case)

    return run


def suspects(answer):
    return [int(change.commit.id) for change in answer.commits.suspects]


def test_unbuildable_commits_are_skipped_for_the_tests_but_are_bad_for_the_build(ask):
    assert suspects(ask(lambda _, n: "test" if n > 9 else "build" if n > 7 else None)) == [8, 9, 10]
    assert suspects(ask(lambda _, n: "build" if n > 9 else "test" if n > 7 else None)) == [10]


@pytest.mark.parametrize(
    ("fails_in", "flags", "reason"),
    [
        (lambda *_: None, {}, "the bad end does not fail"),
        (lambda *_: "test", {}, "the good end does not pass: source 00 in 000 fails in step test"),
        (lambda _, n: "test" if n else "patch", {}, "the good end does not pass.*step patch"),
        (lambda *_: "build", {"test": "true"}, "the bad end cannot be tested"),
        (lambda *_: "build", {"images": 5, "commits": 0}, "no image passes"),
    ],
)
def test_ends_that_do_not_behave_as_claimed_are_bad_input(ask, fails_in, flags, reason):
    with pytest.raises(InputError, match=reason):
        ask(fails_in, **flags)


def test_repeating_finds_a_failure_that_shows_one_time_in_three(ask):
    tries = []

    def flaky(_, commit):
        tries.append(commit)
        return "test" if commit >= 5 and tries.count(commit) == 3 else None

    answer = ask(flaky, repeat=3)
    assert (suspects(answer), answer.builds) == ([5], len(tries))


def test_the_stages_run_in_turn_and_blame_only_what_is_to_blame(ask):
    answer = ask(lambda _, commit: "test" if commit >= 5 else None, images=9)
    assert (answer.images, suspects(answer)) == (None, [5])
    answer = ask(lambda image, _: "test" if image >= 3 else None, images=9)
    assert (answer.images.suspects, answer.commits) == (("003",), None)
    assert [vars(change) for change in answer.images.packages] == [
        {"name": "gcc", "before": "002", "after": "003"}
    ]
    answer = ask(lambda image, commit: "test" if image >= 3 and commit >= 5 else None, images=9)
    assert (answer.images.suspects, suspects(answer), answer.first_bad.image) == (("003",), [5], "003")


def test_a_bisection_goes_on_after_a_failure_of_the_machine_and_is_then_forgotten(ask):
    def fails_in(_, commit):
        if commit == 4:
            raise NotReadyError("the disk is full")
        return "test" if commit >= 7 else None

    builds = ScriptedBuilds(fails_in)
    for restart, built in ((False, 3), (False, 3), (True, 6)):
        with pytest.raises(NotReadyError):
            ask(builds, restart=restart)
        assert len(builds.built) == built
    answer = ask(builds, skip=["04"])
    assert (suspects(answer), answer.builds) == ([7], len(builds.built) - 3)
    builds.built.clear()
    assert ask(builds, skip=["04"]).builds == len(builds.built)


def test_damaged_notes_and_a_second_runner_are_refused(tmp_path):
    path = tmp_path / "notes.json"
    path.write_text("{")
    with pytest.raises(InputError, match="not the notes"), open_saved_outcomes(path, restart=False):
        pass
    with (
        open_saved_outcomes(path, True),
        pytest.raises(NotReadyError, match="running"),
        open_saved_outcomes(path, False),
    ):
        pass


def failed(**fields):
    return JobResult(record("failed", failure=failure() | fields), ("cp313",))


def test_the_machine_and_its_memory_are_never_the_commits_fault():
    for result in (failed(infrastructure=True), failed(cause="out-of-memory")):
        with pytest.raises(NotReadyError, match="neither good nor bad"):
            raise_for_infrastructure(result, has_memory_limit=False)
    raise_for_infrastructure(failed(cause="out-of-memory"), has_memory_limit=True)


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({"message": "test exited with code 1", "test_exit_code": 1}, "bad"),
        ({"message": "timed out after 1h (limits.timeout)", "timed_out": True}, "bad"),
        ({"message": "test exited with code 125", "test_exit_code": 125}, "skip"),
        ({"message": "the import test exited with code 1"}, "skip"),
        ({"message": 'test.sources: the source has no "tests"'}, "skip"),
    ],
)
def test_a_test_script_that_did_not_run_or_cannot_tell_is_not_a_failed_one(fields, verdict):
    assert outcome_of(failed(step="test", **fields)).verdict("test") == verdict
    for wording in ("other words", "test exited with code 1", "test exited with code 125", "timed out"):
        assert outcome_of(failed(step="test", **fields | {"message": wording})).verdict("test") == verdict


def test_a_saved_outcome_that_cannot_tell_only_by_its_message_still_cannot_tell(tmp_path):
    path = tmp_path / "notes.json"
    outcomes = [{"step": "test", "message": f"test exited with code {n}", "log": "log"} for n in (125, 1)]
    path.write_text(json.dumps({"key": outcomes}))
    with open_saved_outcomes(path, restart=False) as saved:
        saved.add("key", Outcome(step="test", message="test exited with code 125"))
        for read in (saved, SavedOutcomes(path)):
            assert [outcome.verdict("test") for outcome in read.outcomes("key")] == ["skip", "bad", "bad"]
