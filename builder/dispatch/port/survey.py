"""Looking before building: what upstream's wheel and the source show of a package."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.dispatch.port.settings import OwnSettings, read_own_settings
from builder.dispatch.port.tree import TreeFacts, read_tree
from builder.errors import FailedError, RvwheelsError
from builder.pipeline.environment.project import project_in
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.steps.compare import upstream_release
from builder.pipeline.suite.finding import Suite, find_suite
from builder.pipeline.suite.requirements import imported_by, requirements_of
from builder.sources.index.target import usual_target
from builder.sources.tree import Sources, apply_patches, unpack_sources
from builder.wheel.comparison import Outline
from builder.workspace import Workspace

_GPU_LIBRARY = re.compile(r"cuda(rt)?|cublas\w*|cudnn\w*|nvrtc|amdhip64|(c10|torch)_(cuda|hip)")


@dataclass(frozen=True)
class Survey:
    root: Path
    """The patched source."""
    upstream: Outline | None
    tree: TreeFacts
    settings: OwnSettings
    suite: Suite | None
    undeclared: tuple[str, ...]
    """The modules that its tests import, and that no list of its requirements seems to name."""


def survey_of(workspace: Workspace, build: PlannedBuild, sources: Sources, scratch: Path) -> Survey:
    """The source is unpacked in `scratch`."""
    upstream = None
    with suppress(RvwheelsError):  # the build's own comparison says why
        upstream = upstream_release(workspace, build.recipe).outline_for(workspace.cache, build.pythons[0])
    root = scratch / "src"
    unpack_sources(sources, root, scratch / "resources")
    apply_patches(sources, root, lambda _: None)
    # The settings that make an abi3 wheel are often in an override for the one Python that builds it.
    python = upstream.name.python if upstream and upstream.kind == "abi3" else build.pythons[0]
    settings = read_own_settings(root, sources.subdir, python)
    suite, undeclared = _suite_in(root, sources.subdir, build)
    return Survey(root, upstream, read_tree(root / sources.subdir), settings, suite, undeclared)


def _suite_in(root: Path, subdir: str, build: PlannedBuild) -> tuple[Suite | None, tuple[str, ...]]:
    try:
        project = project_in(root, subdir)
        suite = find_suite(build.recipe, project, build.pythons[0])
        if suite is None:
            return None, ()
        target = usual_target(build.image, build.pythons[0])
        declared = requirements_of(suite, project, project.read("PKG-INFO") or b"", target)
    except FailedError:  # the build says what is wrong with the project
        return None, ()
    known = {canonicalize_name(Requirement(text).name) for text in declared} | {
        "pytest",
        build.recipe.canonical_name,
    }
    return suite, tuple(
        sorted(name for name in imported_by(suite, project) if canonicalize_name(name) not in known)
    )


def obstacle_in(survey: Survey) -> FailedError | None:
    """What no recipe can fix."""
    tree, linked = survey.tree, survey.upstream.linked_by_all if survey.upstream else ()
    if tree.binaries and not tree.compiled:
        return FailedError(
            f"it is a closed binary: the source holds {tree.binaries[0]} ready-made, and no code to compile",
            "only its maker can build it for riscv64; if its code is published, write a recipe for that",
        )
    toolkit = sorted(f"lib{name}" for name in linked if _GPU_LIBRARY.fullmatch(name))
    if toolkit or tree.for_a_gpu > tree.compiled / 2:
        sign = (
            f"upstream's code all links {toolkit[0]}" if toolkit else "most of its code needs a GPU toolkit"
        )
        return FailedError(
            f"it is a GPU-only build: {sign}, and the image has no such toolkit for riscv64",
            "if the project has a CPU-only option, write a recipe that sets it; --no-port builds it as it is",
        )
    return None
