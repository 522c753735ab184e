"""Code beyond rv64gc, by what the file declares and by what its instructions are."""

import re
from collections import defaultdict
from collections.abc import Iterator

from builder.wheel.audit.code_map import NEARBY, CodeMap
from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import Elf
from builder.wheel.audit.instructions import beyond_baseline
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "error"

_BUILD_IT = "build with -march=rv64gc; if it does check, show that in test.run, or say so under audit.allow"
_TEST_IT = (
    "repair bundled this library, and a distribution's own usually does check; "
    "`rvwheels test` shows whether the wheel runs on rv64gc"
)
_BUNDLED = re.compile(r"[^/]+\.libs/[^/]+-[0-9a-f]{8}\.[^/]+")
_HARMLESS = re.compile(
    r"[imafdcg]|zicsr|zifencei|zmmul|zaamo|zalrsc|zca|zcd"  # rv64gc and its parts
    r"|zihint\w+|zicbop|zicfilp"  # hints, which an older core ignores
    r"|zicntr|zihpm|zicc\w+|zic64b|za\d+rs|zama16b|zkt|zvkt|zvl\d+b|s\w+"  # no new user instructions
)
# Extensions that share instructions with those that the scan names.
_ACCOUNTS_FOR = {
    "B": ("Zba", "Zbb", "Zbs"),
    "X": ("vendor",),
    "Xtheadvector": ("V",),
    "Zbkb": ("Zbb",),
    "Zbkc": ("Zbc",),
    "Zfh": ("Zfh",),
    "Zknd": ("Zkne",),
    "Zve": ("V",),
    "Zvk": ("Zvk",),
}


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    by_file: dict[str, dict[str, str]] = defaultdict(dict)
    for binary, elf in wheel.riscv64():
        declared = declared_extensions(elf.architecture or "") if elf.code else []
        member = f" of {binary.member}" if binary.member else ""
        found = {name: f"{name} (in {binary.member})" if binary.member else name for name in declared}
        for name, place in _undeclared(elf, declared):
            label = "a vendor extension" if name == "vendor" else name
            found[name] = f"{label} (undeclared, {place}{member})"
        by_file[binary.file] = found | by_file[binary.file]
    for file, found in by_file.items():
        if found:
            yield Problem(
                file,
                f"is built with {some_of(sorted(found.values()), 40)}, beyond rv64gc: unless "
                "it checks the CPU at run time, it dies with SIGILL on an rv64gc board",
                _TEST_IT if _BUNDLED.fullmatch(file) else _BUILD_IT,
                is_doubtful=_BUNDLED.fullmatch(file) is not None,
            )


def declared_extensions(architecture: str) -> list[str]:
    """What an ISA string, such as `rv64i2p1_m2p0_zba1p0`, adds to rv64gc."""
    names: list[str] = []
    for part in re.sub(r"^rv\d+", "", architecture).split("_"):
        bare = re.sub(r"\d+p\d+$", "", part)
        names += [bare] if bare.startswith(("z", "s", "x")) else re.findall(r"([a-z])(?:\d+(?:p\d+)?)?", part)
    if "v" in names:
        names = [name for name in names if not name.startswith("zve")]
    return [name.capitalize() for name in names if not _HARMLESS.fullmatch(name)]


def _undeclared(elf: Elf, declared: list[str]) -> Iterator[tuple[str, str]]:
    """The first place of each extension that the attributes do not account for."""
    known = set(declared)
    for prefix, covered in _ACCOUNTS_FOR.items():
        if any(name.startswith(prefix) for name in declared):
            known.update(covered)
    code, resume = None, 0
    for start, end in elf.code:
        for at, name in beyond_baseline(elf.data, start, end):
            if name in known or at < resume:
                continue
            code = code or CodeMap(elf)
            if code.is_code(at, beyond_doubt=True):
                known.add(name)
                yield name, code.place_of(at)
            else:
                resume = min(end, at + NEARBY)  # a table: its other words need no second look
