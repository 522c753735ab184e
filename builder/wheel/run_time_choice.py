"""Code beyond rv64gc is sound if it is chosen at run time. The wheel and its tests can show that."""

from collections.abc import Sequence
from pathlib import Path

from builder.record import BundledLibrary, Finding, Tested
from builder.wheel.libraries import native_files

RULE = "isa-baseline"

# Linux tells through the auxiliary vector, the call hwprobe or a file. Older code tries, and catches SIGILL.
_WAYS_TO_ASK = (
    b"getauxval",
    b"__riscv_hwprobe",
    b"__riscv_feature_bits",
    b"\0syscall",
    b"/proc/cpuinfo",
    b"/proc/self/auxv",
    b"sigsetjmp",
)


def by_origin(finding: Finding, bundled: Sequence[BundledLibrary]) -> Finding:
    """A distribution builds for rv64gc, and its libraries check the CPU. Any other is the build's own."""
    if finding.rule != RULE or finding.waived:
        return finding
    if package := _package_of(finding.file or "", bundled):
        return finding.model_copy(update={"waived": f"it is the distribution's own {package}"})
    return finding.model_copy(update={"severity": "error"})


def is_in_own_code(finding: Finding, bundled: Sequence[BundledLibrary]) -> bool:
    return finding.rule == RULE and not _package_of(finding.file or "", bundled)


def asks_for_the_cpu(wheel: Path, bundled: Sequence[BundledLibrary]) -> bool:
    """Without that, tests that pass have only missed the code."""
    with native_files(wheel) as files:
        own = [file for file in files if not _package_of(file.member, bundled)]
        return any(file.holds(way) for file in own for way in _WAYS_TO_ASK)


def after_the_tests(finding: Finding, tested: Sequence[Tested]) -> Finding:
    """For a wheel that asks for the CPU, and has passed. An import alone runs too little of its code."""
    if all(test.has_script or (test.suite and test.suite.passed) for test in tested):
        where = "on rv64gc and with vectors" if tested[0].cpu else "on this machine"
        return finding.model_copy(
            update={"waived": f"it asks which CPU it is on, and its tests pass {where}"}
        )
    return finding


def _package_of(file: str, bundled: Sequence[BundledLibrary]) -> str | None:
    for library in bundled:
        if library.package_type in ("deb", "rpm") and file.rpartition("/")[2] == library.filename:
            return library.package
    return None
