"""`rvwheels test`: the tests of a build, on a wheel that is finished already."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from builder.containers.images.layers import with_packages
from builder.containers.job_folder import JobFolder
from builder.containers.spec import ContainerSpec
from builder.errors import InputError
from builder.pipeline.application import ApplicationVersions
from builder.pipeline.drivers import driver_for, plan_from_recipe
from builder.pipeline.environment.project import SourceTree, read_project
from builder.pipeline.events import JobResult, Message
from builder.pipeline.plan import Job, PlannedBuild, divide, plan_build
from builder.pipeline.recalled import recalled_recipe, with_variables, withheld_variables
from builder.pipeline.recorder import Recorder, as_expected
from builder.pipeline.run import Run
from builder.pipeline.steps.own_command import OwnCommand
from builder.pipeline.steps.prepare import lay_out, plain_spec
from builder.pipeline.steps.test import run_tests
from builder.pipeline.testbed import WheelUnderTest
from builder.pipeline.withdrawal import withdrawn_folder
from builder.pythons import serves
from builder.recipe.model import PinnedRecipe
from builder.record import Inputs, Origin, Record
from builder.release.recorded_recipe import WITHHELD, passes_variables
from builder.release.wheelhouse import passed_record
from builder.sources.tree import fetch_sources
from builder.wheel.audit import recipe_for
from builder.wheel.reader import check_zip
from builder.wheel.run_time_choice import is_in_own_code


def find_wheel(run: Run, given: Path) -> Path:
    """After a failed test has withdrawn a wheel, the same command tests it again."""
    withdrawn = withdrawn_folder(run) / given.name
    if given.exists() or not withdrawn.is_file():
        return given
    run.report(Message(f"{given.name} was withdrawn; testing it in {withdrawn.parent}"))
    return withdrawn


def plan_test(run: Run, wheel: Path) -> PlannedBuild:
    """The tests come from the workspace's recipe, else from the wheel's record, else they are the default."""
    if not wheel.is_file():
        raise InputError(f"{wheel}: no such file")
    try:
        name, version, _, tags = parse_wheel_filename(wheel.name)
    except InvalidWheelFilename as error:
        raise InputError(f"{wheel}: {error}") from error
    if not any(
        tag.platform == "any" or (tag.platform.endswith("_riscv64") and "musl" not in tag.platform)
        for tag in tags
    ):
        raise InputError(f"{wheel}: not a wheel for riscv64 with glibc")
    check_zip(wheel)
    record = passed_record(wheel)
    recipe = recipe_for(wheel, run.workspace.recipes)
    if recipe is None and record and record.inputs.recipe:
        recipe = _recorded_tests(run, wheel, record)
    recipe = recipe or PinnedRecipe(name=name, version=str(version))
    image = run.options.image or (record.image.name if record and record.image else None)
    options = replace(run.options, image=image)
    usual = run.workspace.pythons_for(recipe, run.workspace.image_for(recipe, image), options.pythons)
    pythons = _served(wheel, usual)
    if not pythons and not options.pythons:
        # A wheel for another Python than the usual ones is tested on the one that its name says.
        named = [tag.abi if tag.abi.startswith("cp") else tag.interpreter for tag in tags]
        pythons = _served(wheel, [python for python in named if python.startswith("cp3")])
    if not pythons:
        raise InputError(f"{wheel}: serves none of {', '.join(usual)}", "choose another --python")
    build = plan_build(run.workspace, recipe, replace(options, pythons=pythons))
    return replace(build, application=ApplicationVersions.of(record)) if record else build


def _recorded_tests(run: Run, wheel: Path, record: Record) -> PinnedRecipe:
    recipe = recalled_recipe(run.workspace, record)
    if recipe.canonical_name != record.name:  # of `build.also`: the tests are another package's
        return PinnedRecipe(name=record.name, version=record.version, repair=recipe.repair)
    if WITHHELD in recipe.test.model_dump_json():
        raise InputError(
            f"{wheel}: its record withholds part of its tests, as that may be a token",
            "test it in the workspace that has its recipe",
        )
    lacking = withheld_variables(recipe)
    for name in lacking:
        if name.startswith(("CIBW_TEST_", "CIBW_BEFORE_TEST")) and not passes_variables(name):
            raise InputError(f"{wheel}: its record withholds part of {name}", "set it as for the build")
    if lacking:
        run.report(Message(f"{wheel.name}: testing without {', '.join(lacking)}, which its record withholds"))
    return with_variables(recipe, dict.fromkeys(lacking, ""))


def _served(wheel: Path, pythons: Sequence[str]) -> tuple[str, ...]:
    return tuple(python for python in pythons if serves(wheel.name, python))


def retest(run: Run, build: PlannedBuild, wheel: Path, command: OwnCommand | None = None) -> list[JobResult]:
    # A test adds nothing to the wheelhouse, whatever it needs to have built.
    run = replace(run, options=replace(run.options, release=frozenset()))
    results = []
    for python in build.pythons:
        recorder = Recorder(run, build, Job(python, (python,)))
        try:
            _test(run, build, wheel, recorder, command)
        except Exception as error:
            if (expected := as_expected(error)) is None:
                raise
            results.append(recorder.fail(expected))
        else:
            results.append(recorder.close(recorder.ended("built"), [wheel]))
    return results


def _test(run: Run, build: PlannedBuild, wheel: Path, recorder: Recorder, command: OwnCommand | None) -> None:
    recipe, python, log = build.recipe, recorder.job.python, recorder.log
    with recorder.step("image"):
        # A virtual machine serves one image, so with all Pythons in that it boots once.
        in_vm = run.workspace.test_machine_for(recipe, run.options.test_machine) == "vm"
        spec = plain_spec(run, build.image, build.reference, build.pythons if in_vm else [python])
        engine, image = spec.engine, spec.image.without_repos(recipe.system_packages.disable_repos)
        image = with_packages(engine, image, recipe.test.system_packages, log.write)
    recorder.add(Inputs(source=Origin(kind="git", commit=recipe.commit) if recipe.commit else None))
    plan, tree = plan_from_recipe(recipe.test), SourceTree(None, commit=recipe.commit)
    with engine.time_limit(recipe.limits.timeout) as limited, engine.folder() as root:
        is_the_projects = plan.runs_suite or recipe.build.driver in ("cibuildwheel", "drop-in")
        if (command or run.test_level == "suite") and (plan.sources or is_the_projects):
            with recorder.step("fetch"):
                folder = JobFolder.create(root)
                tree = lay_out(fetch_sources(recipe, run.workspace), folder, log)
                plan = driver_for(recipe, read_project(folder, tree.subdir)).test_plan(python)
        with recorder.step("test"):
            budget = divide(run.cores, recipe.limits, 1)
            spec = ContainerSpec(limited, image, spec.toolchain, budget.cores_each, budget.memory_each)
            test = WheelUnderTest(run, build, spec, wheel, python, plan, tree, log)
            if command:
                recorder.add(command.run(test))
                return
            for tested in run_tests(test, run.test_level, goes_beyond_baseline=_goes_beyond_baseline(wheel)):
                recorder.add(tested)


def _goes_beyond_baseline(wheel: Path) -> bool:
    record = passed_record(wheel)
    return record is not None and any(is_in_own_code(finding, record.bundled) for finding in record.findings)
