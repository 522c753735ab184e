"""A build's jobs: each from the shared source tree to a delivered wheel."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from builder.containers.engine.container import CancelledError
from builder.errors import FailedError
from builder.pipeline.environment import BuildEnvironment
from builder.pipeline.kept import KeptWheels, keep_wheels, rejected_folder, set_aside, take_kept_wheels
from builder.pipeline.recorder import Recorder, as_expected
from builder.pipeline.run import Run
from builder.pipeline.steps import PreparedBuild
from builder.pipeline.steps.audit import audit, require_passed_audit
from builder.pipeline.steps.build import built_wheel
from builder.pipeline.steps.deliver import deliver_result, gather_copyleft_sources, output_of
from builder.pipeline.steps.repair import collect_licenses, finish, repair, repair_tools
from builder.pipeline.steps.requirements import install_requirements
from builder.pipeline.steps.test import run_tests
from builder.pythons import serves


def run_jobs(run: Run, build: PreparedBuild, recorders: Sequence[Recorder], side_by_side: int) -> None:
    _run_each(run, build, recorders, side_by_side, lambda recorder: _run_job(run, build, recorder))


def judge_kept_wheels(
    run: Run, build: PreparedBuild, recorders: Sequence[Recorder], side_by_side: int
) -> None:
    """End the jobs whose wheel an earlier run compiled. They need neither Rust nor `before-all`."""
    with build.spec.engine.folder() as root:
        found: dict[Recorder, KeptWheels] = {}
        for recorder in recorders:
            serving = (kept.wheels[0].name for kept in found.values())
            if name := next((name for name in serving if _serves_all(name, recorder.job.serves)), None):
                recorder.skip(f"{name} serves it")
            elif kept := take_kept_wheels(run, recorder.record, root / recorder.job.python):
                found[recorder] = kept

        def judge(recorder: Recorder) -> None:
            kept = found[recorder]
            recorder.take_build_from(kept.record)
            recorder.log.tell(f"testing the wheel of run {kept.record.run} again; --force compiles anew")
            _judge(run, build, recorder, kept.wheels[0])

        _run_each(run, build, list(found), side_by_side, judge)


def _serves_all(wheel: str, pythons: Sequence[str]) -> bool:
    return all(serves(wheel, python) for python in pythons)


def _run_each(
    run: Run,
    build: PreparedBuild,
    recorders: Sequence[Recorder],
    side_by_side: int,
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
            if (expected := as_expected(error)) is None:
                raise
            if recorder.is_open:
                recorder.fail(expected)

    with ThreadPoolExecutor(side_by_side) as pool:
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
                built_wheel(build.driver, environment, lambda: environment_in(root / "second", True))
            )
            recorder.add(built.cache_use)

        served = tuple(each for each in build.plan.pythons if serves(built.path.name, each))
        if (oldest := next(each for each in served if each in build.building)) != python:
            recorder.skip(f"the wheel built with {oldest} serves it")
            return
        recorder.answer_for(served)

        with recorder.step("repair"):
            repaired = repair(built, tools)
        with recorder.step("licenses"):
            licenses = collect_licenses(built, tools, repaired)
            recorder.add(*licenses.bundled)
            container_running.close()
            wheel = finish(built, repaired, licenses, recorder.record.inputs, has_crates=bool(build.rust))
        keep_wheels(run, (wheel,), recorder.record)
        _judge(run, build, recorder, wheel)


def _judge(run: Run, build: PreparedBuild, recorder: Recorder, wheel: Path) -> None:
    """The only way to the wheelhouse, for a wheel that was compiled just now or earlier."""
    log = recorder.log
    recorder.answer_for(tuple(each for each in build.plan.pythons if serves(wheel.name, each)))
    try:
        with recorder.step("audit"):
            findings = audit(wheel, build.recipe, is_trial=bool(run.options.trial))
            recorder.add(*findings)
            require_passed_audit(wheel, findings, log)
        with recorder.step("test"):
            for each in recorder.job.serves:
                plan = build.driver.test_plan(each)
                recorder.add(run_tests(run, build.plan, build.test_spec, wheel, each, plan, build.tree, log))
    except FailedError:
        log.tell(f"the wheel did not pass, and is kept as {set_aside(run, wheel)}")
        raise
    with recorder.step("deliver"):
        recorder.add(*gather_copyleft_sources(run, build.spec.image, recorder.record.bundled, log))

    build.spec.engine.raise_if_stopped()
    (rejected_folder(run) / wheel.name).unlink(missing_ok=True)
    recorder.add(output_of(wheel))
    record = recorder.ended("built")
    recorder.close(record, [deliver_result(run, wheel, record)])
