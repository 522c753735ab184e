"""A large file that is mostly debug information. Python's own flags include -g."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "warning"
WORTH_A_REMARK = 512 << 10


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for binary, elf in wheel.linked():
        debug, whole = elf.debug_size(), elf.data.size
        if debug >= WORTH_A_REMARK and 2 * debug > whole:
            yield Problem(
                binary.file,
                f"is {debug / whole:.0%} debug sections: every user downloads and stores "
                f"{debug / 1e6:.1f} MB that only a debugger reads",
                "set repair: {strip: true}, or compile with -g0",
            )
