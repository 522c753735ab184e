"""Where tests run: a fresh environment with the wheel, in a container or a virtual machine."""

import hashlib
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from builder.containers.engine.container import CommandError, Container, Sink
from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import INBOX, JOB, JobFolder, copy_tree
from builder.containers.spec import ContainerSpec
from builder.containers.vm.machine import USER_HOME, VirtualMachine
from builder.containers.vm.pool import MachinePool
from builder.errors import FailedError
from builder.pipeline.backtrace import CrashWatch, backtrace_of
from builder.pipeline.drivers import TestPlan
from builder.pipeline.environment.installed_wheel import InstalledWheel, read_installed
from builder.pipeline.environment.project import SourceTree
from builder.pipeline.environment.requirements import WheelFinder
from builder.pipeline.environment.variables import SRC_DIR, VENV, expand, script_variables
from builder.pipeline.environment.venv import compile_bytecode, create_venv, put_installed_first
from builder.pipeline.events import Log
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.record import BASELINE_CPU
from builder.sources.index.resolve import ResolvedWheel
from builder.wheel.install import install_wheel

TEST_DIR = f"{JOB}/test"

_WORTH_A_CONTAINER = 60
"""With fewer modules than this, QEMU compiles those that are imported faster than a container starts."""


@dataclass(frozen=True)
class WheelUnderTest:
    run: Run
    build: PlannedBuild
    spec: ContainerSpec
    wheel: Path
    python: str
    plan: TestPlan
    tree: SourceTree
    log: Log

    @property
    def is_in_vm(self) -> bool:
        return self.run.workspace.test_machine_for(self.build.recipe, self.run.options.test_machine) == "vm"

    @property
    def finder(self) -> WheelFinder:
        return WheelFinder(self.run, self.build, self.spec, self.log)

    def requirements(
        self, required: Sequence[str], extras: Sequence[str] = (), optional: Sequence[str] = ()
    ) -> list[ResolvedWheel]:
        """The wheels to install beside this one."""
        name = self.wheel.name.partition("-")[0]
        itself = f"{name}[{','.join(extras)}]" if extras else name
        resolved = self.finder.wheels_for([itself, *required], self.python, self.wheel, optional)
        others = [other for other in resolved if other.pin.filename != self.wheel.name]
        listed = ", ".join(other.pin.filename for other in others) or "nothing else"
        self.log.line(f"testing on {self.python} with: {listed}")
        return others


@dataclass(frozen=True)
class TestBed:
    spec: ContainerSpec
    machine: Container | VirtualMachine
    folder: JobFolder
    env: Mapping[str, str]
    log: Log
    cwd: str = TEST_DIR
    explains_crashes: bool = False

    @property
    def kernel(self) -> str | None:
        """The riscv64 kernel's release, if there is one."""
        if isinstance(self.machine, VirtualMachine):
            return self.machine.kernel
        return platform.release() if is_native() else None

    def hand_over(self, content: bytes) -> str:
        """Its path in the bed. It is named by its content, since a virtual machine reads no file twice."""
        name = hashlib.sha256(content).hexdigest()[:16]
        (self.folder.inbox / name).write_bytes(content)
        return f"{INBOX}/{name}"

    def execute(
        self,
        what: str,
        command: Sequence[str],
        sink: Sink | None = None,
        raising: type[CommandError] = CommandError,
    ) -> None:
        """The output goes to the log, unless a `sink` takes it."""
        watch = CrashWatch(sink or self.log.write)
        try:
            self._execute(what, command, watch.take, raising)
        except CommandError as error:
            if self.explains_crashes and watch.has_crashed(error.code) and (trace := self.backtrace(command)):
                raise raising(f"{error.message}\n{trace}", error.code) from error
            raise

    def backtrace(self, command: Sequence[str]) -> str:
        return backtrace_of(lambda words, sink: self.machine.run(words, sink, self.env, self.cwd), command)

    def _execute(self, what: str, command: Sequence[str], sink: Sink, raising: type[CommandError]) -> None:
        spec, machine, log = self.spec, self.machine, self.log
        if isinstance(machine, Container):
            spec.run(machine, what, command, sink, self.env, self.cwd, raising)
        elif code := machine.run(command, sink, self.env, self.cwd):
            for crash in machine.crashes:
                log.line(f"rvwheels: crash: {crash}")
            if machine.ran_out_of_memory:
                log.line("rvwheels: error: out of memory")
            if spec.shell_on_failure:
                log.tell("the shell is in a container, with the files as they were before the tests")
                with spec.container(self.folder.mounts, network=machine.shape.network) as container:
                    spec.shell_on_failure(container, dict(self.env), self.cwd)
            raise raising("; ".join([f"{what} exited with code {code}", *machine.crashes[:1]]), code)


def variables_of(test: WheelUnderTest, image_env: Mapping[str, str], **more: str) -> dict[str, str]:
    env = script_variables(
        image_env, VENV, test.build.recipe.version, test.tree.commit or "", test.spec.cores
    )
    if not test.plan.network:
        env["PIP_NO_INDEX"] = "1"
    # The CPU is never the recipe's to replace. The one that it names gets a run of its own.
    own = {name: value for name, value in test.plan.env.items() if name != "QEMU_CPU"}
    return expand(own, env | more | {"PWD": TEST_DIR})


@contextmanager
def riscv64_bed(test: WheelUnderTest, folder: JobFolder, cpu: str | None) -> Iterator[TestBed]:
    """The virtual machine has only the baseline's CPU, so any other gets a container."""
    spec, network = test.spec, test.plan.network
    if not (test.is_in_vm and cpu == BASELINE_CPU):
        env = variables_of(test, spec.facts.env_for_containers, **({"QEMU_CPU": cpu} if cpu else {}))
        with spec.container(folder.mounts, network=network) as container:
            yield TestBed(spec, container, folder, env, test.log, explains_crashes=True)
        return
    if not test.build.recipe.limits.jobs:
        spec = replace(spec, cores=1)  # emulated cores spin while they wait for each other
    env = variables_of(replace(test, spec=spec), spec.facts.env, HOME=USER_HOME)
    with ExitStack() as stack:
        machine = stack.enter_context(
            spec.engine.kept(MachinePool).borrowed(spec, test.build.label, network=network)
        )
        entered = stack.enter_context(machine.entered(folder))
        test.log.line(f"in a virtual machine with Linux {machine.kernel} on a {cpu} CPU")
        yield TestBed(spec, machine, entered, env, test.log, explains_crashes=True)


def install(test: WheelUnderTest, folder: JobFolder, others: Sequence[ResolvedWheel]) -> InstalledWheel:
    venv, python = folder.shared / "venv", test.python
    install_wheel(test.wheel, venv, python, VENV)
    installed = read_installed(venv, python)
    compile_bytecode(test.spec, venv, python, VENV, _WORTH_A_CONTAINER)
    create_venv(test.spec, venv, python, VENV, others)
    (folder.inbox / "wheels").mkdir()
    if test.plan.script:
        for path in (test.wheel, *(other.path for other in others)):
            shutil.copyfile(path, folder.inbox / "wheels" / path.name)
    return installed


def copy_sources(test: WheelUnderTest, folder: JobFolder, python: str, modules: Sequence[str]) -> None:
    """`modules` are the installed ones, which their copies in the source must not hide."""
    plan, tree, target = test.plan, test.tree.root, folder.shared / "test"
    target.mkdir()
    if plan.sources or plan.needs_source_tree:
        put_installed_first(folder.shared / "venv", python, modules, (TEST_DIR, SRC_DIR))
    if tree is None:
        return
    if plan.needs_source_tree:
        copy_tree(tree, folder.shared / "src")
    for pattern in plan.sources:
        base, paths = _matches([tree / test.tree.subdir, tree / plan.workdir, tree], pattern)
        for path in paths:
            copy = target / path.relative_to(base)
            # A link on the way would make the host read, or write, outside these folders.
            stays_inside = path.resolve().is_relative_to(tree.resolve())
            if not stays_inside or not copy.resolve().is_relative_to(target.resolve()):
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
