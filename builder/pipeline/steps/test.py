"""The test step: a finished wheel in a fresh container and environment, on the plainest riscv64 CPU."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from builder.containers.engine.container import TestScriptError
from builder.containers.engine.emulation import BASELINE_CPU, is_native
from builder.containers.job_folder import JOB, JobFolder, copy_tree
from builder.containers.spec import ContainerSpec, bash
from builder.errors import FailedError
from builder.pipeline.drivers import TestPlan
from builder.pipeline.environment.installed import read_installed
from builder.pipeline.environment.requirements import WheelFinder
from builder.pipeline.environment.variables import SRC_DIR, VENV, expand, script_variables
from builder.pipeline.environment.venv import compile_bytecode, create_venv, put_installed_first
from builder.pipeline.events import Log
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.steps import SourceTree
from builder.pipeline.steps.loading import LoadingTests
from builder.record import Tested
from builder.wheel.install import install_wheel

TEST_DIR = f"{JOB}/test"

_WORTH_A_CONTAINER = 60
"""With fewer modules than this, QEMU compiles those that are imported faster than a container starts."""


def run_tests(
    run: Run,
    build: PlannedBuild,
    spec: ContainerSpec,
    wheel: Path,
    python: str,
    plan: TestPlan,
    tree: SourceTree,
    log: Log,
) -> Tested:
    recipe = build.recipe
    name = wheel.name.partition("-")[0]
    itself = f"{name}[{','.join(plan.extras)}]" if plan.extras else name
    resolved = WheelFinder(run, build, spec, log).wheels_for([itself, *plan.requires], python, fixed=[wheel])
    others = [other for other in resolved if other.pin.filename != wheel.name]
    log.line(
        f"testing on {python} with: " + (", ".join(other.pin.filename for other in others) or "nothing else")
    )
    env = script_variables(spec.facts.env, VENV, recipe.version, tree.commit or "", spec.cores)
    env |= ({} if is_native() else {"QEMU_CPU": BASELINE_CPU}) | (
        {} if plan.network else {"PIP_NO_INDEX": "1"}
    )
    env = expand(plan.env, env | {"PWD": TEST_DIR})
    with spec.engine.folder() as root:
        folder = JobFolder.create(root)
        venv = folder.shared / "venv"
        install_wheel(wheel, venv, python, VENV)
        installed = read_installed(venv, python)
        compile_bytecode(spec, venv, python, VENV, _WORTH_A_CONTAINER)
        create_venv(spec, venv, python, VENV, others)
        (folder.inbox / "wheels").mkdir()
        for path in (wheel, *(other.path for other in others)) if plan.script else ():
            shutil.copyfile(path, folder.inbox / "wheels" / path.name)
        _copy_sources(plan, tree.root, tree.subdir, folder)
        if plan.sources or plan.needs_source_tree:
            put_installed_first(venv, python, installed.outermost, (TEST_DIR, SRC_DIR))
        with spec.container(folder.mounts, network=plan.network) as container:

            def execute(what: str, command: Sequence[str]) -> str:
                output = bytearray()
                spec.run(
                    container,
                    what,
                    command,
                    lambda chunk: (log.write(chunk), output.extend(chunk)),
                    env,
                    TEST_DIR,
                )
                return output.decode(errors="replace")

            has_script = bool(plan.script.strip())
            notes = LoadingTests(recipe, installed, folder, execute).run(plan.imports, has_script=has_script)
            if has_script:
                spec.run(container, "test", bash(plan.script), log.write, env, TEST_DIR, TestScriptError)
    for note in notes:
        log.tell(f"note: {note}")
    requirements = tuple(other.pin for other in others)
    return Tested(python=python, cpu=env.get("QEMU_CPU"), requirements=requirements, notes=tuple(notes))


def _copy_sources(plan: TestPlan, tree: Path | None, subdir: str, folder: JobFolder) -> None:
    target = folder.shared / "test"
    target.mkdir()
    if tree is None:
        return
    if plan.needs_source_tree:
        copy_tree(tree, folder.shared / "src")
    for pattern in plan.sources:
        base, paths = _matches(tree, subdir, pattern)
        for path in paths:
            copy = target / path.relative_to(base)
            # A link on the way would make the host read, or write, outside these folders.
            if not path.resolve().is_relative_to(tree.resolve()) or not copy.resolve().is_relative_to(
                target.resolve()
            ):
                raise FailedError(
                    f'test.sources: "{pattern}" leads out of the source tree', "name the files themselves"
                )
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy_tree(path.resolve(), copy)


def _matches(tree: Path, subdir: str, pattern: str) -> tuple[Path, list[Path]]:
    for base in (tree / subdir, tree):
        if (base / pattern).exists():
            return base, [base / pattern]
        if any(mark in pattern for mark in "*?[") and (paths := sorted(base.glob(pattern))):
            return base, paths
    raise FailedError(f'test.sources: the source has no "{pattern}"', "correct the path")
