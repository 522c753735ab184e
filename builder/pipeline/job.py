"""A build's jobs: each from the shared source tree to a delivered wheel."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from pathlib import Path

from builder.containers.engine.container import CancelledError, TimeLimitError
from builder.errors import FailedError
from builder.pipeline.drivers import TestPlan
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.environment.emulated_time import counted_in
from builder.pipeline.events import Log
from builder.pipeline.identity import named_after
from builder.pipeline.kept import KeptWheels, keep_wheels, rejected_folder, set_aside, take_kept_wheels
from builder.pipeline.recorder import Recordable, Recorder, as_expected, with_fact
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.pipeline.steps.audit import Audited, audit, require_no_errors, require_stable_abi
from builder.pipeline.steps.build import built_wheels
from builder.pipeline.steps.compare import compare_with_upstream
from builder.pipeline.steps.deliver import deliver_result, gather_copyleft_sources, output_of
from builder.pipeline.steps.repair import (
    collect_licenses,
    finish,
    repair,
    repair_tools,
    without_own_libraries,
)
from builder.pipeline.steps.requirements import install_requirements
from builder.pipeline.steps.test import run_tests
from builder.pipeline.testbed import WheelUnderTest
from builder.pipeline.withdrawal import withdraw_earlier_wheels
from builder.record import Tested
from builder.wheel.further import FinishedWheel, further_record, served_by_all
from builder.wheel.run_time_choice import after_the_tests

_DELIVERING = threading.Lock()
"""Each Python's job may deliver a further wheel under one name, and a record must stay with its wheel."""


def run_jobs(run: Run, build: PreparedBuild, recorders: Sequence[Recorder]) -> None:
    _run_each(run, build, recorders, lambda recorder: _run_job(run, build, recorder))


def judge_kept_wheels(run: Run, build: PreparedBuild, recorders: Sequence[Recorder]) -> None:
    """End the jobs whose wheel an earlier run compiled. They need neither Rust nor `before-all`."""
    with build.spec.engine.folder() as root:
        found: dict[Recorder, KeptWheels] = {}
        for recorder in recorders:
            python, key = recorder.job.python, recorder.record.inputs.build_key
            if older := next((each.job.python for each in found if python in each.job.serves), None):
                recorder.skip(f"the wheel built with {older} supports it")
            elif kept := take_kept_wheels(run, build.plan, key, root / python):
                recorder.answer_for(served_by_all((each.path for each in kept.wheels), build.plan.pythons))
                recorder.take_build_from(kept.record)
                recorder.log.tell(f"testing the wheel of run {kept.record.run} again; --force compiles anew")
                found[recorder] = kept
        _run_each(run, build, list(found), lambda it: _judge(run, build, it, found[it].wheels))


def _run_each(
    run: Run,
    build: PreparedBuild,
    recorders: Sequence[Recorder],
    work: Callable[[Recorder], None],
) -> None:
    """One failing Python costs no other its wheel."""

    def run_to_its_end(recorder: Recorder) -> None:
        try:
            build.spec.engine.raise_if_stopped()
            work(recorder)
        except CancelledError:
            return
        except Exception as error:
            if isinstance(build.spec.engine.scope.lineage()[-1].reason, CancelledError):
                return  # Ctrl-C has also reached this thread's own child processes
            if (expected := as_expected(error)) is None:
                raise
            if recorder.is_open:
                withdraw_earlier_wheels(run, recorder.fail(expected))

    with ThreadPoolExecutor(build.budget.side_by_side) as pool:
        try:
            for future in [pool.submit(run_to_its_end, recorder) for recorder in recorders]:
                future.result()
        except KeyboardInterrupt:
            # The whole run's containers: the build of a requirement has a scope of its own.
            run.engine.open().stop(CancelledError("interrupted"))
            raise


def _run_job(run: Run, build: PreparedBuild, recorder: Recorder) -> None:
    python, log = recorder.job.python, recorder.log

    def environment_in(root: Path, emulate_python: bool) -> BuildEnvironment:
        wanted = build.driver.requirements(python)
        return install_requirements(
            run, build, python, wanted, root, log, recorder.add, tools.mounts, emulate_python=emulate_python
        )

    with build.spec.engine.folder() as root, ExitStack() as container_running:
        with recorder.step("requirements"):
            tools = repair_tools(build.spec)
            environment = environment_in(root / "first", build.recipe.build.emulate_python)
        with recorder.step("build"):
            built = container_running.enter_context(
                built_wheels(build.driver, environment, lambda: environment_in(root / "second", True))
            )
            recorder.add(built.cache_use)
            if emulated := counted_in(built.environment.folder):
                recorder.add(emulated)
                log.line(f"rvwheels: {emulated}")
            build = named_after(run, build, built.paths[0], recorder)

        served = served_by_all(built.paths, build.plan.pythons)
        if (oldest := next(each for each in served if each in build.building)) != python:
            recorder.skip(f"the wheel built with {oldest} supports it")
            return
        recorder.answer_for(served)

        with recorder.step("repair"):
            repaired = [repair(built, tools, path) for path in built.paths]
        with recorder.step("licenses"):
            repaired = [without_own_libraries(build, each) for each in repaired]
            licenses = [collect_licenses(build, built, tools, each) for each in repaired]
            container_running.close()
            wheels = []
            for wheel, its_licenses in zip(repaired, licenses, strict=True):
                wheels.append(finish(build, built, wheel, its_licenses, recorder.record.inputs))
            recorder.add(*wheels[0].bundled)
            keep_wheels(run, wheels, recorder.record)
        # Removing a large build's files takes seconds, and the tests leave a core free for that.
        with ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(build.spec.engine.remove_folder, built.environment.folder.shared)
            _judge(run, build, recorder, wheels)


def _judge(run: Run, build: PreparedBuild, recorder: Recorder, wheels: Sequence[FinishedWheel]) -> None:
    """The only way to the wheelhouse, for wheels compiled just now or earlier. All pass, or none."""
    log = recorder.log
    try:
        with recorder.step("audit"):
            audits = _audit(run, build, recorder, wheels)
        with recorder.step("test"):
            # A further wheel, of `build.also`, has a record of its own.
            further_facts: dict[FinishedWheel, list[Recordable]] = {wheel: [] for wheel in wheels[1:]}
            for wheel, audited in audits.items():
                tested = []
                for test in _tests(run, build, wheels, wheel, audited, recorder.job.serves, log):
                    tested.append(test)
                    if wheel in further_facts:
                        further_facts[wheel].append(test)
                    else:
                        recorder.add(test)
                decided = [after_the_tests(finding, tested) for finding in audited.for_the_tests]
                recorder.add(*decided)
                require_no_errors(decided, log)
    except (FailedError, TimeLimitError):
        for wheel in wheels:
            log.tell(f"not delivered, and kept as {set_aside(run, wheel.path)}")
        raise
    with recorder.step("deliver"):
        out = run.folder_for(recorder.record)
        recorder.add(*gather_copyleft_sources(run, build, wheels[0].bundled, out, log))
        for wheel, facts in further_facts.items():
            facts += gather_copyleft_sources(run, build, wheel.bundled, out, log)

    build.spec.engine.raise_if_stopped()
    recorder.add(output_of(wheels[0].path))
    record = recorder.ended("built")
    records = {wheels[0].path: record}
    for wheel, facts in further_facts.items():
        records[wheel.path] = reduce(
            with_fact, [*facts, output_of(wheel.path)], further_record(record, wheel)
        )
    with _DELIVERING:
        delivered = [deliver_result(run, *each) for each in records.items()]
    for path in records:
        (rejected_folder(run) / path.name).unlink(missing_ok=True)
    recorder.close(record, delivered)


def _audit(
    run: Run, build: PreparedBuild, recorder: Recorder, wheels: Sequence[FinishedWheel]
) -> dict[FinishedWheel, Audited]:
    log, audits = recorder.log, {}
    compared = compare_with_upstream(run, build.recipe, recorder.job.python, wheels[0].path, log)
    recorder.add(compared.fact, *compared.differences)
    for wheel in wheels:
        its_comparison = compared if wheel == wheels[0] else None
        audits[wheel] = audit(wheel, build.recipe, its_comparison, is_trial=bool(run.options.trial))
        recorder.add(*audits[wheel].findings)
        require_no_errors(audits[wheel].findings, log)
        require_stable_abi(wheel.path, log)
    return audits


def _tests(
    run: Run,
    build: PreparedBuild,
    wheels: Sequence[FinishedWheel],
    wheel: FinishedWheel,
    audited: Audited,
    pythons: Sequence[str],
    log: Log,
) -> Iterator[Tested]:
    """The recipe's tests are for the package's own wheel. Any of the build's wheels may need the others."""
    others = (other.path for other in wheels if other != wheel)
    run = replace(run, options=replace(run.options, local_wheels=(*others, *run.options.local_wheels)))
    level = run.test_level
    if audited.for_the_tests and level == "smoke":
        log.tell("all tests run, since only they can show that the wheel needs no more than rv64gc")
        level = "suite"
    for python in pythons:
        plan = build.driver.test_plan(python) if wheel == wheels[0] else TestPlan()
        test = WheelUnderTest(run, build.plan, build.test_spec, wheel.path, python, plan, build.tree, log)
        yield from run_tests(test, level, goes_beyond_baseline=audited.goes_beyond_baseline)
