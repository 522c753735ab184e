"""One job, from the shared source tree to a delivered wheel."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from builder.containers.engine.container import Container
from builder.containers.job_folder import JobFolder, copy_tree
from builder.containers.twin.python import NeedsEmulationError
from builder.disk import sha256_of
from builder.errors import FailedError
from builder.pipeline import results
from builder.pipeline.compiler_cache import compiler_cache, count_hits
from builder.pipeline.copyleft import collect_sources
from builder.pipeline.drivers import Driver
from builder.pipeline.journal import Journal
from builder.pipeline.kinds import check_stable_abi, take_wheel
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.repair import RepairTools, collect_licenses, repair, repair_tools
from builder.pipeline.requirements import Supplier
from builder.pipeline.rust import RustSupply
from builder.pipeline.site import Site
from builder.pipeline.smoke import smoke_test
from builder.pipeline.variables import VENV
from builder.pipeline.workbench import Workbench
from builder.pythons import serves
from builder.record import FileHash
from builder.release.wheelhouse import deliver
from builder.rust.licenses import with_crates
from builder.sources.tree import Sources
from builder.wheel.audit import audit_wheel
from builder.wheel.finish import finish_wheel
from builder.wheel.licenses.collected import CollectedLicenses


@dataclass(frozen=True)
class Stage:
    """What the jobs of one build start from."""

    build: PlannedBuild
    sources: Sources
    driver: Driver
    site: Site
    test_site: Site
    untouched: Path
    """The patched sources, which no container has seen."""
    prepared: Path
    """The job folder as `before-all` left it."""
    building: tuple[str, ...]
    """The Pythons that have a job in this stage."""
    rust: RustSupply | None = None


def run_job(stage: Stage, journal: Journal) -> None:
    with stage.site.session.folder() as root, ExitStack() as until_licensed:
        with journal.step("requirements"):
            tools = repair_tools(stage.site)
            bench = _set_up(stage, journal, root / "first", tools, stage.build.recipe.build.emulate_python)
        with journal.step("build"):
            bench, container = _build(stage, bench, tools, until_licensed)
            raw = take_wheel(bench)
            count_hits(bench.folder, journal)
        if not _claim_pythons(stage, journal, raw):
            return
        with journal.step("repair"):
            repaired, bundled = repair(bench, container, tools, raw)
        with journal.step("licenses"):
            collected = collect_licenses(bench, container, tools, bundled)
            until_licensed.close()
            wheel = _finish(stage, bench, repaired, collected)
        with journal.step("audit"):
            _audit(stage.build, journal, wheel)
        with journal.step("test"):
            _test(stage, journal, wheel)
        with journal.step("deliver"):
            collect_sources(journal, stage.site.image)
        _deliver(stage, journal, wheel)


def _set_up(
    stage: Stage, journal: Journal, root: Path, tools: RepairTools, emulate_python: bool
) -> Workbench:
    folder = JobFolder.create(root)
    copy_tree(stage.prepared, folder.shared)
    # `before-all` may have left anything under these names, a link included, and the host writes there next.
    for name in ("venv", "ccache.stats"):
        if name in folder.names("."):
            (folder.shared / name).rename(folder.private / f"{name}.old")
    cache = compiler_cache(journal.run, stage.site, stage.build.recipe.canonical_name)
    supplier = Supplier(stage.build, stage.site, journal)
    bench = Workbench(
        supplier, folder, stage.driver.project, stage.sources, cache, VENV, tools.mounts, emulate_python
    )
    if stage.rust:
        stage.rust.equip(bench)
    bench.install(stage.driver.requirements(bench.python))
    return bench


def _build(
    stage: Stage, bench: Workbench, tools: RepairTools, stack: ExitStack
) -> tuple[Workbench, Container]:
    try:
        return bench, stack.enter_context(stage.driver.build(bench))
    except NeedsEmulationError as error:
        bench.journal.tell(f"{error.message}, so it starts again; {error.hint}")
    bench = _set_up(stage, bench.journal, bench.folder.root.with_name("second"), tools, emulate_python=True)
    return bench, stack.enter_context(stage.driver.build(bench))


def _finish(stage: Stage, bench: Workbench, repaired: Path, collected: CollectedLicenses) -> Path:
    journal = bench.journal
    journal.note(bundled=collected.bundled)
    if stage.rust:
        collected = with_crates(collected, bench.folder, journal.tell)
    return finish_wheel(
        repaired, bench.folder.private, recipe=bench.recipe, inputs=journal.record.inputs, collected=collected
    )


def _claim_pythons(stage: Stage, journal: Journal, wheel: Path) -> bool:
    """A project may make an abi3 wheel unasked. The oldest job then tests it on all that it serves."""
    served = tuple(python for python in stage.build.pythons if serves(wheel.name, python))
    oldest = next(python for python in served if python in stage.building)
    if oldest != journal.job.python:
        journal.close(journal.ended("skipped", reason=f"the wheel built with {oldest} serves it"))
        return False
    journal.job = Job(oldest, served)
    return True


def _audit(build: PlannedBuild, journal: Journal, wheel: Path) -> None:
    recipe = build.recipe
    version = None if journal.record.trial else recipe.version
    findings = audit_wheel(
        wheel, name=recipe.name, version=version, exclude=recipe.repair.exclude, allow=recipe.audit.allow
    )
    journal.note(findings=findings)
    errors = []
    for finding in findings:
        text = f"{finding.rule}: {finding.file or finding.wheel}: {finding.message}"
        if finding.waived:
            journal.line(f"waived ({finding.waived}): {text}")
        elif finding.severity == "warning":
            journal.tell(f"warning: {text}")
        else:
            errors.append(f"\n  {text}")
    if errors:
        raise FailedError(
            "the audit found errors" + "".join(errors), "audit.allow waives a rule, given a reason"
        )
    check_stable_abi(wheel, journal)


def _test(stage: Stage, journal: Journal, wheel: Path) -> None:
    supplier = Supplier(stage.build, stage.test_site, journal)
    for python in journal.job.serves:
        plan = stage.driver.smoke_plan(python)
        tested = smoke_test(supplier, wheel, python, plan, stage.untouched / "src", stage.sources.subdir)
        journal.note(tested=(*journal.record.tested, tested))


def _deliver(stage: Stage, journal: Journal, wheel: Path) -> None:
    stage.site.session.engine.scope.raise_if_stopped()
    output = FileHash(filename=wheel.name, sha256=sha256_of(wheel), size=wheel.stat().st_size)
    record = journal.ended("built", outputs=(output,))
    if not journal.run.options.pins:
        results.store_result(journal.run.workspace.cache, wheel, record)
    journal.close(record, [deliver(wheel, record, journal.run.out)])
