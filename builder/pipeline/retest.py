"""`rvwheels test`: the tests of a build, on a wheel that is finished already."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from builder.containers.images.layers import with_packages, with_pythons
from builder.containers.job_folder import JobFolder
from builder.containers.twin.toolchain import get_toolchain
from builder.errors import InputError
from builder.pipeline.build import as_expected
from builder.pipeline.drivers import driver_for
from builder.pipeline.journal import Journal
from builder.pipeline.plan import Job, PlannedBuild, plan_build
from builder.pipeline.project import read_project
from builder.pipeline.requirements import Supplier
from builder.pipeline.run import Run
from builder.pipeline.site import Site
from builder.pipeline.smoke import smoke_test
from builder.pipeline.smoke_plan import plan_from_recipe
from builder.pipeline.time_limit import time_limit
from builder.pythons import serves
from builder.recipe.model import PinnedRecipe
from builder.record import Inputs, Origin
from builder.release.wheelhouse import passed_record
from builder.sources.tree import apply_patches, fetch_sources, unpack_sources
from builder.wheel.audit import recipe_for
from builder.wheel.reader import check_zip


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
    recorded = PinnedRecipe.model_validate(record.inputs.recipe) if record and record.inputs.recipe else None
    recipe = (
        recipe_for(wheel, run.workspace.recipes) or recorded or PinnedRecipe(name=name, version=str(version))
    )
    image = run.options.image or (record.image.name if record and record.image else None)
    options = replace(run.options, image=image)
    usual = run.workspace.pythons_for(recipe, run.workspace.image_for(recipe, image), options.pythons)
    named = (
        [] if options.pythons else [tag.abi if tag.abi.startswith("cp") else tag.interpreter for tag in tags]
    )
    pythons = _served(wheel, usual) or _served(
        wheel, [python for python in named if python.startswith("cp3")]
    )
    if not pythons:
        raise InputError(f"{wheel}: serves none of {', '.join(usual)}", "choose another --python")
    return plan_build(run.workspace, recipe, replace(options, pythons=pythons))


def _served(wheel: Path, pythons: Sequence[str]) -> tuple[str, ...]:
    return tuple(python for python in pythons if serves(wheel.name, python))


def retest(run: Run, build: PlannedBuild, wheel: Path) -> None:
    for python in build.pythons:
        journal = Journal(run, build, Job(python, (python,)))
        try:
            _test(journal, build, wheel)
        except Exception as error:
            if (expected := as_expected(error)) is None:
                raise
            journal.fail(expected)
        else:
            journal.close(journal.ended("built"), [wheel])


def _test(journal: Journal, build: PlannedBuild, wheel: Path) -> None:
    run, recipe, python = journal.run, build.recipe, journal.job.python
    with journal.step("image"):
        base = run.machine.image(build.image, build.reference)
        session = run.machine.session()
        image = with_packages(
            session, with_pythons(session, base, [python]), recipe.test.system_packages, journal.write
        )
        toolchain = get_toolchain(session, base, run.accel)
    journal.note(inputs=Inputs(source=Origin(kind="git", commit=recipe.commit) if recipe.commit else None))
    plan, tree, subdir = plan_from_recipe(recipe.test), None, "."
    with time_limit(session, recipe.limits.timeout) as limited, session.folder() as root:
        if plan.sources or recipe.build.driver == "cibuildwheel":
            with journal.step("fetch"):
                folder, sources = JobFolder.create(root), fetch_sources(recipe, run.workspace)
                tree, subdir = folder.shared / "src", sources.subdir
                unpack_sources(sources, tree, folder.shared / "resources")
                apply_patches(sources, tree, journal.line)
                plan = driver_for(recipe, read_project(folder, subdir)).smoke_plan(python)
        with journal.step("test"):
            supplier = Supplier(build, Site(limited, image, toolchain, run.cores), journal)
            journal.note(tested=(smoke_test(supplier, wheel, python, plan, tree, subdir),))
