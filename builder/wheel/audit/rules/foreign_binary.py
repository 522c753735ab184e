"""Native code that a riscv64 board cannot run, or that the tag does not admit to."""

from collections import defaultdict
from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "error"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    for binary in wheel.binaries:
        if binary.defect:
            members[binary.file, binary.defect] += [binary.member] if binary.member else []
        elif "any" in wheel.platforms:
            yield Problem(
                binary.file,
                "is native code in a wheel tagged `any`, which installs on machines that cannot run it",
                "tag the wheel linux_riscv64 and repair it, or leave the file out",
            )
    for (file, defect), names in members.items():
        what = f"holds {some_of(names)}: {defect}" if names else f"is {defect}"
        tag = "; a wheel tagged `any` may hold no native code" if "any" in wheel.platforms else ""
        yield Problem(
            file,
            f"{what}, so riscv64 Linux (lp64d) can neither run, load nor link it{tag}",
            "build it from source with -march=rv64gc -mabi=lp64d, or leave it out of the wheel",
        )
