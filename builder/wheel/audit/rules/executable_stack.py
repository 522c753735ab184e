"""A shared object that asks for an executable stack."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import PF_X, PT_GNU_STACK
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "error"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for binary, elf in wheel.linked():
        stack = elf.segment(PT_GNU_STACK)
        if stack and stack.flags & PF_X and not binary.is_program:
            yield Problem(
                binary.file,
                "asks for an executable stack, so glibc 2.41 and later refuse to load it into Python",
                "add a .note.GNU-stack section to its assembly, or set",
                {"env": {"LDFLAGS": "-Wl,-z,noexecstack"}},
            )
