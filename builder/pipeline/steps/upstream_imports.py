"""Upstream's wheel judges a module that refuses this machine, or that turns the GIL on."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import JobFolder
from builder.errors import FailedError, InputError
from builder.pipeline.environment.installed_wheel import InstalledWheel
from builder.pipeline.environment.project import project_in
from builder.pipeline.steps.compare import upstream_release
from builder.pipeline.steps.loading import LoadingTests, Verdicts
from builder.pipeline.steps.prepare import lay_out
from builder.pipeline.suite.upstream import Upstream
from builder.pipeline.testbed import TestBed, WheelUnderTest
from builder.recipe.model import reason_matching
from builder.sources.index.resolve import ResolvedWheel
from builder.sources.tree import fetch_sources

# Matches "This module can only be run on a Raspberry Pi!", and not "cannot load libdemo.so".
_ABOUT_THE_MACHINE = re.compile(
    r"(?i)\bonly\b|not supported|unsupported|hardware|device|board|platform|detect|\bgpu\b|/(dev|proc|sys)/"
)


@dataclass(frozen=True)
class UpstreamImports:
    test: WheelUnderTest
    installed: InstalledWheel
    others: Sequence[ResolvedWheel]

    def refusals(self, ours: dict[str, str]) -> dict[str, str]:
        """How upstream's wheel refuses the modules that ours does.

        A wheel that is built here for the host may share any fault, so only words about the machine count.
        """
        if not all(map(_ABOUT_THE_MACHINE.search, ours.values())):
            return {}
        return self._imported(list(ours)).refusals

    def note_on_the_gil(self, module: str) -> str:
        test, recipe = self.test, self.test.build.recipe
        said = f"importing {module} turns the GIL on"
        if reason := reason_matching(recipe.test.may_fail, module):
            return f"{said}: {reason}"
        if test.run.options.trial or upstream_release(test.run.workspace, recipe).unsupported([test.python]):
            return f"{said}, and upstream has no wheel for {test.python} to compare with"
        theirs = self._imported([module])
        if theirs.imports.get(module) != "ok":
            if is_native():
                return f"{said}, and upstream's wheel cannot run on riscv64 to compare"
            raise FailedError(
                f"{said}, and upstream's wheel could not be imported to compare",
                "if upstream's does so too, name the module under test.may-fail",
            )
        if theirs.turned_gil_on:
            return f"{said}, as in upstream's wheel"
        raise FailedError(
            f"{said}, which upstream's wheel does not",
            "build it as upstream does for free-threaded Pythons; or name the module under test.may-fail",
        )

    def _imported(self, modules: Sequence[str]) -> Verdicts:
        """Empty if upstream's wheel cannot be run."""
        if is_native():
            return Verdicts()
        with ExitStack() as stack:
            try:
                bed = self._bed(modules, stack)
            except (FailedError, InputError) as error:
                self.test.log.line(f"nothing can judge the import: {error.message}")
                return Verdicts()
            return LoadingTests(self.test.build.recipe, self.installed, bed, self).try_imports(modules)

    def _bed(self, modules: Sequence[str], stack: ExitStack) -> TestBed:
        test, engine = self.test, self.test.spec.engine

        def new_folder() -> JobFolder:
            return JobFolder.create(stack.enter_context(engine.folder()))

        if test.tree.root is None:  # for `rvwheels test`
            sources = fetch_sources(test.build.recipe, test.run.workspace)
            test = replace(test, tree=lay_out(sources, new_folder(), test.log))
        assert test.tree.root
        upstream = Upstream(test, project_in(test.tree.root, test.tree.subdir), self.others)
        scratch = stack.enter_context(engine.folder())
        wheels, folder = upstream.wheels(scratch), new_folder()
        test.log.tell(f"importing {', '.join(modules)} from {wheels[0].name}, to compare")
        upstream.install(wheels, folder)
        (folder.shared / "test").mkdir()
        return stack.enter_context(upstream.bed(wheels[0], folder, scratch))
