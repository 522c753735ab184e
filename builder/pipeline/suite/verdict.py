"""Which of the tests that failed on riscv64 are the wheel's fault. It decides, and is handed the runs."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from builder.errors import FailedError
from builder.guest.testing.run_suite import COMMAND
from builder.pipeline.suite.running import SuiteRun, TestOutcome
from builder.recipe.model import reason_matching
from builder.record import SuiteResult

RunSome = Callable[[Collection[str] | None], SuiteRun]
"""Runs these tests or files of tests again, or all of them."""

MOST_LISTED = 200
_EMULATOR = "qemu-riscv64"
# How a system call ends that QEMU lacks, such as the one for robust mutexes. Not "No such file or directory".
_UNSUPPORTED = re.compile(
    r"Operation not supported|Function not implemented|Protocol not (available|supported)|ENOSYS|ENOTSUP"
)
_TRIED_ON_A_KERNEL = 5
_REPEATS = 2
_SLOWDOWN = 100
"""More than QEMU costs any code that has been measured."""


class NoJudgeError(FailedError):
    """Nothing can say whether a failed test is the wheel's fault."""


@dataclass(frozen=True)
class Judges:
    again: RunSome
    upstream: RunSome | None
    """None on a riscv64 host, which cannot run upstream's wheel."""
    emulated_upstream: RunSome | None
    """Upstream's wheel under QEMU, with the slowness and the gaps that the wheel under test has met."""
    kernel: RunSome | None = None
    """The wheel under test in the virtual machine, whose kernel has every system call."""


@dataclass
class SuiteVerdict:
    first: SuiteRun
    failed: dict[str, TestOutcome]
    """The tests that nothing has excused yet."""
    on_upstream: dict[str, TestOutcome] = field(default_factory=dict)
    excused: dict[str, str] = field(default_factory=dict)
    too_slow: set[str] = field(default_factory=set)

    def excuse(self, name: str, reason: str) -> None:
        if self.failed.pop(name).outcome == "slow":
            self.too_slow.add(name)
        else:
            self.excused[name] = reason

    @property
    def result(self) -> SuiteResult:
        listed = list(self.failed.items())[:MOST_LISTED]
        return SuiteResult(
            passed=len(self.first.named("passed")),
            failed=len(self.failed),
            excused=len(self.excused),
            not_run=len(self.first.named("skipped")) + len(self.too_slow) + self.first.unreached,
            failures={name: _telling_line(test.text) for name, test in listed},
            excuses=dict(list(self.excused.items())[:MOST_LISTED]),
        )


def judge(first: SuiteRun, judges: Judges, waivers: Mapping[str, str], patience: float) -> SuiteVerdict:
    """The cheapest question comes first. `patience` is the time after which a test was stopped."""
    verdict = SuiteVerdict(
        first, {name: first.tests[name] for name in first.named("failed", "crashed", "slow")}
    )
    for name in list(verdict.failed):
        if reason := reason_matching(waivers, name, name.rpartition("::")[2]):
            verdict.excuse(name, f"the recipe says: {reason}")
        elif verdict.failed[name].outcome == "failed" and _EMULATOR in _telling_line(
            verdict.failed[name].text
        ):
            verdict.excuse(name, "it has come upon QEMU's own program")
    if verdict.failed and judges.upstream:
        _ask_upstream(verdict, judges.upstream, patience)
    if verdict.failed and judges.kernel:
        _ask_kernel(verdict, judges.kernel)
    for _ in range(_REPEATS):
        if verdict.failed:
            _repeat(verdict, judges.again)
    if verdict.failed and judges.emulated_upstream:
        _ask_emulated_upstream(verdict, judges.emulated_upstream, patience)
    return verdict


def _ask_upstream(verdict: SuiteVerdict, run: RunSome, patience: float) -> None:
    """With whole files, since a test may count on those before it."""
    controls = verdict.first.named("passed")[:1]
    theirs = run(_selection({name.partition("::")[0] for name in (*verdict.failed, *controls)}))
    if controls and not theirs.named("passed"):
        raise NoJudgeError("no test passes on upstream's wheel, not even those that pass here")
    for name, ours in list(verdict.failed.items()):
        test = _outcome_in(theirs, name)
        if test is None or test.outcome == "skipped":
            verdict.excuse(name, "it does not run on upstream's wheel")
        elif not test.has_passed:
            verdict.excuse(name, "it fails on upstream's wheel too")
        elif ours.outcome == "slow" and test.seconds * _SLOWDOWN > patience:
            verdict.excuse(name, "it is slow")
        else:
            verdict.on_upstream[name] = test


def _ask_kernel(verdict: SuiteVerdict, run: RunSome) -> None:
    """The virtual machine is slow, so it gets a few tests. If those pass, the others count as not run."""
    asked = [name for name, test in verdict.failed.items() if _UNSUPPORTED.search(test.text)]
    if not asked:
        return
    # A file that does not import would bring all its tests.
    sample = sorted(asked, key=lambda name: "::" not in name)[:_TRIED_ON_A_KERNEL]
    on_a_kernel = run(_selection(sample))
    outcomes = {name: _outcome_in(on_a_kernel, name) for name in asked}
    reached = [test for test in outcomes.values() if test and test.outcome not in ("slow", "skipped")]
    is_cleared = bool(reached) and all(test.has_passed for test in reached)
    for name, test in outcomes.items():
        if test and test.has_passed:
            verdict.excuse(name, "QEMU lacks a system call, and it passes on a riscv64 kernel")
        elif is_cleared:
            del verdict.failed[name]
            verdict.too_slow.add(name)


def _repeat(verdict: SuiteVerdict, run: RunSome) -> None:
    repeated = run(_selection(verdict.failed))
    for name in list(verdict.failed):
        test = _outcome_in(repeated, name)
        if test and test.has_passed:
            verdict.excuse(name, "it passes when it is run again")
        elif test and test.outcome == verdict.failed[name].outcome:
            verdict.failed[name] = test  # only a repeat shows the values in an assertion


def _ask_emulated_upstream(verdict: SuiteVerdict, run: RunSome, patience: float) -> None:
    """A crash is not asked about: QEMU may well have gaps of its own for the host's CPU."""
    asked = [name for name, test in verdict.failed.items() if test.outcome != "crashed"]
    controls = verdict.first.named("passed")[:1]
    if not asked:
        return
    theirs = run(_selection([*asked, *controls]))
    if not any(test.has_passed for test in theirs.tests.values()):
        return  # this QEMU cannot run it
    for name in asked:
        if test := _outcome_in(theirs, name):
            is_slow_too = verdict.failed[name].outcome == "slow" and test.seconds > patience / 4
            if test.outcome in ("failed", "slow") or is_slow_too:
                verdict.excuse(name, "it fails on upstream's wheel too, once that is emulated")
    # Those that are now excused may have used up the time, before the turn of the others came.
    has_unreached = any(_outcome_in(theirs, name) is None for name in asked)
    if has_unreached and any(name not in verdict.failed for name in asked):
        _ask_emulated_upstream(verdict, run, patience)


def _selection(names: Collection[str]) -> Collection[str] | None:
    return None if COMMAND in names else names


def _outcome_in(run: SuiteRun, name: str) -> TestOutcome | None:
    """A command that ran pytest's tests is reported only if it fails."""
    if name == COMMAND and name not in run.tests and run.tests:
        return TestOutcome(outcome="passed")
    return run.tests.get(name)


def _telling_line(text: str) -> str:
    """pytest marks the lines of the error with `E`."""
    lines = text.strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    return (marked or lines[-1:])[0][:200]
