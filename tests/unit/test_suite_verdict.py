"""Whose fault a failed test is, with runs whose outcomes are given."""

import pytest

from builder.guest.testing.run_suite import COMMAND
from builder.pipeline.suite import running
from builder.pipeline.suite.verdict import Judges, NoJudgeError, judge

PATIENCE = 60


def run_of(outcome, name="a.py::t", seconds=0.01, control="passed"):
    tests = {"a.py::control": {"outcome": control}}
    if outcome:
        tests[name] = {
            "outcome": outcome,
            "seconds": seconds,
            "text": "x = 1\nE   assert 255 == -1\nE    +  where",
        }
    return running.SuiteRun(tests=tests)


def counts(here, upstream, again=None, emulated="passed", waivers=None, **more):
    judges = Judges(
        again=lambda _: run_of(again or here),
        upstream=lambda _: run_of(upstream, **more),
        emulated_upstream=lambda _: run_of(emulated),
    )
    result = judge(run_of(here), judges, waivers or {}, PATIENCE).result
    assert result.passed == 1
    (kind,) = (name for name in ("failed", "excused", "not_run") if getattr(result, name) == 1)
    return kind


@pytest.mark.parametrize(
    ("outcomes", "kind"),
    [
        ({"here": "failed", "upstream": "passed"}, "failed"),
        ({"here": "failed", "upstream": "failed"}, "excused"),
        ({"here": "failed", "upstream": "skipped"}, "excused"),
        ({"here": "failed", "upstream": None}, "excused"),
        ({"here": "failed", "upstream": "passed", "again": "passed"}, "excused"),
        ({"here": "failed", "upstream": "passed", "again": "skipped"}, "failed"),
        ({"here": "failed", "upstream": "passed", "emulated": "failed"}, "excused"),
        ({"here": "failed", "upstream": "passed", "emulated": "crashed"}, "failed"),
        ({"here": "crashed", "upstream": "passed", "emulated": "failed"}, "failed"),
        ({"here": "slow", "upstream": "passed", "seconds": 5}, "not_run"),
        ({"here": "slow", "upstream": "passed"}, "failed"),
        ({"here": "slow", "upstream": "passed", "emulated": "slow"}, "not_run"),
        ({"here": "failed", "upstream": "passed", "waivers": {"t": "x86 only"}}, "excused"),
        ({"here": "failed", "upstream": "passed", "waivers": {"b.py::*": "x86 only"}}, "failed"),
    ],
)
def test_a_failure_counts_only_if_nothing_explains_it(outcomes, kind):
    assert counts(**outcomes) == kind


@pytest.mark.parametrize(("second", "failed"), [("slow", 0), ("passed", 1)])
def test_a_test_that_a_slow_one_kept_from_running_on_the_emulated_upstream_gets_its_turn(second, failed):
    def run(**outcomes):
        return running.SuiteRun(tests={name: {"outcome": each} for name, each in outcomes.items()})

    def emulated(asked):
        return run(control="passed", a="slow") if "a" in asked else run(control="passed", b=second)

    here, fine = run(control="passed", a="slow", b="slow"), run(control="passed", a="passed", b="passed")
    assert judge(here, Judges(lambda _: here, lambda _: fine, emulated), {}, PATIENCE).result.failed == failed


def test_an_upstream_on_which_nothing_passes_excuses_nothing():
    with pytest.raises(NoJudgeError):
        counts("failed", "failed", control="failed")


def test_a_suite_that_passes_asks_no_judge():
    assert (
        judge(run_of("passed"), Judges(pytest.fail, pytest.fail, pytest.fail), {}, PATIENCE).result.passed
        == 2
    )


def test_a_crash_at_exit_is_judged_by_upstreams_whole_run():
    asked = []
    judges = Judges(
        lambda _: run_of("failed", COMMAND), lambda only: asked.append(only) or run_of(None), None
    )
    assert judge(run_of("failed", COMMAND), judges, {}, PATIENCE).result.failures == {
        COMMAND: "assert 255 == -1"
    }
    assert asked == [None]


@pytest.mark.parametrize(
    ("error", "failed"),
    [("AssertionError: /usr/bin/qemu-riscv64-static", 0), ("qemu: uncaught target signal 11", 1)],
)
def test_meeting_the_emulators_program_is_no_fault_but_a_crash_that_it_reports_is(error, failed):
    here = running.SuiteRun(tests={"a.py::t": {"outcome": "failed", "text": f"E   {error}"}})
    judges = Judges(lambda _: here, lambda _: run_of("passed"), None)
    assert judge(here, judges, {}, PATIENCE).result.failed == failed


@pytest.mark.parametrize(
    ("on_a_kernel", "expected"),
    [
        ({"a": "passed", "b": "passed"}, (0, 2, 0)),
        ({"a": "passed"}, (0, 1, 1)),
        ({"a": "passed", "b": "failed"}, (1, 1, 0)),
        ({"a": "slow"}, (2, 0, 0)),
    ],
)
def test_a_system_call_that_qemu_lacks_is_tried_on_a_kernel(on_a_kernel, expected):
    def run(outcomes):
        text = "E   OSError: [Errno 95] Operation not supported"
        return running.SuiteRun(
            tests={name: {"outcome": each, "text": text} for name, each in outcomes.items()}
        )

    here, fine = run({"a": "failed", "b": "failed"}), run({"a": "passed", "b": "passed"})
    judges = Judges(lambda _: here, lambda _: fine, None, lambda _: run(on_a_kernel))
    result = judge(here, judges, {}, PATIENCE).result
    assert (result.failed, result.excused, result.not_run) == expected
