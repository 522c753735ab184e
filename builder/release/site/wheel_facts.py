"""What a package's page says of its wheels: where each runs, and how it was built and tested."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from builder.record import BASELINE_CPU, VECTOR_CPU
from builder.release.ledger import BuildFacts, ReleasedFile, TestedOn

_COMPILERS = {
    "exact": "with a cross build of the image's own compiler",
    "compatible": "with a cross compiler of the same GCC series as the image's",
    "emulated": "with the image's compiler under QEMU",
    "native": "on a riscv64 machine",
}
_CPUS = {BASELINE_CPU: "an emulated rv64gc CPU", VECTOR_CPU: "an emulated CPU with the vector extension"}


class Statement(NamedTuple):
    text: str
    detail: str = ""
    url: str | None = None


_IMPORTED = "Built and tested", Statement("not known: this wheel was imported from another index")


def summary_of(file: ReleasedFile) -> str:
    parts = [
        _runs_on(*file.filename.split("-")[-3:-1], file.requires_python)
        if file.filename.endswith(".whl")
        else "",
        f"glibc {glibc} or newer" if (glibc := file.glibc) else "",
        _size(file.size) if file.size is not None else "",
        file.upload_time.date().isoformat() if file.upload_time else "",
    ]
    return " · ".join(filter(None, parts))


@functools.cache
def _runs_on(python: str, abi: str, requires_python: str | None) -> str:
    """By the tags. Requires-Python speaks of the project, and so counts only where the tags allow more."""
    found = re.fullmatch(r"cp3(\d+)", python)
    if found is None:
        return f"Python {requires_python}" if requires_python else "any Python 3"
    version = f"3.{found[1]}"
    if not abi.startswith("abi3"):
        return f"CPython {version}{' free-threaded' * abi.endswith('t')}"
    builds = " free-threaded" * (abi == "abi3t")
    with suppress(InvalidSpecifier):
        wanted = SpecifierSet(requires_python or "")
        if not (wanted.contains(f"{version}.99") and wanted.contains("3.99")):
            return f"CPython {version}{builds} or newer, within {requires_python}"
    return f"CPython {version}{builds} or newer"


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} kB"


def facts_of(files: Sequence[ReleasedFile]) -> dict[str, list[tuple[Statement, str]]]:
    """By heading. What holds for only some of the wheels comes with their names."""
    wheels: dict[tuple[str, Statement], list[str]] = defaultdict(list)
    for file in files:
        for entry in dict.fromkeys(_statements(file.build)) if file.build else [_IMPORTED]:
            wheels[entry].append(_short_name(file.filename))
    facts: dict[str, list[tuple[Statement, str]]] = defaultdict(list)
    for (heading, statement), names in wheels.items():
        facts[heading].append((statement, ", ".join(names) if len(names) < len(files) else ""))
    return dict(facts)


def _short_name(filename: str) -> str:
    """Such as cp314t, cp39-abi3 or cp313 build 2."""
    parts = filename.split("-")
    if not filename.endswith(".whl"):
        return filename
    python, abi = parts[-3:-1]
    return (abi if abi.startswith(python) else f"{python}-{abi}") + f" build {parts[2]}" * (len(parts) > 5)


def _statements(build: BuildFacts) -> Iterator[tuple[str, Statement]]:
    how = [
        f"by rvwheels {build.rvwheels}" if build.rvwheels else "",
        f"in the image {build.image}" if build.image else "",
        _COMPILERS.get(build.compiler or "", ""),
    ]
    if any(how):
        yield "Built", Statement(" ".join(filter(None, how)), build.image_digest or "")
    if build.source:
        yield "Built", Statement("from this source", build.source)
    if build.run_url and build.run_url.startswith(("https://", "http://")):
        yield "Built", Statement("in this CI run", url=build.run_url)
    for statement in _tests_of(build):
        yield "Tested", statement
    if build.license_files:
        yield "Licence texts", Statement(", ".join(build.license_files), "in the wheel's .dist-info folder")
    for library in build.bundled:
        origin = " ".join(filter(None, [library.package, library.version]))
        text = f"{library.filename}: {library.license or 'licence not identified'}"
        yield "Bundles", Statement(text, f"from {origin}" if origin else "")
    if not build.bundled:
        yield "Bundles", Statement("no shared libraries")
    for statement in _comparison_of(build):
        yield "Upstream's wheel", statement
    for rule, reason in build.waived.items():
        yield "Audit exceptions", Statement(f"{rule}: {reason}")
    if not build.waived:
        yield "Audit exceptions", Statement("none")


def _tests_of(build: BuildFacts) -> Iterator[Statement]:
    places = defaultdict(list)
    for test in build.tested:
        places[_test_machine(test)].append(test.python)
    # A wheel for one Python says so itself.
    has_several = len({test.python for test in build.tested}) > 1
    what = "imports and a test script" if build.test_script else "imports"
    if build.smoke_only:
        what = "imports only (--tests smoke)"
    for place, pythons in places.items():
        yield Statement(f"{what}, {place}", f"with {', '.join(pythons)}" if has_several else "")
    for test in build.tested:
        if suite := test.suite:
            failed = f", {suite.failed} failed with nothing to judge them" if suite.failed else ""
            counts = f"{suite.passed} passed{failed}, {suite.excused} excused, {suite.not_run} not run"
            yield Statement(f"the project's suite: {counts}", f"with {test.python}" if has_several else "")
        for note in test.notes:
            yield Statement(f"note: {note}")


def _comparison_of(build: BuildFacts) -> Iterator[Statement]:
    for difference in build.differences:
        yield Statement(f"this one {difference.message}")
    if build.not_compared:
        yield Statement("not compared", build.not_compared)
    elif not build.differences:
        yield Statement("no differences" if build.compared_with else "not known whether it was compared")


def _test_machine(test: TestedOn) -> str:
    if test.machine == "vm":
        return "in a riscv64 virtual machine" + (f" with Linux {test.kernel}" if test.kernel else "")
    if not test.cpu:
        return "in a fresh container on a riscv64 machine"
    cpu = _CPUS.get(test.cpu, f"the emulated CPU {test.cpu}")
    return f"in a fresh container on {cpu}"
