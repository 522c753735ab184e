"""What a wheel has put into an empty environment: the modules, libraries and programs to test."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder.pythons import is_free_threaded, minor_of
from builder.wheel.audit.binaries import ARCHIVE_MAGIC, binaries_in
from builder.wheel.audit.elf import ELF_MAGIC, DamagedError, Linkage, Window
from builder.wheel.install import site_packages

_MODULE_FILE = re.compile(r"((?:[^\W\d]\w*/)*[^\W\d]\w*)(?:\.py|(?:\.abi3t?|\.cpython-[\w-]+)?\.so)")


@dataclass(frozen=True)
class LinkedFile:
    path: PurePosixPath
    """From the environment's root."""
    name: str
    """From site-packages if it lies there, and so as in the wheel."""
    is_program: bool
    soname: str | None
    needed: frozenset[str]
    imports: frozenset[str]
    exports: frozenset[str]


@dataclass(frozen=True)
class InstalledWheel:
    has_native_code: bool
    linked: tuple[LinkedFile, ...]
    importable: frozenset[str]
    """The dotted name of every file that is named like a module. A package's ends in `.__init__`."""

    @property
    def extension_modules(self) -> dict[str, LinkedFile]:
        """A library for ctypes or cffi may have a module's name, and even an idle entry point."""
        shipped = {name for file in self.linked for name in (file.path.name, file.soname)}
        modules = {}
        for file in self.linked:
            module = (_module_name(file.name) or "").removesuffix(".__init__")
            last = module.rpartition(".")[2]
            entries = {f"PyInit_{last}", f"PyModExport_{last}"}
            entries |= {"PyInitU_" + last.encode("punycode").decode().replace("-", "_")}
            uses_python = any(name.startswith(("Py", "_Py")) for name in file.imports)
            if module and entries & file.exports and (uses_python or file.needed & shipped):
                modules[module] = file
        return dict(sorted(modules.items()))

    @property
    def outermost(self) -> list[str]:
        """The packages and modules that lie in no package of the wheel, though perhaps in a namespace."""
        packages = {name.removesuffix(".__init__") for name in self.importable if name.endswith(".__init__")}
        libraries = {_module_name(file.name) for file in self.linked} - self.extension_modules.keys()
        names = {name.removesuffix(".__init__") for name in self.importable - libraries} | packages
        return sorted(name for name in names if packages.isdisjoint(_parents(name)))

    @property
    def roots(self) -> list[LinkedFile]:
        """Loading these loads all the others."""
        needed = {name for file in self.linked for name in file.needed - {file.soname}}
        return [file for file in self.linked if file.is_program or file.path.name not in needed]

    @property
    def needs_from_outside(self) -> set[str]:
        shipped = {name for file in self.linked for name in (file.path.name, file.soname)}
        return {name for file in self.linked for name in file.needed if name not in shipped}

    def lent_to(self, borrower: LinkedFile) -> set[str]:
        """The symbols that it, or a library that it needs, can have from another file of the wheel."""
        wanted = borrower.imports.union(*(f.imports for f in self.linked if f.path.name in borrower.needed))
        return {name for file in self.linked for name in wanted & file.exports}


def read_installed(environment: Path, python: str) -> InstalledWheel:
    """Call this before anything else is installed there, and before a container has seen the folder."""
    site = f"{site_packages(python)}/"
    own_tag = f".cpython-3{minor_of(python)}{'t' if is_free_threaded(python) else ''}-"
    has_native_code, linked, importable = False, [], set()
    for file in sorted(filter(Path.is_file, environment.rglob("*"))):
        path = PurePosixPath(file.relative_to(environment))
        name = str(path).removeprefix(site)
        if re.search(r"\.cpython-[\w-]+\.so$", name) and own_tag not in name:
            continue  # one wheel may hold a module for each Python
        if str(path).startswith(site) and (module := _module_name(name)):
            importable.add(module)
        with file.open("rb") as opened:
            if not opened.read(len(ARCHIVE_MAGIC)).startswith((ELF_MAGIC, ARCHIVE_MAGIC)):
                continue
            has_native_code = True
            for binary in binaries_in(name, Window(opened.fileno(), 0, os.fstat(opened.fileno()).st_size)):
                if binary.elf and binary.is_linked:
                    linkage = binary.elf.linkage
                    links = (frozenset(linkage.needed), linkage.imports, frozenset(_exports(linkage)))
                    linked.append(LinkedFile(path, name, binary.is_program, linkage.soname, *links))
    return InstalledWheel(has_native_code, tuple(linked), frozenset(importable))


def _exports(linkage: Linkage) -> Iterator[str]:
    with suppress(DamagedError):  # the loader will say so
        if table := linkage.symbols:
            names = table.names.read(0, table.names.size)
            for start, _, section, _, _ in table:
                if section:
                    yield names[start : names.find(b"\0", start)].decode(errors="replace")


def _module_name(file: str) -> str | None:
    match = _MODULE_FILE.fullmatch(file)
    return match[1].replace("/", ".") if match else None


def _parents(module: str) -> Iterator[str]:
    while module := module.rpartition(".")[0]:
        yield module
