"""RISC-V machine code: where instructions start, which extension has them, and where they jump.

Nothing here loops over all instructions in Python. Whole megabytes go through `bytes.translate`, integer
arithmetic and regular expressions, and only the few words that stand out are decoded.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from importlib.resources import files
from typing import Literal, NamedTuple

from builder.wheel.audit.elf import Window

BASELINE = "rv64gc"
CHUNK = 1 << 20
COUNTERS = {0x00: "rdcycle", 0x20: "rdinstret"}

# csrrs, csrrc, csrrsi or csrrci of CSR 0xC00 or 0xC02. The search is fastest from its one fixed byte.
_COUNTER_READ = re.compile(rb"\xc0(?<=[\x73\xf3][\x20-\x3f\x60-\x7f][\x00\x20]\xc0)")


def _table(function: Callable[[int], int]) -> bytes:
    return bytes(map(function, range(256)))


_IS_LONG = _table(lambda byte: 0xFF if byte & 3 == 3 else 0)
_OPCODE = _table(lambda byte: byte >> 2 & 0x1F)
_FUNCT3 = _table(lambda byte: (byte >> 4 & 7) << 5)
_FUNCT7 = _table(lambda byte: byte >> 1)


Flow = Literal["next", "branch", "call", "jump", "indirect", "stop", "padding", "invalid"]
"""`indirect` jumps through a register, and `stop` is a return or a trap."""


class Instruction(NamedTuple):
    at: int
    size: int
    flow: Flow
    target: int | None

    @property
    def falls_through(self) -> bool:
        return self.flow in ("next", "branch", "call")


@functools.cache
def _encodings() -> dict[int, list[tuple[int, int, str]]]:
    """Mask, value and extension, by opcode."""
    by_opcode = defaultdict(list)
    for line in files(__package__).joinpath("encodings.txt").read_text(encoding="utf-8").splitlines():
        if fields := line.partition("#")[0].split():
            bits = "".join(fields[1:])
            mask, value = int(bits.replace("0", "1").replace(".", "0"), 2), int(bits.replace(".", "0"), 2)
            for opcode in range(3, 128, 4):
                if opcode & mask == value & 0x7F:
                    by_opcode[opcode].append((mask, value, fields[0]))
    return dict(by_opcode)


@functools.lru_cache(maxsize=1 << 16)
def extension_of(word: int) -> str | None:
    """The extension that has this 32-bit instruction, BASELINE, or None if it is no known instruction."""
    return next(
        (name for mask, value, name in _encodings().get(word & 0x7F, ()) if word & mask == value), None
    )


@functools.cache
def _suspects() -> re.Pattern[str]:
    """Matches the character made of funct7, funct3 and opcode, if those may be an extension's."""
    keys = {
        funct7 << 8 | funct3 << 5 | opcode >> 2
        for opcode, encodings in _encodings().items()
        for mask, value, name in encodings
        if name != BASELINE
        for funct3 in range(8)
        if funct3 & mask >> 12 == value >> 12 & 7
        for funct7 in range(128)
        if funct7 & mask >> 25 == value >> 25
    }
    return re.compile(f"[{re.escape(''.join(map(chr, sorted(keys))))}]")


def _long_starts(code: bytes) -> bytes:
    """For each halfword, 0xFF if a 32-bit instruction starts there.

    Such an instruction's low bits are 11. Any other halfword ends an instruction, so in a run of
    halfwords with 11, every second one is a start.
    """
    return code[0::2].translate(_IS_LONG).replace(b"\xff\xff", b"\xff\0")


def _chunks(data: Window, start: int, end: int) -> Iterator[tuple[int, bytes, bytes]]:
    """Offset, bytes and `_long_starts` of pieces that hold whole instructions."""
    while end - start >= 4:
        code = data.read(start, min(CHUNK, end - start) & ~1)
        starts = _long_starts(code)
        if starts[-1]:
            code, starts = code[:-2], starts[:-1]
        yield start, code, starts
        start += len(code)


def beyond_baseline(data: Window, start: int, end: int) -> Iterator[tuple[int, str]]:
    """The offset and extension of each word that would be an instruction outside rv64gc, if it is code."""
    for offset, code, starts in _chunks(data, start, end):
        opcodes, funct3s = code[0::2].translate(_OPCODE), code[1::2].translate(_FUNCT3)
        # Halfwords that start no 32-bit instruction become 0, which reads as a plain `lb`.
        low = (int.from_bytes(opcodes) | int.from_bytes(funct3s)) & int.from_bytes(starts)
        keys = bytearray(len(code))
        keys[0::2], keys[1::2] = low.to_bytes(len(starts)), code[3::2].translate(_FUNCT7) + b"\0"
        for match in _suspects().finditer(keys.decode("utf-16-le")):
            at = 2 * match.start()
            extension = extension_of(int.from_bytes(code[at : at + 4], "little"))
            if extension and extension != BASELINE:
                yield offset + at, extension


def counter_reads(data: Window, start: int, end: int) -> Iterator[tuple[int, str]]:
    """The offset and name of each even-placed word that looks like `rdcycle` or `rdinstret`."""
    for offset in range(start, end, CHUNK):
        code = data.read(offset, min(CHUNK + 2, end - offset))
        for match in _COUNTER_READ.finditer(code):
            at = match.start() - 3
            if at % 2 == 0:
                yield offset + at, COUNTERS[code[at + 2]]


def call_targets(data: Window, start: int, end: int) -> Iterator[int]:
    """Where each `jal ra` leads."""
    for offset, code, starts in _chunks(data, start, end):
        for match in re.finditer(b"\xef", code):
            at = match.start()
            if at % 2 == 0 and starts[at // 2] and not code[at + 1] & 0x0F:
                yield offset + at + _jal_distance(int.from_bytes(code[at : at + 4], "little"))


def decode(code: bytes, offset: int, aligned: bool) -> Iterator[Instruction]:
    """The instructions in `code`, which lies at `offset` and starts with a whole one if `aligned`."""
    at = 0 if aligned else 2 * (code[0::2].translate(_IS_LONG).find(0) + 1)
    while at + (size := 4 if code[at : at + 1].translate(_IS_LONG) == b"\xff" else 2) <= len(code):
        word = int.from_bytes(code[at : at + size], "little")
        flow, distance = _long_flow(word) if size == 4 else _short_flow(word)
        yield Instruction(offset + at, size, flow, None if distance is None else offset + at + distance)
        at += size


def _jal_distance(word: int) -> int:
    return (word >> 20 & 0x7FE | word >> 9 & 0x800 | word & 0xFF000) - (word >> 11 & 0x100000)


def _branch_distance(word: int) -> int:
    return (word >> 7 & 0x1E | word >> 20 & 0x7E0 | word << 4 & 0x800) - (word >> 19 & 0x1000)


def _short_jump_distance(half: int) -> int:
    low = half >> 2 & 0xE | half >> 7 & 0x10 | half << 3 & 0x20 | half >> 1 & 0x340
    return (low | half << 1 & 0x80 | half << 2 & 0x400) - (half >> 1 & 0x800)


def _short_branch_distance(half: int) -> int:
    return (half >> 2 & 6 | half >> 7 & 0x18 | half << 3 & 0x20 | half << 1 & 0xC0) - (half >> 4 & 0x100)


def _long_flow(word: int) -> tuple[Flow, int | None]:
    opcode, rd, rs1 = word & 0x7F, word >> 7 & 31, word >> 15 & 31
    if extension_of(word) is None:
        return "invalid", None
    if opcode == 0x63:
        return "branch", _branch_distance(word)
    if opcode == 0x6F:
        return "call" if rd else "jump", _jal_distance(word)
    if opcode == 0x67:
        return "call" if rd else "stop" if rs1 == 1 else "indirect", None
    return "stop" if word in (0x00100073, 0xC0001073) else "next", None  # ebreak, unimp


def _short_flow(half: int) -> tuple[Flow, int | None]:
    if half == 0:
        return "padding", None
    if half & 0xE003 == 0xA001:
        return "jump", _short_jump_distance(half)
    if half & 0xC003 == 0xC001:
        return "branch", _short_branch_distance(half)
    if half in (0x8082, 0x9002):  # ret, ebreak
        return "stop", None
    if half & 0xE07F == 0x8002:
        return "call" if half & 0x1000 else "indirect", None
    return "next", None
