"""A fixed-address program that patchelf has pushed below what the kernel maps."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import ET_EXEC, PT_LOAD
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "error"
MMAP_MIN_ADDR = 0x10000


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for binary, elf in wheel.linked():
        lowest = min((s.address for s in elf.segments if s.type == PT_LOAD), default=MMAP_MIN_ADDR)
        if elf.type == ET_EXEC and lowest < MMAP_MIN_ADDR:
            yield Problem(
                binary.file,
                f"is a non-PIE program with a segment at {lowest:#x}, below the kernel's mmap_min_addr of "
                f"{MMAP_MIN_ADDR:#x}: it runs under QEMU, and dies at exec on a board",
                "link it as a PIE, or leave room for repair with",
                {"env": {"LDFLAGS": "-Wl,-Ttext-segment=0x200000"}},
            )
