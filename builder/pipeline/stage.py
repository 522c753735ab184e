"""What a build does once (image, patches, `before-all`), and running its jobs side by side."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from builder.containers.engine.container import Sink
from builder.containers.images.layers import with_packages, with_pythons
from builder.containers.job_folder import JobFolder, copy_tree
from builder.containers.twin.toolchain import get_toolchain
from builder.pipeline import results
from builder.pipeline.budget import Budget, divide
from builder.pipeline.build import as_expected, reuse_results, unfinished
from builder.pipeline.compiler_cache import compiler_cache, count_hits
from builder.pipeline.drivers import driver_for
from builder.pipeline.events import Message
from builder.pipeline.job import Stage, run_job
from builder.pipeline.journal import Journal, shared_step
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.project import read_project
from builder.pipeline.requirements import Supplier
from builder.pipeline.run import Run
from builder.pipeline.rust import prepare_rust
from builder.pipeline.site import Site
from builder.pipeline.time_limit import time_limit
from builder.pipeline.variables import SHARED_VENV
from builder.pipeline.workbench import Workbench
from builder.record import ImageUsed, Inputs
from builder.sources.tree import Sources, apply_patches, unpack_sources

INTERRUPTED = "interrupted"


def build_in_containers(
    run: Run, build: PlannedBuild, sources: Sources, inputs: Inputs, journals: Sequence[Journal]
) -> None:
    for journal in journals:
        journal.save()
    with shared_step(journals, build.label, "image"):
        site, test_site = _sites(run, build, journals)
    acceleration = site.toolchain.acceleration
    platform = results.Platform(site.image.digest, f"{acceleration.used} {acceleration.twin}")
    results.remember_platform(run, build, platform)
    reuse_results(run, build, journals, inputs, platform)
    if not (journals := unfinished(journals)):
        return
    if acceleration.note:
        run.report(Message(f"{build.label}: the compiler is {acceleration.used}: {acceleration.note}"))
    budget = divide(1 if run.shell_on_failure else run.cores, build.recipe.limits, len(journals))
    with time_limit(site.session, build.recipe.limits.timeout) as session, ExitStack() as stack:
        site, test_site = (
            replace(each, session=session, jobs=budget.cores_each, memory=budget.memory_each)
            for each in (site, test_site)
        )
        folder = JobFolder.create(stack.enter_context(session.folder()))
        with shared_step(journals, build.label, "patch"):
            _lay_out(sources, folder.shared, journals)
            driver = driver_for(build.recipe, read_project(folder, sources.subdir))
        site, rust = prepare_rust(build, site, folder, driver.project, journals, _to_all(journals))
        building = tuple(journal.job.python for journal in journals)
        stage = Stage(build, sources, driver, site, test_site, folder.shared, folder.shared, building, rust)
        if driver.has_before_all(building[0]):
            with shared_step(journals, build.label, "before-all"):
                stage = _before_all(stage, budget, journals, stack)
        _side_by_side(stage, budget, journals)


def _to_all(journals: Sequence[Journal]) -> Sink:
    def write(chunk: bytes) -> None:
        for journal in journals:
            journal.write(chunk)

    return write


def _sites(run: Run, build: PlannedBuild, journals: Sequence[Journal]) -> tuple[Site, Site]:
    """Where to build, and where to test: there, without the recipe's system packages."""
    base = run.machine.image(build.image, build.reference)
    session, recipe = run.machine.session(), build.recipe
    plain = with_pythons(session, base, build.pythons)
    image = with_packages(session, plain, recipe.system_packages, _to_all(journals))
    test_image = with_packages(session, plain, recipe.test.system_packages, _to_all(journals))
    toolchain = get_toolchain(session, image, run.accel)
    for journal in journals:
        used = ImageUsed(name=build.image, reference=base.reference, digest=base.digest)
        journal.note(image=used, acceleration=toolchain.acceleration)
        journal.line(f"image {base.reference} ({base.digest}), compiler: {toolchain.acceleration.used}")
    site = Site(session, image, toolchain, jobs=1, shell_on_failure=run.shell_on_failure)
    return site, replace(site, image=test_image)


def _lay_out(sources: Sources, folder: Path, journals: Sequence[Journal]) -> None:
    def log(text: str) -> None:
        for journal in journals:
            journal.line(text)

    unpack_sources(sources, folder / "src", folder / "resources")
    apply_patches(sources, folder / "src", log)
    for name in ("prefix", "wheels"):
        (folder / name).mkdir()


def _before_all(stage: Stage, budget: Budget, journals: Sequence[Journal], stack: ExitStack) -> Stage:
    """Run it with the whole budget, and keep its container as the image that every job starts from."""
    first, session = journals[0], stage.site.session
    memory = budget.memory_each and budget.memory_each * budget.side_by_side
    site = replace(stage.site, jobs=budget.cores, memory=memory)
    folder = JobFolder.create(stack.enter_context(session.folder()))
    copy_tree(stage.untouched, folder.shared)
    cache = compiler_cache(first.run, site, stage.build.recipe.canonical_name)
    supplier = Supplier(stage.build, site, first)
    bench = Workbench(
        supplier, folder, stage.driver.project, stage.sources, cache, SHARED_VENV, also_log=journals[1:]
    )
    if stage.rust:
        stage.rust.equip(bench)
    bench.install(stage.build.recipe.build.requires)
    snapshot = stack.enter_context(session.temporary_reference())
    with bench.container() as container:
        stage.driver.before_all(bench, container)
        container.commit(snapshot)
    count_hits(folder, first)
    image = replace(site.image, id=session.engine.image_id(snapshot) or snapshot)
    return replace(stage, site=replace(stage.site, image=image), prepared=folder.shared)


def _side_by_side(stage: Stage, budget: Budget, journals: Sequence[Journal]) -> None:
    with ThreadPoolExecutor(budget.side_by_side) as pool:
        try:
            for future in [pool.submit(_run_to_its_end, stage, journal) for journal in journals]:
                future.result()
        except KeyboardInterrupt:
            # The whole run's containers: a requirement that is being built on the way has a scope of its own.
            journals[0].run.machine.session().engine.stop(INTERRUPTED)
            raise


def _run_to_its_end(stage: Stage, journal: Journal) -> None:
    """One failing Python costs no other its wheel."""
    try:
        stage.site.session.engine.scope.raise_if_stopped()
        run_job(stage, journal)
    except Exception as error:
        if (expected := as_expected(error)) is None:
            raise
        if journal.result is None and expected.message != INTERRUPTED:
            journal.fail(expected)
