"""What to change after an attempt. Never the network, an audit waiver, a test or a feature."""

import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from builder.authoring.port.changes import RecipeChange, changes_in
from builder.authoring.port.packages import PackageFinder, SystemPackage
from builder.authoring.port.survey import Survey, debians_libraries, library_changes
from builder.authoring.port.tree import stem_of
from builder.diagnosis.explain import UNKNOWN, Explanation, Missing, explain_log, missing_in
from builder.record import Finding, Record
from builder.wheel.audit import allowed_libraries
from builder.wheel.comparison import library_name

_COMPILING = ("before-all", "build")
_MAY_LACK_A_LIBRARY = (UNKNOWN, "needs-network", "pure-python-fallback", "extension-left-out")
_LOG_END = 1 << 13


def lessons_of_failure(
    record: Record, survey: Survey, finder: PackageFinder
) -> Iterator[Iterable[RecipeChange]]:
    """The likeliest cure first. The caller takes the first that the recipe does not have yet."""
    if not record.failure or not record.log:
        return
    log, step = Path(record.log), record.failure.step
    found = explain_log(log)
    if step == "audit":
        yield (change for each in record.findings if each.is_fatal for change in _advised_by(each))
    if found.is_safe:
        yield changes_in(found.fix.partition("\n")[2], found.summary.rpartition(": ")[2])
    if step == "test":
        yield _for_the_tests(log, finder)
    if step not in _COMPILING:
        return
    yield _generated_again(found, survey)
    if found.cause in _MAY_LACK_A_LIBRARY or found.cause.startswith("missing-"):
        missing = missing_in(log)
        if found.cause == "pure-python-fallback" and not missing:
            yield from _turned_on(survey)
        yield from _supplied(log, missing, survey, finder)
        if found.cause == "pure-python-fallback":
            yield from _turned_on(survey)


def lessons_of_differences(
    record: Record, survey: Survey, finder: PackageFinder
) -> Iterator[Iterable[RecipeChange]]:
    """For a wheel that passed, and has less than upstream's."""
    lacking = {each.kind: each.names for each in record.differences}
    yield library_changes(list(lacking.get("library", ())), finder, None)
    if record.log and lacking.keys() & {"module", "program"}:
        log = Path(record.log)
        yield from _supplied(log, missing_in(log), survey, finder)
        yield from _turned_on(survey)


def unprovided(log: Path, finder: PackageFinder) -> list[str]:
    """What the build surely lacks, and no system package has."""
    lacking = (each for each in missing_in(log) if each.is_sure)
    return [each.name for each in lacking if finder.providing(each.kind, each.name) == SystemPackage()]


def _for_the_tests(log: Path, finder: PackageFinder) -> Iterator[RecipeChange]:
    """The libraries that manylinux leaves to the system, and that the image lacks."""
    lacking = set(re.findall(r"\blib[\w.+-]+(?=: cannot open shared|, which is not there)", _end_of(log)))
    for soname in sorted(lacking & allowed_libraries()):
        reason = f"manylinux leaves {soname} to the system"
        for change in finder.changes_for(finder.providing("libraries", library_name(soname)), reason):
            yield replace(change, location=("test", *change.location))


def _end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_END))
        return file.read().decode(errors="replace")


def _advised_by(finding: Finding) -> list[RecipeChange]:
    """A finding's flags, which change how the code is compiled or linked and nothing else."""
    advice = re.search(r"env: \{\w+FLAGS: .*?\}", finding.message)
    is_for_this = finding.rule != "privileged-counter" or "absl" in finding.message.partition("Fix")[0]
    return changes_in(advice[0], f"the audit's {finding.rule}") if advice and is_for_this else []


def _supplied(
    log: Path, missing: list[Missing], survey: Survey, finder: PackageFinder
) -> Iterator[Iterable[RecipeChange]]:
    for wanted in ([each for each in missing if each.is_sure], missing):
        yield (change for each in wanted for change in _provider_of(each, finder))
        files = (each for each in wanted if each.kind in ("headers", "libraries"))
        yield (change for each in files for change in finder.search_path_for(each.kind, each.name))
    # A project's own words for what it lacks fit no signature, but they name it.
    said = set(map(stem_of, re.findall(r"[\w+-]+", _end_of(log))))
    libraries = debians_libraries(survey, finder)
    for names in ([name for name in libraries if stem_of(name) in said], libraries):
        reason = "Debian builds it with this"
        yield (change for name in names for change in finder.changes_for(finder.named(name), reason))
    own = [*map(finder.named, survey.settings.apt), *map(finder.for_dnf_name, survey.settings.dnf)]
    known = (each for each in own if each.apt and finder.debian.files_of(each.apt))
    yield (
        change
        for each in known
        for change in finder.changes_for(each, "the project's own builds install this")
    )


def _provider_of(missing: Missing, finder: PackageFinder) -> Iterable[RecipeChange]:
    if missing.kind == "headers" and missing.name.startswith(("numpy/", "pybind11/")):
        missing = Missing("python-modules", missing.name.partition("/")[0], True)
    if missing.kind != "python-modules":
        package = finder.providing(missing.kind, missing.name)
        return finder.changes_for(package, f"the build needs {missing.name}")
    # Only Debian's word for a module's project: anyone may hold the same name on the index.
    project = finder.debian.project_with(missing.name)
    if project in (None, finder.project):
        return ()
    return [
        RecipeChange(("build", "requires"), project or "", f"the build imports {missing.name}", is_item=True)
    ]


def _turned_on(survey: Survey) -> Iterator[Iterable[RecipeChange]]:
    yield survey.settings.environment_changes()
    if survey.tree.cython:
        yield [
            RecipeChange(("build", "requires"), "cython", "it compiles its .pyx files only with this", True)
        ]


def _generated_again(found: Explanation, survey: Survey) -> Iterator[RecipeChange]:
    generated = survey.tree.generated
    if found.cause.startswith("missing-") or not any(Path(name).name in found.line for name in generated):
        return
    reason = "the C files that an old Cython made do not compile for this Python"
    commands = (
        shlex.join(
            ["cython", *([] if made.endswith(".c") else ["--cplus"]), "-o", f"./{made}", f"./{source}"]
        )
        for made, source in generated.items()
    )
    yield RecipeChange(("build", "requires"), "cython", reason, is_item=True)
    yield RecipeChange(("build", "before-each"), "\n".join(commands), reason)
