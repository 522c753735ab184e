"""The test step: a finished wheel in a fresh environment and a container or virtual machine, on rv64gc."""

import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from builder.containers.engine.container import CommandError, Container, TestScriptError
from builder.containers.engine.emulation import BASELINE_CPU, is_native
from builder.containers.job_folder import JOB, JobFolder, copy_tree
from builder.containers.spec import ContainerSpec, bash
from builder.containers.vm.machine import USER_HOME, VirtualMachine
from builder.containers.vm.pool import MachinePool
from builder.errors import FailedError
from builder.pipeline.drivers import TestPlan
from builder.pipeline.environment.installed_wheel import InstalledWheel, read_installed
from builder.pipeline.environment.requirements import WheelFinder
from builder.pipeline.environment.variables import SRC_DIR, VENV, expand, script_variables
from builder.pipeline.environment.venv import compile_bytecode, create_venv, put_installed_first
from builder.pipeline.events import Log
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.steps import SourceTree
from builder.pipeline.steps.loading import LoadingTests, Verdicts
from builder.record import Tested
from builder.sources.index.resolve import ResolvedWheel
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
    resolved = WheelFinder(run, build, spec, log).wheels_for(
        [itself, *plan.requires], python, under_test=wheel
    )
    others = [other for other in resolved if other.pin.filename != wheel.name]
    log.line(
        f"testing on {python} with: " + (", ".join(other.pin.filename for other in others) or "nothing else")
    )
    in_vm = run.workspace.test_machine_for(recipe, run.options.test_machine) == "vm"
    has_script = bool(plan.script.strip())
    if in_vm and not recipe.limits.jobs:
        spec = replace(spec, cores=1)  # emulated cores spin while they wait for each other
    cpu = None if is_native() and not in_vm else BASELINE_CPU
    env = script_variables(spec.facts.env, VENV, recipe.version, tree.commit or "", spec.cores)
    env |= {"HOME": USER_HOME} if in_vm else {"QEMU_CPU": cpu} if cpu else {}
    env = expand(plan.env, env | ({} if plan.network else {"PIP_NO_INDEX": "1"}) | {"PWD": TEST_DIR})
    with spec.engine.folder() as root, ExitStack() as running:
        folder = JobFolder.create(root)
        installed = _install(spec, folder, wheel, python, others, plan)
        _copy_sources(plan, tree.root, tree.subdir, folder)
        machine: Container | VirtualMachine
        kernel: str | None
        if in_vm:
            pool = spec.engine.kept(MachinePool)
            machine = running.enter_context(pool.borrowed(spec, build.label, network=plan.network))
            folder, kernel = running.enter_context(machine.entered(folder)), machine.kernel
            log.line(f"in a virtual machine with Linux {kernel} on a {cpu} CPU")
        else:
            machine = running.enter_context(spec.container(folder.mounts, network=plan.network))
            kernel = platform.release() if is_native() else None
        execute = partial(_execute, spec, machine, folder, env, log)
        notes = LoadingTests(recipe, installed, folder, execute).run(plan.imports, has_script=has_script)
        if has_script:
            execute("test", bash(plan.script), raising=TestScriptError)
    for note in notes:
        log.tell(f"note: {note}")
    return Tested(
        python=python,
        cpu=cpu if in_vm else env.get("QEMU_CPU"),
        requirements=tuple(other.pin for other in others),
        machine="vm" if in_vm else "container",
        kernel=kernel,
        notes=tuple(notes),
    )


def _install(
    spec: ContainerSpec,
    folder: JobFolder,
    wheel: Path,
    python: str,
    others: Sequence[ResolvedWheel],
    plan: TestPlan,
) -> InstalledWheel:
    venv = folder.shared / "venv"
    install_wheel(wheel, venv, python, VENV)
    installed = read_installed(venv, python)
    compile_bytecode(spec, venv, python, VENV, _WORTH_A_CONTAINER)
    create_venv(spec, venv, python, VENV, others)
    if plan.sources or plan.needs_source_tree:
        put_installed_first(venv, python, installed.outermost, (TEST_DIR, SRC_DIR))
    (folder.inbox / "wheels").mkdir()
    for path in (wheel, *(other.path for other in others)) if plan.script else ():
        shutil.copyfile(path, folder.inbox / "wheels" / path.name)
    return installed


def _execute(
    spec: ContainerSpec,
    machine: Container | VirtualMachine,
    folder: JobFolder,
    env: Mapping[str, str],
    log: Log,
    what: str,
    command: Sequence[str],
    raising: type[CommandError] = CommandError,
) -> str:
    """Returns the verdicts in the output."""
    verdicts = Verdicts()

    def sink(chunk: bytes) -> None:
        log.write(chunk)
        verdicts.take(chunk)

    if isinstance(machine, Container):
        spec.run(machine, what, command, sink, env, TEST_DIR, raising)
    elif code := machine.run(command, sink, env, TEST_DIR):
        for crash in machine.crashes:
            log.line(f"rvwheels: crash: {crash}")
        if machine.ran_out_of_memory:
            log.line("rvwheels: error: out of memory")
        if spec.shell_on_failure:
            log.tell("the shell is in a container, with the files as they were before the tests")
            with spec.container(folder.mounts, network=machine.shape.network) as container:
                spec.shell_on_failure(container, dict(env), TEST_DIR)
        raise raising("; ".join([f"{what} exited with code {code}", *machine.crashes[:1]]), code)
    return verdicts.text


def _copy_sources(plan: TestPlan, tree: Path | None, subdir: str, folder: JobFolder) -> None:
    target = folder.shared / "test"
    target.mkdir()
    if tree is None:
        return
    if plan.needs_source_tree:
        copy_tree(tree, folder.shared / "src")
    for pattern in plan.sources:
        base, paths = _matches([tree / subdir, tree / plan.workdir, tree], pattern)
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


def _matches(bases: Sequence[Path], pattern: str) -> tuple[Path, list[Path]]:
    for base in bases:
        if (base / pattern).exists():
            return base, [base / pattern]
        if any(mark in pattern for mark in "*?[") and (paths := sorted(base.glob(pattern))):
            return base, paths
    raise FailedError(f'test.sources: the source has no "{pattern}"', "correct the path")
