"""What a package gets before its first build, going by upstream's wheel, its source and Debian."""

import re
from collections.abc import Iterator
from dataclasses import replace

from builder.dispatch.port.additions import for_ctypes
from builder.dispatch.port.libraries import LibraryChooser, package_of
from builder.dispatch.port.packages import PackageFinder
from builder.dispatch.port.survey import Survey
from builder.dispatch.port.tree import TreeFacts
from builder.package_table import entry_with
from builder.pipeline.plan import PlannedBuild
from builder.recipe.changes import RecipeChange
from builder.sources.debian_packages import stem_of

_ANY_FOLDER = {"", "src", "source", "build", "core", "ext", "c", "cpp", "python", "deps", "vendor"}
_NOT_A_LIBRARY = re.compile(
    r"(lib)?python.*|lib(std-)?rust-.*|dpkg-dev|libc6?-dev|autotools-dev|linux-libc-dev"
)


def first_changes(survey: Survey, chooser: LibraryChooser, build: PlannedBuild) -> Iterator[RecipeChange]:
    upstream, settings, finder = survey.upstream, survey.settings, chooser.finder
    if upstream and upstream.kind != "per-python":
        reason = f"upstream's wheel is {upstream.name.python}-{upstream.name.abi}"
        steps = ("build", "audit", "test")
        yield RecipeChange(("build", "kind"), upstream.kind, reason, doubted_by=steps)
        # setuptools-rust keeps to the stable ABI only when bdist_wheel is told to.
        if upstream.kind == "abi3" and settings.uses_setuptools_rust:
            option = f"--py-limited-api={upstream.name.python}"
            yield RecipeChange(("build", "config-settings", "--build-option"), option, reason, False, steps)
    yield from settings.config_changes()
    for change in settings.environment_changes():
        # Such as DEMO_EMBED_ZLIB=1: upstream compiles its own copy, and so should we.
        words = set(map(stem_of, change.location[-1].split("_"))) - {stem_of(build.recipe.name)}
        if change.location[0] == "env" and words & survey.tree.vendored - _ANY_FOLDER:
            yield change
    for kind, name in settings.external:
        if not survey.tree.vendors(name):
            yield from chooser.changes_for(
                finder.providing(kind, name), f"the project's [external] names {name}"
            )
    if upstream:
        used = upstream.linked & upstream.bundled | upstream.left_to_the_system
        yield from library_changes(sorted(used), chooser, survey.tree)
    if not survey.tree.compiled:
        yield from for_ctypes(survey, chooser)
    if not (upstream and upstream.bundled):
        yield from _included_libraries(survey, chooser)
    yield from for_the_suite(survey, finder)


def for_the_suite(survey: Survey, finder: PackageFinder) -> Iterator[RecipeChange]:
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
    names: list[str], chooser: LibraryChooser, tree: TreeFacts | None
) -> Iterator[RecipeChange]:
    finder, upstream = chooser.finder, chooser.upstream
    for name in names:
        if upstream and name in upstream.left_to_the_system:
            reason = f"upstream's wheel takes lib{name} from the system"
            yield from finder.changes_for(package_of(name, finder), reason)
            yield from left_to_the_system(name, finder, reason)
        elif not (tree and tree.vendors(name)):
            yield from chooser.changes_for(package_of(name, finder), f"upstream's wheel bundles lib{name}")


def left_to_the_system(name: str, finder: PackageFinder, reason: str) -> Iterator[RecipeChange]:
    """The tests need the library then, as users do."""
    yield RecipeChange(("repair", "exclude"), f"lib{name}.so*", reason, is_item=True)
    for change in finder.changes_for(package_of(name, finder), reason):
        yield replace(change, location=("test", *change.location))


def debians_libraries(survey: Survey, finder: PackageFinder) -> list[str]:
    """Its tools for documents, tests and packaging are no `-dev` packages."""
    libraries = (name for name in finder.build_depends if name.endswith("-dev"))
    return [
        name for name in libraries if not _NOT_A_LIBRARY.fullmatch(name) and not survey.tree.vendors(name)
    ]


def _included_libraries(survey: Survey, chooser: LibraryChooser) -> Iterator[RecipeChange]:
    """Those that Debian or the project installs, if the source includes a header of theirs and has none."""
    finder = chooser.finder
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
                yield from chooser.changes_for(package, f"{reason}, and the source includes {header}")
                break


def _is_the_systems(header: str, finder: PackageFinder) -> bool:
    """Many a library has a `string.h` of its own."""
    owners = finder.debian.owners(f"/{re.escape(header)}")
    return any(package in finder.image.facts.packages for _, package in owners)
