"""Code that reads the cycle or instruction counter, which Linux 6.6 closed to programs."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from builder.wheel.audit.code_map import CodeMap
from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import Elf
from builder.wheel.audit.instructions import counter_reads
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "error"
MOST_READS = 1000

_PATCH_IT = "patch it to use rdtime or clock_gettime"
_SWITCHES = {"absl": {"env": {"CXXFLAGS": "-DABSL_USE_UNSCALED_CYCLECLOCK=0"}}}
"""For a C++ namespace whose functions read a counter: the library's own switch to another clock."""


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for binary, elf in wheel.riscv64():
        for counter, place in islice(_reads(elf), MOST_READS):
            places[binary.file, counter][f"{place} of {binary.member}" if binary.member else place] = None
    for (file, counter), found in places.items():
        effect = (
            f"executes {counter} {some_of(list(found))}: it runs under QEMU, and dies with SIGILL on a board "
            "with Linux 6.6 or later"
        )
        # A stripped file names no function, so the usual switch is mentioned all the same.
        fix, changes = f"{_PATCH_IT}; abseil's code needs only -DABSL_USE_UNSCALED_CYCLECLOCK=0", {}
        for namespace, switch in _SWITCHES.items():
            if any(namespace in place for place in found):
                fix, changes = f"{_PATCH_IT}, or set", switch
        yield Problem(file, effect, fix, changes)


def _reads(elf: Elf) -> Iterator[tuple[str, str]]:
    code = None
    for start, end in elf.code:
        for at, counter in counter_reads(elf.data, start, end):
            code = code or CodeMap(elf)
            if code.is_code(at):
                yield counter, code.place_of(at)
