"""The parts of an ELF file that the rules ask about.

Tables are unpacked with `struct`: pyelftools builds an object for every section and symbol, which takes
minutes on a large static library. Dynamic linking is read as the loader reads it, without section headers.
"""

import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

ELF_MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_RISCV = 243
PT_LOAD, PT_DYNAMIC, PT_INTERP = 1, 2, 3
PT_GNU_EH_FRAME, PT_GNU_STACK, PT_RISCV_ATTRIBUTES = 0x6474E550, 0x6474E551, 0x70000003
PF_X = 1
SHT_PROGBITS, SHT_SYMTAB, SHT_DYNAMIC, SHT_DYNSYM, SHT_RISCV_ATTRIBUTES = 1, 2, 6, 11, 0x70000003
SHT_GNU_VERNEED, SHT_GNU_VERSYM = 0x6FFFFFFE, 0x6FFFFFFF
SHF_EXECINSTR = 4
STT_OBJECT, STT_FUNC, STT_FILE, STB_WEAK = 1, 2, 4, 2
DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_STRSZ = 1, 4, 5, 6, 7, 8, 10
DT_PLTRELSZ, DT_SONAME, DT_RPATH, DT_JMPREL, DT_RUNPATH = 2, 14, 15, 23, 29
DT_GNU_HASH, DT_FLAGS_1, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFEF5, 0x6FFFFFFB, 0x6FFFFFFE, 0x6FFFFFFF
DF_1_PIE = 0x08000000
VER_FLG_WEAK = 2


class DamagedError(Exception):
    """A table or a segment lies outside its file."""


@dataclass(frozen=True)
class Window:
    """A stretch of an open file. Reading it piece by piece keeps large binaries out of memory."""

    descriptor: int
    start: int
    size: int

    def part(self, offset: int, size: int) -> "Window":
        if offset < 0 or size < 0 or offset + size > self.size:
            raise DamagedError
        return Window(self.descriptor, self.start + offset, size)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, self.part(offset, size).start)

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def rows(self, layout: str) -> Iterator[tuple[Any, ...]]:
        width = struct.calcsize(layout)
        end, step = self.size - self.size % width, width * 4096
        for offset in range(0, end, step):
            yield from struct.iter_unpack(layout, self.read(offset, min(step, end - offset)))

    def text(self, offset: int, most: int = 4096) -> str:
        raw = self.read(offset, min(most, self.size - offset))
        return raw.partition(b"\0")[0].decode(errors="replace")


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    size: int
    alignment: int


class ElfSection(NamedTuple):
    name: int
    """An offset into the table of section names."""
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


@dataclass(frozen=True)
class SymbolTable:
    entries: Window
    names: Window

    def __iter__(self) -> Iterator[tuple[int, int, int, int, int]]:
        """Name offset, type and binding, section index, value and size."""
        return self.entries.rows("<IBxHQQ")


@dataclass(frozen=True)
class Linkage:
    needed: tuple[str, ...] = ()
    soname: str | None = None
    rpath: str | None = None
    runpath: str | None = None
    pie: bool = False
    versions: tuple[tuple[str, str], ...] = ()
    """Each library and symbol version that the file cannot load without."""
    imports: frozenset[str] = frozenset()
    symbols: SymbolTable | None = None
    relocations: Window | None = None


class Elf:
    """A 64-bit little-endian file. Reading one that is cut short or inconsistent raises DamagedError."""

    def __init__(self, data: Window) -> None:
        self.data = data
        self.type, self.entry, segments_at, sections_at, segments, sections = data.unpack(
            "<16xH6xQQQ8xH2xH2x", 0
        )
        table = data.part(segments_at, segments * 56)
        self.segments = [Segment(*row) for row in table.rows("<IIQQ8xQ8xQ")]
        if sections_at and not sections:  # too many for the header's 16 bits
            (sections,) = data.unpack("<Q", sections_at + 32)
        self.sections = [
            ElfSection(*row) for row in data.part(sections_at, sections * 64).rows("<IIQQQQI20x")
        ]
        self.code = self._code()
        """The start and end, in the file, of everything that is executable."""
        for segment in self.segments:
            if segment.type == PT_LOAD and segment.size and self.code:
                data.part(segment.offset, segment.size)
        loader = self.segment(PT_INTERP)
        self.interpreter = data.text(loader.offset) if loader and loader.size and self.code else None
        self.linkage = self._linkage()
        self.architecture = self._architecture()
        self.symbols = self._symbol_table(SHT_SYMTAB)

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    def offset_of(self, address: int) -> int | None:
        for segment in self.segments:
            if segment.type == PT_LOAD and 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        return None

    def debug_size(self) -> int:
        """0 if the sections have no readable names, which loading does not need."""
        (index,) = self.data.unpack("<H", 62)
        try:
            table = self.sections[index]
            names = self.data.part(table.offset, table.size)
            debug = [s for s in self.sections if names.text(s.name, 8).startswith((".debug_", ".zdebug_"))]
            return min(self.data.size, sum(self.data.part(s.offset, s.size).size for s in debug))
        except (IndexError, DamagedError):
            return 0

    def source_files(self) -> list[str]:
        """What was compiled into this file, unless it is stripped."""
        if not (table := self.symbols):
            return []
        places = (name for name, info, *_ in table if info & 0xF == STT_FILE and name < table.names.size)
        return list(map(table.names.text, places))

    def versioned_imports(self) -> dict[str, str]:
        """The library that each symbol comes from, if the symbol has a version and so names one."""
        tables = {section.type: section for section in self.sections}
        symbols, needs, numbers = (
            self.linkage.symbols,
            tables.get(SHT_GNU_VERNEED),
            tables.get(SHT_GNU_VERSYM),
        )
        if not (symbols and needs and numbers):
            return {}
        libraries = {}
        for library, _, number, _ in _needed_versions(self.data.part(needs.offset, needs.size)):
            libraries[number] = symbols.names.text(library)
        found = {}
        number_of_each = self.data.part(numbers.offset, numbers.size).rows("<H")
        for (name, _, section, _, _), (number,) in zip(symbols, number_of_each, strict=False):
            if not section and number in libraries:
                found[symbols.names.text(name, 256)] = libraries[number]
        return found

    def _at(self, address: int, size: int | None = None) -> Window:
        offset = self.offset_of(address)
        if offset is None:
            raise DamagedError
        return self.data.part(offset, self.data.size - offset if size is None else size)

    def _code(self) -> list[tuple[int, int]]:
        if self.sections:
            spans = [
                (section.offset, section.size)
                for section in self.sections
                if section.type == SHT_PROGBITS and section.flags & SHF_EXECINSTR
            ]
        else:
            spans = [(s.offset, s.size) for s in self.segments if s.type == PT_LOAD and s.flags & PF_X]
        if sum(self.data.part(*span).size for span in spans) > self.data.size:
            raise DamagedError
        return sorted((offset, offset + size) for offset, size in spans if size)

    def _symbol_table(self, kind: int) -> SymbolTable | None:
        for section in self.sections:
            if section.type == kind and section.link < len(self.sections):
                names = self.sections[section.link]
                return SymbolTable(
                    self.data.part(section.offset, section.size), self.data.part(names.offset, names.size)
                )
        return None

    def _architecture(self) -> str | None:
        """Tag_RISCV_arch, the only attribute whose value is an ISA string."""
        places = [(s.offset, s.size) for s in self.sections if s.type == SHT_RISCV_ATTRIBUTES]
        places += [
            (s.offset, s.size)
            for s in self.segments
            # Removing the section leaves its segment behind, empty or beyond the end of the file.
            if s.type == PT_RISCV_ATTRIBUTES and s.offset + s.size <= self.data.size
        ]
        for offset, size in places[:1]:
            if match := re.search(rb"\x05(rv\d+[a-z0-9_]+)\0", self.data.read(offset, min(size, 1 << 16))):
                return match[1].decode()
        return None

    def _linkage(self) -> Linkage:
        dynamic = self.segment(PT_DYNAMIC)
        if dynamic is None or not dynamic.size or (self.sections and not self._has_dynamic_section()):
            return Linkage()
        tags: dict[int, int] = {}
        needed = []
        for tag, value in self.data.part(dynamic.offset, dynamic.size).rows("<QQ"):
            if tag == 0:
                break
            tags[tag] = value
            if tag == DT_NEEDED:
                needed.append(value)
        if DT_STRTAB not in tags:
            return Linkage()
        names = self._at(tags[DT_STRTAB], tags.get(DT_STRSZ))
        texts = {
            tag: names.text(tags[tag], 1 << 16) for tag in tags.keys() & {DT_SONAME, DT_RPATH, DT_RUNPATH}
        }
        symbols = self._symbol_table(SHT_DYNSYM) or self._dynamic_symbols(tags, names)
        return Linkage(
            needed=tuple(map(names.text, needed)),
            soname=texts.get(DT_SONAME),
            rpath=texts.get(DT_RPATH),
            runpath=texts.get(DT_RUNPATH),
            pie=bool(tags.get(DT_FLAGS_1, 0) & DF_1_PIE),
            versions=tuple(self._versions(tags, names)),
            imports=frozenset(
                names.text(name, 256)
                for name, info, section, _, _ in symbols or ()
                if name and not section and info >> 4 != STB_WEAK
            ),
            symbols=symbols,
            relocations=self._relocations(tags, DT_RELA, DT_RELASZ),
        )

    def _has_dynamic_section(self) -> bool:
        """A file of separate debug information keeps the segment, but not what was in it."""
        return any(section.type == SHT_DYNAMIC for section in self.sections)

    def _relocations(self, tags: dict[int, int], address: int, size: int) -> Window | None:
        return self._at(tags[address], tags[size]) if address in tags and tags.get(size) else None

    def _dynamic_symbols(self, tags: dict[int, int], names: Window) -> SymbolTable | None:
        """Without section headers the table has no stated length; relocations and hashes imply one."""
        if DT_SYMTAB not in tags:
            return None
        tables = (
            self._relocations(tags, DT_RELA, DT_RELASZ),
            self._relocations(tags, DT_JMPREL, DT_PLTRELSZ),
        )
        last = max((index for table in tables if table for (index,) in table.rows("<12xI8x")), default=0)
        if DT_HASH in tags:
            last = max(last, self._at(tags[DT_HASH]).unpack("<I", 4)[0] - 1)
        elif DT_GNU_HASH in tags:
            hashes = self._at(tags[DT_GNU_HASH])
            buckets, first, filter_words = hashes.unpack("<III", 0)
            at = 16 + 8 * filter_words
            index = max((index for (index,) in hashes.part(at, 4 * buckets).rows("<I")), default=0)
            while index and not hashes.unpack("<I", at + 4 * (buckets + index - first))[0] & 1:
                index += 1
            last = max(last, index)
        return SymbolTable(self._at(tags[DT_SYMTAB], 24 * (last + 1)), names)

    def _versions(self, tags: dict[int, int], names: Window) -> Iterator[tuple[str, str]]:
        if DT_VERNEED not in tags:
            return
        for library, flags, _, name in _needed_versions(
            self._at(tags[DT_VERNEED]), tags.get(DT_VERNEEDNUM, 0)
        ):
            if not flags & VER_FLG_WEAK:
                yield names.text(library), names.text(name)


def _needed_versions(table: Window, most: int = 1 << 16) -> Iterator[tuple[int, int, int, int]]:
    """The offset of the library's name, the version's flags and number, and the offset of its name."""
    at = 0
    for _ in range(most):
        count, library, step, following = table.unpack("<2xHIII", at)
        version_at = at
        for _ in range(count):
            version_at += step
            flags, number, name, step = table.unpack("<4xHHII", version_at)
            yield library, flags, number, name
            if not step:
                break
        if not following:
            break
        at += following
