"""Different libraries under one name in wheels that are installed together.

The loader keeps one library for each name in a process, so the wheel that is imported second runs on the
first one's code.
"""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder.wheel.audit.binaries import Binary
from builder.wheel.audit.contents import read_contents
from builder.wheel.audit.elf import SHT_PROGBITS, Elf, Linkage
from builder.wheel.audit.loader import processes

_SHF_ALLOC = 2
_CHUNK = 1 << 20


@dataclass(frozen=True)
class HeldLibrary:
    wheel: Path
    file: str
    name: str
    """By which the loader knows it."""
    digest: str
    is_linked_to: bool
    """Otherwise it is only opened by its path, as a module is, and no other library can stand in for it."""


@dataclass(frozen=True)
class Clash:
    first: HeldLibrary
    second: HeldLibrary

    def __str__(self) -> str:
        places = [f"{each.file} in {each.wheel.name}" for each in (self.first, self.second)]
        return f"two different libraries are named {self.first.name}: {' and '.join(places)}"


def clashes_among(wheels: Sequence[Path]) -> list[Clash]:
    """One for each name and pair of wheels."""
    by_name = defaultdict(list)
    for wheel in wheels:
        for library in _libraries_in(wheel):
            by_name[library.name].append(library)
    found = {}
    for name, libraries in sorted(by_name.items()):
        for first, second in itertools.combinations(libraries, 2):
            are_different = first.wheel != second.wheel and first.digest != second.digest
            if are_different and (first.is_linked_to or second.is_linked_to):
                found[name, first.wheel, second.wheel] = Clash(first, second)
    return list(found.values())


def _libraries_in(wheel: Path) -> Iterator[HeldLibrary]:
    """Those that Python may load. A program has a process of its own."""
    with read_contents(wheel) as contents:
        loaded: dict[Binary, Linkage] = {}
        needed: set[str] = set()
        for process in processes(contents):
            if next(iter(process.loaded)).is_program:
                continue
            loaded.update(process.loaded)
            for binary, linkage in process.loaded.items():
                needed |= {name for name in linkage.needed if (binary, name) not in process.outside}
        for binary, linkage in loaded.items():
            assert binary.elf
            names = {linkage.soname} if linkage.soname else set()
            names |= needed & {PurePosixPath(binary.file).name}
            for name in sorted(names):
                yield HeldLibrary(wheel, binary.file, name, _digest_of(binary.elf), name in needed)


def _digest_of(elf: Elf) -> str:
    """Of the code and data alone: repair gives each copy of a library its own run path, and may strip it."""
    parts = [
        elf.data.part(section.offset, section.size)
        for section in sorted(elf.sections, key=lambda section: section.address)
        if section.type == SHT_PROGBITS and section.flags & _SHF_ALLOC
    ]
    digest = hashlib.sha256()
    for part in parts or [elf.data]:
        for offset in range(0, part.size, _CHUNK):
            digest.update(part.read(offset, min(_CHUNK, part.size - offset)))
    return digest.hexdigest()
