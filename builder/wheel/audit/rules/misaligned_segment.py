"""A segment that cannot be mapped. Stripping a file after patchelf has rewritten it can leave one."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import PT_LOAD, Segment
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "error"
PAGE = 4096
ONLY_PAGES_FROM = (2, 35)
"""Before this release, glibc also held a segment to the alignment that it states."""


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    is_strict = any(not policy.musl and policy.libc_version < ONLY_PAGES_FROM for policy in wheel.policies)
    for binary, elf in wheel.linked():
        # The kernel maps a program, and reads nothing for a segment that is all zeroes.
        segments = [s for s in elf.segments if s.type == PT_LOAD and (s.size or not binary.is_program)]
        if segment := next((s for s in segments if (s.address - s.offset) % PAGE), None):
            effect = "the kernel cannot start it" if binary.is_program else "glibc refuses to load it"
        elif is_strict and not binary.is_program and (segment := next(filter(_is_off, segments), None)):
            effect = "glibc before 2.35, which the tag admits, refuses to load it"
        else:
            continue
        yield Problem(
            binary.file,
            f"has a misaligned segment (address {segment.address:#x}, offset {segment.offset:#x}, "
            f"alignment {segment.alignment:#x}): {effect}",
            "strip a file before patchelf changes it, never after, and link without -N or -n",
        )


def _is_off(segment: Segment) -> bool:
    return bool(segment.alignment % PAGE or (segment.address - segment.offset) & (segment.alignment - 1))
