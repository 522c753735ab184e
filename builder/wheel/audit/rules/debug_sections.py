"""A large file that is mostly debug information."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "warning"
LEAST_BYTES, LEAST_SHARE = 1_000_000, 0.85
"""An ordinary extension is up to three quarters debug sections, and is not worth a remark."""


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for binary, elf in wheel.linked():
        debug, whole = elf.debug_size(), elf.data.size
        if debug >= max(LEAST_BYTES, LEAST_SHARE * whole):
            yield Problem(
                binary.file,
                f"is {debug / whole:.0%} debug sections: every user downloads and stores "
                f"{debug / 1e6:.1f} MB that only a debugger reads",
                "set repair: {strip: true}, or compile with -g0",
            )
