"""A suite from start to verdict: its environment, its run on riscv64, and the judges that a failure needs."""

import textwrap
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import JobFolder
from builder.errors import FailedError, NotReadyError
from builder.pipeline.environment.project import Project, project_in
from builder.pipeline.suite.finding import Suite, find_suite
from builder.pipeline.suite.requirements import requirements_of
from builder.pipeline.suite.running import SuiteRun, add_suite, backtrace_of_test, patience_for, run_suite
from builder.pipeline.suite.upstream import Upstream, host_qemu
from builder.pipeline.suite.verdict import Judges, NoJudgeError, SuiteVerdict, judge
from builder.pipeline.testbed import TestBed, WheelUnderTest, copy_sources, install, riscv64_bed
from builder.recipe.values import seconds_of
from builder.record import BASELINE_CPU, SuiteResult
from builder.sources.index.resolve import ResolvedWheel
from builder.wheel.metadata import read_metadata
from builder.wheel.reader import open_wheel
from builder.wheel.schemes import destination_of

_WAYS_OUT = "name a test under test.may-fail, with the reason why the wheel is right; or use --tests smoke"
_TESTS_SHOWN, _LINES_SHOWN = 2, 12


@dataclass(frozen=True)
class SuiteOutcome:
    result: SuiteResult | None
    notes: Sequence[str] = ()
    error: FailedError | None = None
    """Set if the wheel is at fault."""


@dataclass(frozen=True)
class ReadySuite:
    suite: Suite
    test: WheelUnderTest
    """With the suite's own plan."""
    project: Project
    requirements: Sequence[ResolvedWheel]
    notes: Sequence[str]

    @classmethod
    def of(cls, test: WheelUnderTest) -> "ReadySuite | None":
        """None if the source has no tests."""
        assert test.tree.root, "a suite needs the source"
        recipe = test.build.recipe
        project = replace(project_in(test.tree.root, test.tree.subdir), workdir=recipe.source.workdir or ".")
        suite = find_suite(recipe, project, test.python, _folders_of(test.wheel))
        if suite is None:
            return None
        test = _for_the_suite(test, suite, project)
        return cls(suite, test, project, *_requirements(test, suite, project))

    def install(self, folder: JobFolder) -> Sequence[str]:
        """Returns the wheel's outermost modules."""
        modules = install(self.test, folder, self.requirements).outermost
        _lay_out(self.test, self.suite, folder, self.test.python, modules)
        return modules


def try_suite(test: WheelUnderTest, cpu: str | None) -> SuiteOutcome:
    ready = ReadySuite.of(test)
    if ready is None:
        return SuiteOutcome(None, ["test.suite is set, but the source has no tests"])
    test, suite, recipe = ready.test, ready.suite, test.build.recipe

    seconds = seconds_of(recipe.test.suite_timeout)
    with ExitStack() as stack:
        folder = JobFolder.create(stack.enter_context(test.spec.engine.folder()))
        modules = ready.install(folder)
        bed = stack.enter_context(riscv64_bed(test, folder, cpu))
        test.log.tell(
            f"running the project's tests on {test.python}, for at most {recipe.test.suite_timeout}"
        )
        first = run_suite(bed, suite.scripts, seconds, patience_for(seconds))
        upstream = Upstream(test, ready.project, ready.requirements)
        bench = _Bench(bed, upstream, ready, suite.scripts[first.script], modules, stack)
        try:
            verdict = judge(first, bench.judges, recipe.test.may_fail, patience_for(seconds))
        except NoJudgeError as error:
            failed = first.named("failed", "crashed", "slow")
            problem = f"{_counted(failed)} of the suite failed, and nothing can judge that: {error.message}"
            raise NoJudgeError(problem, _WAYS_OUT) from error
        except NotReadyError as error:
            problem = f"the tests that failed cannot be judged: {error.message}"
            raise NotReadyError(
                problem, f"{error.hint or 'check the network'}; or use --tests smoke"
            ) from error
        crashed = next((name for name, each in verdict.failed.items() if each.outcome == "crashed"), None)
        trace = backtrace_of_test(bed, bench.script, crashed, patience_for(seconds)) if crashed else ""
    notes = [*ready.notes, *suite.notes_on(bench.script)]
    return _outcome_of(test, verdict, notes, trace and f"  {crashed} crashed, with this {trace}")


def _folders_of(wheel: Path) -> set[PurePosixPath]:
    with open_wheel(wheel) as opened:
        destinations = [destination_of(name) for name in opened.files]
    files = [PurePosixPath(each.path) for each in destinations if each.is_in_site_packages]
    return {folder for file in files for folder in file.parents}


def _for_the_suite(test: WheelUnderTest, suite: Suite, project: Project) -> WheelUnderTest:
    """An sdist often lacks some of what the project's settings name."""
    sources = [name for name in suite.own.sources if (project.root / project.workdir / name).exists()]
    plan = replace(
        test.plan,
        sources=tuple(sources),
        env={"PYTHONHASHSEED": "0", **suite.own.env, **test.plan.env},
        script=suite.scripts[0],
        needs_source_tree=True,
        workdir=project.workdir,
    )
    return replace(test, plan=plan)


def _requirements(
    test: WheelUnderTest, suite: Suite, project: Project
) -> tuple[list[ResolvedWheel], list[str]]:
    """Nothing is compiled for a suite alone. The tests that need what is left out fail on both sides."""
    declared = requirements_of(suite, project, read_metadata(test.wheel), test.spec.facts.target(test.python))
    wanted = [*test.build.recipe.test.requires, *declared]
    others = test.requirements(["pytest>=7"], optional=wanted)
    present = {wheel.pin.name for wheel in others} | {test.build.recipe.canonical_name}
    target = test.spec.facts.target(test.python)
    items = [Requirement(text.replace("{version}", test.build.recipe.version)) for text in wanted]
    absent = sorted({canonicalize_name(item.name) for item in items if target.needs(item)} - present)
    note = f"the suite ran without {', '.join(absent)}, for want of a riscv64 wheel that fits"
    return others, [note] if absent else []


def _lay_out(
    test: WheelUnderTest, suite: Suite, folder: JobFolder, python: str, modules: Sequence[str]
) -> None:
    assert test.tree.root
    copy_sources(test, folder, python, modules)
    add_suite(suite, test.tree.root / test.tree.subdir, folder, python)


@dataclass
class _Bench:
    """Upstream's test bed is set up only once a test has failed."""

    ours: TestBed
    upstream: Upstream
    ready: ReadySuite
    script: str
    modules: Sequence[str]
    stack: ExitStack

    @property
    def _seconds(self) -> float:
        return seconds_of(self.upstream.test.build.recipe.test.suite_timeout)

    @property
    def judges(self) -> Judges:
        if is_native():
            return Judges(self._again, None, None)
        if self.ready.test.is_in_vm:
            return Judges(self._again, self._on_upstream, None)
        emulated = self._on_emulated_upstream if host_qemu() else None
        return Judges(self._again, self._on_upstream, emulated, self._on_a_kernel)

    @cached_property
    def _theirs(self) -> TestBed:
        test, upstream = self.upstream.test, self.upstream
        scratch = self.stack.enter_context(test.spec.engine.folder())
        wheels = upstream.wheels(scratch)
        test.log.tell(f"running the tests that failed on {wheels[0].name}")
        folder = JobFolder.create(self.stack.enter_context(test.spec.engine.folder()))
        upstream.install(wheels, folder)
        _lay_out(test, self.ready.suite, folder, upstream.python, self.modules)
        return self.stack.enter_context(upstream.bed(wheels[0], folder, scratch))

    def _run(self, bed: TestBed, only: Collection[str] | None, heading: str) -> SuiteRun:
        bed.log.line(f"rvwheels: {heading}")
        seconds, explains = self._seconds, bed is self.ours
        return run_suite(bed, [self.script], seconds / 2, patience_for(seconds), only, explains=explains)

    def _again(self, only: Collection[str] | None) -> SuiteRun:
        return self._run(self.ours, only, "the tests that failed, once more on riscv64")

    def _on_upstream(self, only: Collection[str] | None) -> SuiteRun:
        return self._run(self._theirs, only, "the tests that failed, on upstream's wheel")

    def _on_a_kernel(self, only: Collection[str] | None) -> SuiteRun:
        run = self.ready.test.run
        test = replace(self.ready.test, run=replace(run, options=replace(run.options, test_machine="vm")))
        test = replace(test, spec=replace(test.spec, shell_on_failure=None))
        test.log.tell("running the tests that met a gap of QEMU's in the virtual machine")
        with test.spec.engine.folder() as root:
            self.ready.install(folder := JobFolder.create(root))
            with riscv64_bed(test, folder, BASELINE_CPU) as bed:
                return self._run(bed, only, "the tests that failed, on a riscv64 kernel")

    def _on_emulated_upstream(self, only: Collection[str] | None) -> SuiteRun:
        self.upstream.emulate(self._theirs)
        return self._run(self._theirs, only, "the tests that failed, on upstream's wheel under QEMU")


def _outcome_of(
    test: WheelUnderTest, verdict: SuiteVerdict, notes: list[str], backtrace: str
) -> SuiteOutcome:
    result = verdict.result
    for name, excuse in verdict.excused.items():
        test.log.line(f"excused: {name}: {excuse}")
    test.log.tell(f"the suite on {test.python}: {result}")
    if not result.passed:
        notes.append("no test of the suite passed, so it proves nothing")
    if not is_native():
        faults = list(verdict.failed)
    else:
        faults = [name for name, each in verdict.failed.items() if each.outcome == "crashed"]
        if verdict.failed:
            notes.append(
                f"{_counted(verdict.failed)} failed unjudged: upstream's wheel cannot run on riscv64"
            )
    return SuiteOutcome(result, notes, _refusal(verdict, faults, backtrace) if faults else None)


def _refusal(verdict: SuiteVerdict, faults: Sequence[str], backtrace: str) -> FailedError:
    lines = [f"the suite fails on riscv64 in {_counted(faults)}"]
    if verdict.on_upstream:
        lines[0] += " that upstream's wheel passes"
    for name in faults[:_TESTS_SHOWN]:
        lines += [f"  {name}, on riscv64:", _end_of(verdict.failed[name].text)]
        if theirs := verdict.on_upstream.get(name):
            lines += [f"  on upstream's wheel it passed in {theirs.seconds:.2f} s", _end_of(theirs.text)]
    if len(faults) > _TESTS_SHOWN:
        lines.append("  the log has the others")
    return FailedError("\n".join(filter(None, [*lines, backtrace])), _WAYS_OUT)


def _end_of(text: str) -> str:
    return textwrap.indent("\n".join(text.strip().splitlines()[-_LINES_SHOWN:]), "    ")


def _counted(names: Collection[str]) -> str:
    return "1 test" if len(names) == 1 else f"{len(names)} tests"
