"""Giving a cross compiler the image's include folders, by rewriting the table that is built into it.

Flags or variables mostly work, but change the meaning of -nostdinc, --sysroot and C_INCLUDE_PATH.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from builder.containers.facts import IncludeFolder
from builder.containers.twin.host_tools import HostTools
from builder.errors import NotReadyError

# GCC's struct default_include: folder, component, C++ only, C++ aware, under the sysroot, multilib.
_ENTRY = struct.Struct("<QQ????4x")
_SEPARATOR = "|"


def set_include_folders(compiler: Path, folders: Sequence[IncludeFolder], tools: HostTools) -> None:
    # The names need room in the loaded program. patchelf makes it, as a long run path that is then cut up.
    names = "".join(_SEPARATOR + folder.path for folder in folders)
    tools.adopt(compiler, run_path_suffix=names)
    with compiler.open("r+b") as file:
        elf = ELFFile(file)
        symbols, strings = elf.get_section_by_name(".dynsym"), elf.get_section_by_name(".dynstr")
        assert isinstance(symbols, SymbolTableSection) and strings is not None
        start = strings.data().rindex(names.encode())
        table = _table_symbol(symbols, strings.data())
        if elf["e_type"] != "ET_EXEC" or table is None or table[1] < (len(folders) + 1) * _ENTRY.size:
            raise NotReadyError(f"{compiler.name} cannot take the image's {len(folders)} include folders")
        entries, address = b"", strings["sh_addr"] + start + 1
        for folder in folders:
            is_cxx_aware = folder.cxx_only or folder.path.startswith("/usr/local/")
            entries += _ENTRY.pack(address, 0, folder.cxx_only, is_cxx_aware, folder.under_sysroot, False)
            address += len(folder.path.encode()) + 1
        table_offset = next(elf.address_offsets(table[0]))
        file.seek(strings["sh_offset"] + start)
        file.write(names.replace(_SEPARATOR, "\0").encode())
        file.seek(table_offset)
        file.write(entries.ljust(table[1], b"\0"))


def _table_symbol(symbols: SymbolTableSection, strings: bytes) -> tuple[int, int] | None:
    """Address and size. Read raw: parsing all 30,000 symbols one by one takes seconds."""
    name = strings.find(b"cpp_include_defaults\0")
    found = ((value, size) for at, value, size in struct.iter_unpack("<I4xQQ", symbols.data()) if at == name)
    return next(found, None)
