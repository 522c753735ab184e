"""`test WHEEL -- COMMAND`: the user's command in place of the tests, in their environment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cibuildwheel.util.helpers import format_safe

from builder.containers.engine.container import Sink, TestScriptError
from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import JobFolder
from builder.containers.spec import bash
from builder.containers.twin.debugger import SHELL_COMMANDS
from builder.pipeline.environment.variables import SRC_DIR
from builder.pipeline.suite.trial import ReadySuite
from builder.pipeline.testbed import WheelUnderTest, copy_sources, install, riscv64_bed
from builder.record import BASELINE_CPU, Tested


@dataclass(frozen=True)
class OwnCommand:
    words: Sequence[str]
    show: Sink

    def run(self, test: WheelUnderTest) -> Tested:
        """It starts among the tests' `sources`, or else in the project's folder if the tests have that."""
        cpu = None if is_native() and not test.is_in_vm else BASELINE_CPU
        with test.spec.engine.folder() as root:
            folder = JobFolder.create(root)
            test = _installed(test, folder)
            if self.words[0] == "debug":
                test = replace(test, spec=replace(test.spec, has_debugger=True))
            package = f"{SRC_DIR}/{test.tree.subdir}".removesuffix("/.")
            project = f"{SRC_DIR}/{test.plan.workdir}".removesuffix("/.")
            words = [format_safe(word, project=project, package=package) for word in self.words]

            def sink(chunk: bytes) -> None:
                test.log.write(chunk)
                self.show(chunk)

            with riscv64_bed(test, folder, cpu) as plain:
                cwd = package if test.tree.root and not test.plan.sources else plain.cwd
                command = [*bash(f'{test.plan.prelude}\nPATH=$PATH:{SHELL_COMMANDS} exec "$@"'), *words]
                bed = replace(plain, cwd=cwd, explains_crashes=not test.spec.has_debugger)
                bed.execute("the command", command, sink, TestScriptError)
        return Tested(
            python=test.python, cpu=cpu, machine="vm" if test.is_in_vm else "container", kernel=bed.kernel
        )


def _installed(test: WheelUnderTest, folder: JobFolder) -> WheelUnderTest:
    """The test, with the plan whose environment `folder` now holds."""
    if test.plan.runs_suite and test.tree.root and (ready := ReadySuite.of(test)):
        ready.install(folder)
        return ready.test
    test = replace(test, plan=replace(test.plan, needs_source_tree=test.tree.root is not None))
    installed = install(test, folder, test.requirements(test.plan.requires, test.plan.extras))
    copy_sources(test, folder, test.python, installed.outermost)
    return test
