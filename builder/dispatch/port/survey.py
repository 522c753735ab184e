"""Looking before building: what upstream's wheel, the source and Debian say that a package needs."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.dispatch.port.packages import PackageFinder, SystemPackage
from builder.dispatch.port.settings import OwnSettings, read_own_settings
from builder.dispatch.port.tree import TreeFacts, read_tree
from builder.errors import FailedError, RvwheelsError
from builder.package_table import entry_with
from builder.pipeline.environment.project import project_in
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.steps.compare import upstream_release
from builder.pipeline.suite.finding import Suite, find_suite
from builder.pipeline.suite.requirements import imported_by, requirements_of
from builder.recipe.changes import RecipeChange
from builder.sources.debian_packages import stem_of
from builder.sources.index.target import usual_target
from builder.sources.tree import Sources, apply_patches, unpack_sources
from builder.wheel.comparison import Outline
from builder.workspace import Workspace

_GPU_LIBRARY = re.compile(r"cuda(rt)?|cublas\w*|cudnn\w*|nvrtc|amdhip64|(c10|torch)_(cuda|hip)")
_ANY_FOLDER = {"", "src", "source", "build", "core", "ext", "c", "cpp", "python", "deps", "vendor"}
_MUCH_CODE = 1 << 22
"""With the interpreter's -g, this much builds minutes longer, into a wheel many times as large."""
_NOT_A_LIBRARY = re.compile(
    r"(lib)?python.*|lib(std-)?rust-.*|dpkg-dev|libc6?-dev|autotools-dev|linux-libc-dev"
)


@dataclass(frozen=True)
class Survey:
    upstream: Outline | None
    tree: TreeFacts
    settings: OwnSettings
    suite: Suite | None
    undeclared: tuple[str, ...]
    """The modules that its tests import, and that no list of its requirements seems to name."""


def survey_of(workspace: Workspace, build: PlannedBuild, sources: Sources) -> Survey:
    upstream = None
    with suppress(RvwheelsError):  # the build's own comparison says why
        upstream = upstream_release(workspace, build.recipe).outline_for(workspace.cache, build.pythons[0])
    with TemporaryDirectory() as scratch:
        root = Path(scratch, "src")
        unpack_sources(sources, root, Path(scratch, "resources"))
        apply_patches(sources, root, lambda _: None)
        # The settings that make an abi3 wheel are often in an override for the one Python that builds it.
        python = upstream.name.python if upstream and upstream.kind == "abi3" else build.pythons[0]
        settings = read_own_settings(root, sources.subdir, python)
        suite, undeclared = _suite_in(root, sources.subdir, build)
        return Survey(upstream, read_tree(root / sources.subdir), settings, suite, undeclared)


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


def first_changes(survey: Survey, finder: PackageFinder, build: PlannedBuild) -> Iterator[RecipeChange]:
    upstream, settings = survey.upstream, survey.settings
    if upstream and upstream.kind != "per-python":
        reason = f"upstream's wheel is {upstream.name.python}-{upstream.name.abi}"
        steps = ("build", "audit", "test")
        yield RecipeChange(("build", "kind"), upstream.kind, reason, doubted_by=steps)
        # setuptools-rust keeps to the stable ABI only when bdist_wheel is told to.
        if upstream.kind == "abi3" and settings.uses_setuptools_rust:
            option = f"--py-limited-api={upstream.name.python}"
            yield RecipeChange(("build", "config-settings", "--build-option"), option, reason, False, steps)
    is_c = settings.uses_setuptools and not settings.uses_setuptools_rust
    if is_c and upstream and upstream.stripped_size >= _MUCH_CODE:
        reason = "upstream's wheel is large, and has no debug sections"
        for name in ("CFLAGS", "CXXFLAGS"):
            yield RecipeChange(("env", name), "-O2 -g0", reason)
    yield from settings.config_changes()
    for change in settings.environment_changes():
        # Such as DEMO_EMBED_ZLIB=1: upstream compiles its own copy, and so should we.
        words = set(map(stem_of, change.location[-1].split("_"))) - {stem_of(build.recipe.name)}
        if change.location[0] == "env" and words & survey.tree.vendored - _ANY_FOLDER:
            yield change
    for kind, name in settings.external:
        if not survey.tree.vendors(name):
            yield from finder.changes_for(
                finder.providing(kind, name), f"the project's [external] names {name}"
            )
    if upstream:
        used = upstream.linked & upstream.bundled | upstream.left_to_the_system
        yield from library_changes(sorted(used), finder, survey.tree, upstream)
    if not (upstream and upstream.bundled):
        yield from _included_libraries(survey, finder)
    yield from _for_the_suite(survey, finder)


def _for_the_suite(survey: Survey, finder: PackageFinder) -> Iterator[RecipeChange]:
    """Pure Python is the same on every CPU, so its tests could only take time."""
    is_native = survey.upstream.has_native_code if survey.upstream else survey.tree.compiled
    if survey.suite is None or not is_native:
        return
    yield RecipeChange(("test", "suite"), "true", survey.suite.reason)
    for module in survey.undeclared:
        # Only Debian's word for a module's project: anyone may hold the same name on the index.
        project = finder.debian.project_with(module)
        if project and project != finder.project:
            yield RecipeChange(("test", "requires"), project, f"the tests import {module}", is_item=True)


def library_changes(
    names: list[str], finder: PackageFinder, tree: TreeFacts | None, upstream: Outline | None
) -> Iterator[RecipeChange]:
    for name in names:
        if upstream and name in upstream.left_to_the_system:
            reason = f"upstream's wheel takes lib{name} from the system"
            yield from finder.changes_for(_package_of(name, finder), reason)
            yield from left_to_the_system(name, finder, reason)
        elif not (tree and tree.vendors(name)):
            yield from finder.changes_for(_package_of(name, finder), f"upstream's wheel bundles lib{name}")


def left_to_the_system(name: str, finder: PackageFinder, reason: str) -> Iterator[RecipeChange]:
    """The tests need the library then, as users do."""
    yield RecipeChange(("repair", "exclude"), f"lib{name}.so*", reason, is_item=True)
    for change in finder.changes_for(_package_of(name, finder), reason):
        yield replace(change, location=("test", *change.location))


def _package_of(name: str, finder: PackageFinder) -> SystemPackage:
    # auditwheel keeps a version that stands before `.so`, as in libgit2-1.9.so.
    package = finder.providing("libraries", re.sub(r"[-.]\d+\.[\d.]+$", "", name))
    return package if package.apt else finder.providing("libraries", name)


def debians_libraries(survey: Survey, finder: PackageFinder) -> list[str]:
    """Its tools for documents, tests and packaging are no `-dev` packages."""
    libraries = (name for name in finder.build_depends if name.endswith("-dev"))
    return [
        name for name in libraries if not _NOT_A_LIBRARY.fullmatch(name) and not survey.tree.vendors(name)
    ]


def _included_libraries(survey: Survey, finder: PackageFinder) -> Iterator[RecipeChange]:
    """Those that Debian or the project installs, if the source includes a header of theirs and has none."""
    offered = [
        (finder.named(name), "Debian builds it with this") for name in debians_libraries(survey, finder)
    ]
    own = "the project's own builds install this"
    offered += [(finder.named(name), own) for name in survey.settings.apt if name.endswith("-dev")]
    offered += [(finder.for_dnf_name(name), own) for name in survey.settings.dnf if name.endswith("-devel")]
    for package, reason in offered:
        if not (apt := package.apt) or survey.tree.vendors(apt):
            continue
        files = finder.debian.files_of(apt)
        # /usr/include/libxml2/libxml/tree.h may be included from any of its folders.
        tails = {"/".join(path.split("/")[start:]) for path in files for start in (3, 4, 5)}
        for header in sorted(survey.tree.includes):
            entry = entry_with("headers", header)
            is_listed = entry is not None and entry.apt == apt
            if is_listed or (header in tails and not _is_the_systems(header, finder)):
                yield from finder.changes_for(package, f"{reason}, and the source includes {header}")
                break


def _is_the_systems(header: str, finder: PackageFinder) -> bool:
    """Many a library has a `string.h` of its own."""
    owners = finder.debian.owners(f"/{re.escape(header)}")
    return any(package in finder.image.facts.packages for _, package in owners)
