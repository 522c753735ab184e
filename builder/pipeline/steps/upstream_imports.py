"""A module that refuses to be imported on other hardware than its own is judged by upstream's wheel."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from builder.containers.engine.emulation import is_native
from builder.containers.job_folder import JobFolder
from builder.errors import FailedError, InputError
from builder.pipeline.environment.installed_wheel import InstalledWheel
from builder.pipeline.environment.project import project_in
from builder.pipeline.steps.loading import LoadingTests
from builder.pipeline.steps.prepare import lay_out
from builder.pipeline.suite.upstream import Upstream
from builder.pipeline.testbed import WheelUnderTest
from builder.sources.index.resolve import ResolvedWheel
from builder.sources.tree import fetch_sources

# Matches "This module can only be run on a Raspberry Pi!", and not "cannot load libdemo.so".
_ABOUT_THE_MACHINE = re.compile(
    r"(?i)\bonly\b|not supported|unsupported|hardware|device|board|platform|detect|\bgpu\b|/(dev|proc|sys)/"
)


def refusals_of_upstream(
    test: WheelUnderTest, installed: InstalledWheel, others: Sequence[ResolvedWheel], ours: dict[str, str]
) -> dict[str, str]:
    """How upstream's wheel refuses the modules that ours does.

    A wheel that is built here for the host may share any fault, so only words about the machine count.
    """
    recipe, engine = test.build.recipe, test.spec.engine
    if is_native() or not all(map(_ABOUT_THE_MACHINE.search, ours.values())):
        return {}
    with ExitStack() as stack:

        def new_folder() -> JobFolder:
            return JobFolder.create(stack.enter_context(engine.folder()))

        try:
            if test.tree.root is None:  # for `rvwheels test`
                sources = fetch_sources(recipe, test.run.workspace)
                test = replace(test, tree=lay_out(sources, new_folder(), test.log))
            assert test.tree.root
            upstream = Upstream(test, project_in(test.tree.root, test.tree.subdir), others)
            scratch = stack.enter_context(engine.folder())
            wheels, folder = upstream.wheels(scratch), new_folder()
            test.log.tell(f"importing {', '.join(ours)} from {wheels[0].name}, to compare")
            upstream.install(wheels, folder)
            (folder.shared / "test").mkdir()
            bed = stack.enter_context(upstream.bed(wheels[0], folder, scratch))
        except (FailedError, InputError) as error:
            test.log.line(f"nothing can judge the import: {error.message}")
            return {}
        return LoadingTests(recipe, installed, bed).refusals(list(ours))
