"""The test step: what every wheel goes through, the test script and the suite. Always on rv64gc first."""

from collections.abc import Iterator
from dataclasses import replace

from builder.containers.engine.container import TestScriptError
from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import JobFolder
from builder.containers.spec import bash
from builder.containers.vm.machine import VirtualMachine
from builder.pipeline.drivers import TestPlan
from builder.pipeline.steps.loading import LoadingTests
from builder.pipeline.steps.upstream_imports import UpstreamImports
from builder.pipeline.testbed import WheelUnderTest, copy_sources, install, riscv64_bed
from builder.record import BASELINE_CPU, VECTOR_CPU, Tested, TestLevel


def run_tests(
    test: WheelUnderTest, level: TestLevel, *, goes_beyond_baseline: bool = False
) -> Iterator[Tested]:
    """Yields a result for each CPU. If a suite fails the wheel, its result is yielded before the error."""
    test = replace(test, plan=_at_level(test.plan, level))
    for number, cpu in enumerate(_cpus(test, goes_beyond_baseline)):
        if number:
            test.log.tell(f"testing on {test.python} again, on the CPU {cpu}")
        tested, error = _load_and_run_script(test, cpu).model_copy(update={"level": level}), None
        if test.plan.runs_suite:
            from builder.pipeline.suite.trial import try_suite

            outcome = try_suite(test, cpu)
            notes, error = (*tested.notes, *outcome.notes), outcome.error
            tested = tested.model_copy(update={"suite": outcome.result, "notes": notes})
        for note in tested.notes:
            test.log.tell(f"note: {note}")
        yield tested
        if error:
            raise error


def _at_level(plan: TestPlan, level: TestLevel) -> TestPlan:
    if level == "smoke":
        plan = replace(plan, script="", runs_suite=False, sources=(), needs_source_tree=False)
    elif not plan.runs_suite:
        return plan
    if plan.script.strip() or plan.imports:
        return plan
    # The default imports need no test requirement. A suite resolves its own, and compiles none of them.
    return replace(plan, requires=(), extras=())


def _cpus(test: WheelUnderTest, goes_beyond_baseline: bool) -> list[str | None]:
    if is_native():
        return [BASELINE_CPU if test.is_in_vm else None]
    cpus = [BASELINE_CPU, VECTOR_CPU if goes_beyond_baseline else None, test.plan.env.get("QEMU_CPU")]
    return list(dict.fromkeys(filter(None, cpus)))


def _load_and_run_script(test: WheelUnderTest, cpu: str | None) -> Tested:
    plan = test.plan
    others = test.requirements(plan.requires, plan.extras)
    has_script = bool(plan.script.strip())
    with test.spec.engine.folder() as root:
        folder = JobFolder.create(root)
        installed = install(test, folder, others)
        copy_sources(test, folder, test.python, installed.outermost)
        with riscv64_bed(test, folder, cpu) as bed:
            judge = UpstreamImports(test, installed, others)
            loading = LoadingTests(test.build.recipe, installed, bed, judge)
            notes = loading.run(plan.imports, more_will_run=has_script or plan.runs_suite)
            if has_script:
                bed.execute("test", bash(plan.script), raising=TestScriptError)
    return Tested(
        python=test.python,
        cpu=cpu,
        requirements=tuple(other.pin for other in others),
        machine="vm" if isinstance(bed.machine, VirtualMachine) else "container",
        kernel=bed.kernel,
        notes=tuple(notes),
        has_script=has_script,
    )
