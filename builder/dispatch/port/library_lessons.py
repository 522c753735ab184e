"""Lessons about libraries: one that does not build, is too old, or does not work once it is bundled."""

import re
from collections.abc import Iterator
from dataclasses import replace

from builder.diagnosis.explain import missing_in
from builder.dispatch.port.clues import Clues
from builder.dispatch.port.libraries import package_of
from builder.dispatch.port.loop import Lesson
from builder.dispatch.port.packages import SystemPackage
from builder.recipe.changes import changes_for, written_libraries
from builder.sources.debian_packages import stem_of
from builder.sources.debian_source import all_versions
from builder.wheel.libraries import library_name

_FIELDS_OF_A_LIBRARY = ("env", "system-packages")
_ABOUT_A_VERSION = re.compile(r"(?i)too old|or (?:later|newer|higher|above)|at least|minimum|requires?\b|>=")
# The name in: 'DBSETTLS' undeclared, implicit declaration of function 'rd_new', has no member named 'flags'.
_UNDECLARED = re.compile(
    r"(\w+)\W (?:undeclared|was not declared|is not a member|has not been declared|does not name a type)"
    r"|(?:declaration of function|unknown type name|no member named|undefined reference to) \W(\w+)"
)


def for_a_library(name: str, clues: Clues) -> Iterator[Lesson]:
    """For one whose build failed. Only a recipe that porting has written is changed."""
    library = next((each for each in written_libraries(clues.changes) if each.name == name), None)
    if library is None:
        return
    finder, chooser, found = clues.finder, clues.chooser, clues.found
    if found.is_safe:
        changes = changes_for(found.changes, found.reason)
        yield [replace(each, of_library=name) for each in changes if each.location[0] in _FIELDS_OF_A_LIBRARY]
    missing = [each for each in missing_in(clues.log) if each.kind != "python-modules"]
    for wanted in ([each for each in missing if each.is_sure], missing):
        yield [
            change
            for kind, lacking, _ in wanted
            for change in chooser.changes_for(finder.providing(kind, lacking), f"it needs {lacking}", name)
        ]
    said = set(map(stem_of, re.findall(r"[\w+-]+", clues.log_end)))
    source = next(each for each in all_versions(clues.workspace.cache, str(library.source.debian)))
    for package in source.build_depends:
        # AM_ICONV and its like come with gettext.
        if stem_of(package) in said or (package == "gettext" and said & {"autopoint", "amiconv"}):
            yield chooser.changes_for(finder.named(package), "Debian builds it with this", name)


def for_a_newer_library(clues: Clues) -> Iterator[Lesson]:
    """If the error names a library and speaks of its version, or lacks a name that a later release has."""
    error = "\n".join(clues.found.excerpt)
    undeclared = _UNDECLARED.search(clues.found.line)
    said = set(map(stem_of, re.findall(r"[\w+-]+", error))) if _ABOUT_A_VERSION.search(error) else set()
    for package, version in _libraries_in_use(clues):
        apt = package.apt or ""
        names = (apt, clues.finder.debian.source_of(apt) or "", *clues.finder.libraries_in(apt))
        if said & set(map(stem_of, names)):
            yield from clues.chooser.newer_than(package, version, sign="")
        elif undeclared and not (sign := undeclared[1] or undeclared[2]).startswith(("Py", "_Py")):
            yield from clues.chooser.newer_than(package, version, sign)


def _libraries_in_use(clues: Clues) -> Iterator[tuple[SystemPackage, str | None]]:
    """Each with its version. That of a package of dnf's is not known."""
    finder, built = clues.finder, {library.name: library.version for library in clues.record.libraries}
    for name, package in list(clues.chooser.packages.items()):
        if name in built:
            yield package, built[name]
    for apt in clues.recipe.system_packages.apt:
        if apt.endswith("-dev"):
            is_debians = finder.image.facts.package_manager == "apt"
            yield finder.named(apt), finder.debian.version_of(apt) if is_debians else None


def for_parted_libraries(clues: Clues) -> Iterator[Lesson]:
    """A distribution's library may load its features as plug-ins. One that is built here links them."""
    linked = clues.survey.upstream.linked if clues.survey.upstream else frozenset()
    for library in clues.record.bundled:
        name = library_name(library.filename)
        if library.outside_files and library.package_type != "recipe" and name in linked:
            reason = f"the distribution's lib{name} needs {library.outside_files[0][0]}"
            yield clues.chooser.in_place_of(package_of(name, clues.finder), reason)


def back_to_the_system(clues: Clues) -> Iterator[Lesson]:
    """A library that was built here may lack a feature that the distribution's has."""
    for change in clues.changes:
        if change.location == ("libraries",) and change.doubted_by and not change.of_library:
            yield [replace(package, instead_of=(change,)) for package in change.instead_of]
