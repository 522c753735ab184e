"""The native code in one file of a wheel: an ELF file, or the members of a static archive."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from builder.wheel.audit.elf import ELF_MAGIC, EM_RISCV, ET_DYN, ET_EXEC, ET_REL, DamagedError, Elf, Window

ARCHIVE_MAGIC = b"!<arch>\n"

_OTHER_OBJECTS = {b"\xcf\xfa\xed\xfe": "a Mach-O object", b"\xce\xfa\xed\xfe": "a Mach-O object"}
_COFF_MACHINES = (b"\x64\x86", b"\x4c\x01", b"\x64\xaa")
_FLOAT_ABIS = ("lp64 (soft-float)", "lp64f", "lp64d", "lp64q")
_EF_RISCV_RVE = 8


@dataclass(frozen=True, eq=False)
class Binary:
    file: str
    member: str | None
    """Its name in the static archive that `file` is."""
    elf: Elf | None
    """None unless it is readable riscv64 code."""
    defect: str | None = None
    """What it is, if not riscv64 with the lp64d ABI."""

    @property
    def is_linked(self) -> bool:
        """Whether the kernel or the loader would map it: not an object file, nor debug information."""
        if self.elf is None or self.member is not None:
            return False
        return self.elf.type in (ET_EXEC, ET_DYN) and bool(self.elf.code or self.elf.linkage.symbols)

    @property
    def is_program(self) -> bool:
        if self.elf is None or not self.is_linked:
            return False
        if self.elf.type == ET_EXEC or self.elf.linkage.pie:
            return True
        # Some libraries, like libc and libcap, name an interpreter so that they can print their version.
        named_like_library = self.elf.linkage.soname or re.search(r"\.so(\.\d+)*$", self.file)
        return self.elf.interpreter is not None and not named_like_library


def binaries_in(file: str, data: Window) -> Iterator[Binary]:
    if data.read(0, len(ELF_MAGIC)) == ELF_MAGIC:
        yield _binary(file, None, data)
        return
    try:
        for name, member in _archive_members(data):
            magic = member.read(0, min(4, member.size))
            if magic == ELF_MAGIC:
                yield _binary(file, name, member)
            elif magic in _OTHER_OBJECTS:
                yield Binary(file, name, None, _OTHER_OBJECTS[magic])
            elif magic[:2] in _COFF_MACHINES and name.endswith((".o", ".obj", ".dll")):
                yield Binary(file, name, None, "a Windows object")
    except DamagedError:
        yield Binary(file, None, None, "a truncated or damaged static archive")


def _binary(file: str, member: str | None, data: Window) -> Binary:
    try:
        width, byte_order = data.read(4, 2)
        (machine,) = data.unpack(">H" if byte_order == 2 else "<H", 18)
        if machine != EM_RISCV:
            return Binary(file, member, None, f"built for {_machine_name(machine)}")
        if (width, byte_order) != (2, 1):
            kind = "big-endian RISC-V" if byte_order == 2 else "riscv32"
            return Binary(file, member, None, f"built for {kind}")
        elf = Elf(data)
        (flags,) = data.unpack("<I", 48)
    except DamagedError:
        return Binary(file, member, None, "a truncated or damaged ELF file")
    abi = "lp64e" if flags & _EF_RISCV_RVE else _FLOAT_ABIS[flags >> 1 & 3]
    # `ld -b binary` wraps data in an object with no ABI, which links with any.
    if abi == "lp64d" or (elf.type == ET_REL and not elf.code):
        return Binary(file, member, elf)
    return Binary(file, member, None, f"built for the {abi} ABI")


def _machine_name(machine: int) -> str:
    from elftools.elf.enums import ENUM_E_MACHINE

    names = (name for name, number in ENUM_E_MACHINE.items() if number == machine)
    name = next(names, f"machine {machine}").removeprefix("EM_").lower()
    return "i386" if name == "386" else name


def _archive_members(data: Window) -> Iterator[tuple[str, Window]]:
    at, long_names = len(ARCHIVE_MAGIC), data.part(0, 0)
    while at < data.size:
        raw_name, size, end = data.unpack("16s32x10s2s", at)
        if end != b"`\n" or not size.strip().isdigit():
            raise DamagedError
        name, member = raw_name.decode(errors="replace").rstrip(), data.part(at + 60, int(size))
        at += 60 + member.size + member.size % 2
        if name == "//":
            long_names = member
        elif re.fullmatch(r"/[0-9]+", name):
            yield long_names.text(int(name[1:]), 512).partition("\n")[0].rstrip("/"), member
        elif re.fullmatch(r"#1/[0-9]+", name):  # BSD puts a long name before the data
            length = int(name[3:])
            yield member.text(0, length), member.part(length, member.size - length)
        elif not name.startswith("/"):
            yield name.rstrip("/"), member
