"""Telling instructions from data that lies among them, with whatever a file still says about itself."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from builder.wheel.audit.elf import ET_REL, PT_GNU_EH_FRAME, STT_FUNC, STT_OBJECT, DamagedError, Elf
from builder.wheel.audit.instructions import CHUNK, Instruction, call_targets, decode

NEARBY = 256
"""Bytes decoded on either side of a word in question."""

_BRANCH_REACH = 4096
_R_RISCV_RELATIVE = 3
_EH_FRAME_HEADER = b"\x01\x1b\x03\x3b"  # version 1, with the table encoding that every linker uses


class _Span(NamedTuple):
    start: int
    end: int
    name: int = 0
    """An offset into the symbols' names."""


def _last(spans: list[_Span], at: int) -> _Span | None:
    index = bisect_right(spans, at, key=lambda span: span.start)
    return spans[index - 1] if index else None


def _covering(spans: list[_Span], at: int) -> _Span | None:
    span = _last(spans, at)
    return span if span and at < span.end else None


class CodeMap:
    """Positions are offsets in the file. Building one reads every symbol, so wait for a reason to."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._table = elf.symbols or elf.linkage.symbols
        self._sections = [_Span(*span) for span in elf.code]
        self._functions: list[_Span] = []
        self._objects: list[_Span] = []
        self._marks: dict[int, bool] = {}
        """Where the assembler noted that instructions ($x, True) or data ($d) begin."""
        self._read_symbols()
        self._mark_places = sorted(self._marks)
        self._entries = {function.start for function in self._functions}
        with suppress(DamagedError):  # only exceptions need that table; the code is judged without it
            self._functions += [span for span in self._unwound() if span.start not in self._entries]
        self._entries |= {function.start for function in self._functions}
        self._functions.sort()
        self._objects.sort()
        self._called: dict[int, set[int]] = {}
        self._pointed_at: set[int | None] | None = None

    def place_of(self, at: int) -> str:
        function = self._function_at(at)
        return f"in {function}" if function else f"at file offset {at:#x}"

    def _function_at(self, at: int) -> str | None:
        function = _last(self._functions, at)
        section = _covering(self._sections, at)
        if not (function and function.name and section and self._table):
            return None
        # Assembly often leaves the size out. Only a full symbol table shows that nothing else lies between.
        unsized = function.start == function.end and self._elf.symbols and function.start >= section.start
        return self._table.names.text(function.name, 200) if at < function.end or unsized else None

    def is_code(self, at: int, *, beyond_doubt: bool = False) -> bool:
        """Whether an instruction that can be executed starts here.

        Where nothing says, a word counts if it lies in a plausible run of instructions. That is enough for
        one rare bit pattern; for patterns as common as whole extensions, ask for `beyond_doubt`.
        """
        if _covering(self._objects, at):
            return False
        nearby = self._decode(at, NEARBY)
        index = next((index for index, found in enumerate(nearby) if found.at == at), None)
        if index is None:
            return False  # the second half of one instruction and the first of the next
        in_function, mark = _covering(self._functions, at) is not None, self._mark_before(at)
        if mark is not None and self._marks[mark] and in_function:
            return True
        first = index
        while first and nearby[first].at not in self._entries and nearby[first - 1].falls_through:
            first -= 1
        lead = nearby[first : index + 1]
        if lead[0].at in self._entries and all(found.flow != "call" for found in lead):
            return True
        before = nearby[first - 1] if first and lead[0].at not in self._entries else None
        # `.word` is also how one writes an instruction that the assembler does not know.
        if mark is not None and not self._marks[mark] and not self._runs_into(mark, lead):
            return False
        if (before and before.flow == "invalid") or not (run := self._run_from(nearby[index:])):
            return False
        if before and mark is None and self._is_jumped_over(before, at, run[-1].at):
            return False
        if in_function:
            return True
        if beyond_doubt and any(found.flow == "invalid" for found in nearby):
            return False
        return not any(self._is_called(found.at) for found in run[1:])

    def _decode(self, at: int, reach: int) -> list[Instruction]:
        section, function = _covering(self._sections, at), _last(self._functions, at)
        if section is None:
            return []
        # Data can end in what looks like half an instruction, so start at a known boundary if there is one.
        mark = self._mark_before(at)
        code_mark = mark if mark is not None and self._marks[mark] else 0
        boundary = max(section.start, function.start if function else 0, code_mark)
        start, end = max(boundary, at - reach), min(section.end, at + reach)
        return list(decode(self._elf.data.read(start, end - start), start, aligned=start == boundary))

    def _mark_before(self, at: int) -> int | None:
        index, section = bisect_right(self._mark_places, at), _covering(self._sections, at)
        if index and section and self._mark_places[index - 1] >= section.start:
            return self._mark_places[index - 1]
        return None

    def _runs_into(self, mark: int, lead: list[Instruction]) -> bool:
        """Whether execution falls from marked instructions into marked data."""
        previous = [found for found in lead if found.at < mark][-1:]
        if not previous or _covering(self._functions, mark) is None:
            return False
        earlier = self._mark_before(previous[0].at)
        return earlier is not None and self._marks[earlier]

    def _run_from(self, following: list[Instruction]) -> list[Instruction]:
        """The instructions up to the next jump or call; none if they run into something that is not code."""
        for count, found in enumerate(following):
            if found.flow in ("invalid", "padding") or (count and found.at in self._entries):
                return []
            if found.flow == "call" or not found.falls_through:
                return following[: count + 1]
        reached_the_end = following[-1].at - following[0].at < NEARBY - 8
        return [] if reached_the_end else following

    def _is_jumped_over(self, before: Instruction, at: int, last: int) -> bool:
        if before.flow != "jump" or before.target is None or not at < before.target <= last:
            return False
        function = _covering(self._functions, at)
        if function and function.end - function.start > _BRANCH_REACH:
            return False
        around = self._decode(at, _BRANCH_REACH)
        own = takewhile(lambda found: function is None or found.at < function.end, around)
        return not any(
            before.at < found.target <= at if found.target else found.flow == "indirect" and found.at < at
            for found in own
        )

    def _is_called(self, at: int) -> bool:
        """Whether a function starts here, going by the calls and pointers that lead to it."""
        if self._pointed_at is None:
            relocations = self._elf.linkage.relocations
            rows = relocations.rows("<8xI4xQ") if relocations else ()
            self._pointed_at = {
                self._elf.offset_of(value) for kind, value in rows if kind == _R_RISCV_RELATIVE
            }
        blocks = range(at // CHUNK - 1, at // CHUNK + 2)  # `jal` reaches 1 MiB
        for block in blocks:
            if block not in self._called:
                spans = [(max(a, block * CHUNK), min(b, (block + 1) * CHUNK)) for a, b in self._elf.code]
                self._called[block] = {to for span in spans for to in call_targets(self._elf.data, *span)}
        return at in self._pointed_at or any(at in self._called[block] for block in blocks)

    def _read_symbols(self) -> None:
        if self._table is None:
            return
        elf, names = self._elf, self._table.names.read(0, self._table.names.size)
        for name, info, section, value, size in self._table:
            kind = info & 0xF
            is_mark = kind == 0 and names.startswith((b"$x", b"$d"), name)
            if not section or not (is_mark or kind in (STT_FUNC, STT_OBJECT)) or name >= len(names):
                continue
            if elf.type == ET_REL:
                at = elf.sections[section].offset + value if section < len(elf.sections) else None
            else:
                at = elf.offset_of(value)
            if at is None:
                continue
            if is_mark:
                self._marks[at] = names.startswith(b"$x", name) or self._marks.get(at, False)
            else:
                (self._functions if kind == STT_FUNC else self._objects).append(_Span(at, at + size, name))

    def _unwound(self) -> Iterator[_Span]:
        """The functions in the unwinder's table, which stripping leaves in place."""
        header = self._elf.segment(PT_GNU_EH_FRAME)
        if header is None or self._elf.data.read(header.offset, 4) != _EH_FRAME_HEADER:
            return
        (count,) = self._elf.data.unpack("<I", header.offset + 8)
        for function, entry in self._elf.data.part(header.offset + 12, 8 * count).rows("<ii"):
            start, entry_at = (self._elf.offset_of(header.address + step) for step in (function, entry))
            if start is not None and entry_at is not None:
                yield _Span(start, start + self._elf.data.unpack("<I", entry_at + 12)[0])
