"""What to change after an attempt. Never the network or a waiver, and never a test or a feature less.

Lessons are generators, so that an index is asked only for the lesson that is next in turn.
"""

import glob
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from builder.diagnosis.explain import UNKNOWN, Explanation, Missing, missing_in
from builder.dispatch.port import library_lessons
from builder.dispatch.port.additions import for_ctypes, for_lacking_data
from builder.dispatch.port.clues import Clues
from builder.dispatch.port.dated_tools import for_tools_that_moved_on
from builder.dispatch.port.downloads import for_another_ref, for_downloads
from builder.dispatch.port.first_changes import debians_libraries, left_to_the_system, library_changes
from builder.dispatch.port.from_the_tag import for_lacking_code, for_lacking_files, from_the_tag
from builder.dispatch.port.loop import Lesson
from builder.dispatch.port.packages import PackageFinder, SystemPackage
from builder.dispatch.port.survey import Survey
from builder.dispatch.port.switches import switches_in, to_link_the_shared_form, with_mypyc
from builder.image_kinds import DEBIAN
from builder.package_table import entry_with
from builder.recipe.changes import RecipeChange, changes_for
from builder.record import Record
from builder.sources.debian_packages import stem_of
from builder.wheel.audit import allowed_libraries
from builder.wheel.libraries import library_name
from builder.wheel.library_data import RULE as LIBRARY_DATA
from builder.wheel.library_data import names_in_package

_COMPILING = ("before-all", "build")
_NEEDS_NETWORK, _FELL_BACK = "needs-network", "pure-python-fallback"
_NO_SUCH_PACKAGE = "no-such-package"
_STATIC_SYSTEM_LIBRARY = "static-system-library"
_MAY_LACK_A_LIBRARY = (UNKNOWN, _NEEDS_NETWORK, _FELL_BACK, "extension-left-out")
_MAY_BE_A_TOOLS_FAULT = (UNKNOWN, "missing-build-requirement")
_FRACTION = re.compile(r"\d\.\d{6}|\de-\d")
# The loader's words, and those of our own test: "libGL.so.1: cannot open shared object file".
_UNLOADED_LIBRARY = re.compile(r"\blib[\w.+-]+(?=: cannot open shared|, which is not there)")


def lessons_of(clues: Clues) -> Iterator[Lesson]:
    """The likeliest fix first. The loop takes the first that the recipe does not have yet."""
    record = clues.record
    if not record.log or not record.failure:
        return
    if failures := [line for test in record.tested if test.suite for line in test.suite.failures.values()]:
        yield from _for_the_same_answers(failures, clues.survey)
        return
    step, found = record.failure.step, clues.found
    if step == "libraries":
        yield from library_lessons.for_a_library(record.failure.library or "", clues)
        return
    if step == "audit":
        yield _from_the_audit(record, clues.finder)
        yield from _for_what_upstream_has(clues)
    if found.is_safe:
        yield changes_for(found.changes, found.reason)
    if step == "test":
        yield _for_the_tests(clues)
        yield for_lacking_code(clues)
    if step in _COMPILING:
        yield from _for_the_compiler(clues)


def unprovided(log: Path, finder: PackageFinder) -> list[str]:
    """What the build surely lacks, and no system package has."""
    names = []
    for missing in missing_in(log):
        if missing.is_sure and finder.providing(missing.kind, missing.name) == SystemPackage():
            names.append(missing.name)
    return names


def on_the_built_in_image(clues: Clues) -> Lesson:
    """The last resort on the official image: what the build surely lacks has a package only in Debian."""
    finder = clues.finder
    blamed = [each for each in missing_in(clues.log) if each.is_sure or each.name in clues.found.line]
    wanted = [finder.providing(each.kind, each.name) for each in blamed]
    lacking = [package.apt for package in wanted if package.apt and not finder.is_offered(package)]
    if clues.found.cause == _NO_SUCH_PACKAGE or lacking:
        reason = (
            f"the official image has no package for {', '.join(lacking)}" if lacking else clues.found.reason
        )
        yield RecipeChange(("image",), DEBIAN.name, reason)
        for name in lacking:
            yield RecipeChange(("system-packages", "apt"), name, "the build needs it", is_item=True)


def _for_what_upstream_has(clues: Clues) -> Iterator[Lesson]:
    lacking = {difference.kind: difference.names for difference in clues.record.differences}
    if "data" in lacking:
        yield for_lacking_data(lacking["data"], clues.record.bundled)
    if "library" in lacking:
        yield from library_lessons.for_parted_libraries(clues)
        yield library_changes(list(lacking["library"]), clues.chooser, None)
    if lacking.keys() & {"module", "program", "library"}:
        yield for_ctypes(clues.survey, clues.chooser)
        yield from _supplied(missing_in(clues.log), clues)
        yield from _turned_on(clues)
        yield from library_lessons.back_to_the_system(clues)
        yield from _for_what_was_sought(clues)
    for name in lacking.get("data", ())[:1]:
        if not any(clues.survey.root.rglob(glob.escape(Path(name).name))):
            yield from_the_tag(name, clues)


def _from_the_audit(record: Record, finder: PackageFinder) -> Lesson:
    for finding in record.findings:
        if not finding.is_fatal:
            continue
        yield from changes_for(finding.changes, f"the audit's {finding.rule}")
        library = next((each for each in record.bundled if each.filename == finding.file), None)
        if finding.rule == LIBRARY_DATA and library:
            reason = f"lib{library_name(library.filename)} needs the files that come with it"
            # The libraries of one package must be of one release, so none of them can stay in the wheel.
            for name in sorted(names_in_package(library, record.bundled)):
                yield from left_to_the_system(name, finder, reason)


def _for_the_same_answers(failures: list[str], survey: Survey) -> Iterator[Lesson]:
    """C leaves two things open that differ between riscv64 and x86_64. A flag makes each the same."""
    flags = {
        "-fsigned-char": "the tests count on x86's signed char",
        "-ffp-contract=off": "the tests count on x86's rounding after each multiplication",
    }
    is_about_rounding = any(_FRACTION.search(line) for line in failures)
    for flag in reversed(flags) if is_about_rounding else flags:
        if survey.tree.has_c:
            yield [RecipeChange(("env", name), f"-O2 {flag}", flags[flag]) for name in ("CFLAGS", "CXXFLAGS")]


def _for_the_tests(clues: Clues) -> Lesson:
    """The libraries that manylinux leaves to the system, and that the image lacks."""
    finder = clues.finder
    for soname in sorted(set(_UNLOADED_LIBRARY.findall(clues.log_end)) & allowed_libraries()):
        package = finder.providing("libraries", library_name(soname))
        for change in finder.changes_for(package, f"manylinux leaves {soname} to the system"):
            yield replace(change, location=("test", *change.location))


def _for_the_compiler(clues: Clues) -> Iterator[Lesson]:
    found = clues.found
    yield _generated_again(found, clues.survey)
    if found.cause == _STATIC_SYSTEM_LIBRARY:
        yield to_link_the_shared_form(found.line, clues.scripts)
    yield from for_another_ref(clues)
    if found.cause == _NEEDS_NETWORK:
        yield from for_downloads(clues)
    yield from library_lessons.for_a_newer_library(clues)
    if found.cause not in _MAY_LACK_A_LIBRARY and not found.cause.startswith("missing-"):
        return
    missing, fell_back = missing_in(clues.log), found.cause == _FELL_BACK
    # A build that fell back with no complaint was probably never asked to compile.
    if fell_back and not missing:
        yield from _turned_on(clues)
        yield for_ctypes(clues.survey, clues.chooser)
    yield from _provided(missing, clues)
    yield from _for_what_was_sought(clues)
    yield from for_lacking_files(clues)
    yield from _as_others_build_it(clues)
    if fell_back:
        yield from _turned_on(clues)
        yield with_mypyc(clues.survey)
        if clues.survey.upstream and not clues.survey.tree.compiled:
            yield from_the_tag("the scripts that compile upstream's wheel", clues)
    if found.cause in _MAY_BE_A_TOOLS_FAULT:
        yield from for_tools_that_moved_on(clues)


def _for_what_was_sought(clues: Clues) -> Iterator[Lesson]:
    """Builds look for many a program that they can do without. One that the error names is another matter."""
    said = set(re.findall(r"[\w+-]+", "\n".join(clues.found.excerpt).lower()))
    programs = clues.watch().programs
    yield _providers_of([Missing("programs", name, True) for name in programs if name.lower() in said], clues)
    yield from for_downloads(clues)
    yield _providers_of([Missing("programs", name, False) for name in programs[:1]], clues)


def _supplied(missing: list[Missing], clues: Clues) -> Iterator[Lesson]:
    yield from _provided(missing, clues)
    yield from _as_others_build_it(clues)


def _provided(missing: list[Missing], clues: Clues) -> Iterator[Lesson]:
    """What the log surely lacks, and then what it may lack."""
    for wanted in ([each for each in missing if each.is_sure], missing):
        yield _providers_of(wanted, clues)
        yield _search_paths_for(wanted, clues.finder)


def _as_others_build_it(clues: Clues) -> Iterator[Lesson]:
    survey, finder = clues.survey, clues.finder
    # A project's own words for what it lacks fit no signature, but they name it.
    said = set(map(stem_of, re.findall(r"[\w+-]+", clues.log_end)))
    libraries = debians_libraries(survey, finder)
    mentioned = [name for name in libraries if stem_of(name) in said]
    for names in (mentioned, libraries):
        yield _installing(map(finder.named, names), "Debian builds it with this", finder)

    own = [*map(finder.named, survey.settings.apt), *map(finder.for_dnf_name, survey.settings.dnf)]
    known = [package for package in own if package.apt and finder.debian.files_of(package.apt)]
    yield _installing(known, "the project's own builds install this", finder)


def _installing(packages: Iterable[SystemPackage], reason: str, finder: PackageFinder) -> Lesson:
    """These are guesses, and so not worth building from source where the image lacks them."""
    for package in filter(finder.is_offered, packages):
        yield from finder.changes_for(package, reason)


def _providers_of(wanted: list[Missing], clues: Clues) -> Lesson:
    finder = clues.finder
    for kind, name, _ in wanted:
        entry = entry_with(kind, name)
        if kind == "python-modules":
            # Only Debian's word for a module's project: anyone may hold the same name on the index.
            project = finder.debian.project_with(name)
            if project and project != finder.project:
                yield RecipeChange(("build", "requires"), project, f"the build imports {name}", is_item=True)
        elif entry and entry.changes:
            for change in changes_for(entry.changes, f"the build needs {name}"):
                if change.value != finder.project:  # it cannot require itself
                    yield change
        else:
            yield from clues.chooser.changes_for(finder.providing(kind, name), f"the build needs {name}")


def _search_paths_for(wanted: list[Missing], finder: PackageFinder) -> Lesson:
    for kind, name, _ in wanted:
        if kind in ("headers", "libraries"):
            yield from finder.search_path_for(kind, name)


def _turned_on(clues: Clues) -> Iterator[Lesson]:
    yield clues.survey.settings.environment_changes()
    for name, value, script in switches_in(clues.scripts):
        yield [RecipeChange(("env", name), value, f"{script} compiles only with this")]
    if clues.survey.tree.cython:
        reason = "it compiles its .pyx files only with this"
        yield [RecipeChange(("build", "requires"), "cython", reason, is_item=True)]


def _generated_again(found: Explanation, survey: Survey) -> Lesson:
    """If the first error is in a file that Cython made."""
    generated = survey.tree.generated
    if found.cause.startswith("missing-") or not any(Path(name).name in found.line for name in generated):
        return
    commands = []
    for made, source in generated.items():
        language = [] if made.endswith(".c") else ["--cplus"]
        commands.append(shlex.join(["cython", *language, "-o", f"./{made}", f"./{source}"]))
    reason = "the C files that an old Cython made do not compile for this Python"
    yield RecipeChange(("build", "requires"), "cython", reason, is_item=True)
    yield RecipeChange(("build", "before-each"), "\n".join(commands), reason)
