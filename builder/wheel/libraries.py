"""Which of the libraries that upstream's wheel uses a wheel does without.

Names decide first. Where a name is missing, the symbols that upstream takes from that library decide, since
it may be linked statically, go by another name, or be of no use to upstream either.
"""

import mmap
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile

from builder.wheel.audit.elf import ELF_MAGIC, ET_DYN, ET_EXEC, DamagedError, Elf, Window
from builder.wheel.reader import open_wheel

_BUNDLED = re.compile(r"(?:^|/)[^/]*\.libs/[^/]+$|(?:^|/)lib[^/]*-[0-9a-f]{8}[\d.]*\.so[\d.]*$")
_RUNTIME = re.compile(
    r"c|m|mvec|dl|rt|pthread|util|nsl|anl|resolv|crypt|ld-linux.*|python3.*"
    r"|gcc_s|atomic|unwind|stdc\+\+|c\+\+(abi)?|gfortran|quadmath"
)
"""What a compiler links by itself. That differs by architecture and release, and is no feature."""
_OPENMP = re.compile(r"[gi]?omp\d*")
_MESSAGE = re.compile(rb"(?<=\0)[A-Za-z][!-~]* [ -~]{20,200}(?=\0)")
_SAMPLE = 40
_MOST_SYMBOLS = 0.8
_FEWEST_MESSAGES = 5
"""Any two files may share one or two, such as the compiler's name."""
_MANY_MESSAGES = 0.3
"""The linker leaves out the parts of a static library that nothing calls."""


def library_name(filename: str) -> str:
    """`libjpeg-8a13c6e0.so.62.4.0` is `jpeg`: no hash of repair's, and no version after `.so`."""
    stem = re.sub(r"(?:-[0-9a-f]{8})+(?=\.|$)|\.so(?:\..*)?$", "", PurePosixPath(filename).name)
    return stem.removeprefix("lib")


def is_bundled(member: str) -> bool:
    """Whether repair copied this file in. A project may choose the folder, but not the hash in the name."""
    return _BUNDLED.search(member) is not None


def is_runtime(name: str) -> bool:
    return _RUNTIME.fullmatch(name) is not None


def is_among(name: str, others: Iterable[str]) -> bool:
    return any(_is_same_library(name, other) for other in others)


def _is_same_library(one: str, other: str) -> bool:
    """Distributions add versions and flavours to a name: `png16`, `hdf5_serial`, `openblasp-r0.3`."""
    if _OPENMP.fullmatch(one) and _OPENMP.fullmatch(other):
        return True
    names = (re.sub(r"(?<=[a-z]{6})[opw]\b|-r(?=\d)", "", name.lower()) for name in (one, other))
    short, long = sorted((set(re.findall(r"[a-z]+", name)) for name in names), key=len)
    return bool(short) and short <= long


@dataclass(frozen=True)
class NativeFile:
    """A program or a shared object of a wheel."""

    member: str
    elf: Elf
    content: mmap.mmap

    @property
    def name(self) -> str:
        return library_name(self.member)

    @property
    def needed(self) -> set[str]:
        return set(map(library_name, self.elf.linkage.needed))

    @property
    def is_library(self) -> bool:
        """As opposed to a program, or a module of Python's."""
        name = PurePosixPath(self.member).name
        uses_python = any(symbol.startswith(("Py", "_Py")) for symbol in self.elf.linkage.imports)
        return name.startswith("lib") and ".so" in name and not uses_python

    @property
    def is_from_a_distribution(self) -> bool:
        """Packagers move the debug sections to another file, and leave this pointer."""
        return self.holds(b".gnu_debuglink")

    def holds(self, text: bytes) -> bool:
        return self.content.find(text + b"\0", 0) >= 0

    def defines(self, symbol: str) -> bool:
        return symbol not in self.elf.linkage.imports and self.holds(symbol.encode())


@contextmanager
def native_files(path: Path) -> Iterator[list[NativeFile]]:
    with ExitStack() as stack, open_wheel(path) as wheel, TemporaryFile() as spool:
        found = []
        for member, entry in wheel.files.items():
            if next(wheel.chunks(entry, len(ELF_MAGIC)), b"") != ELF_MAGIC:
                continue
            # Each file starts where a mapping can.
            start = spool.seek(-spool.tell() % mmap.ALLOCATIONGRANULARITY, 1)
            spool.writelines(wheel.chunks(entry))
            spool.flush()
            size = spool.tell() - start
            with suppress(DamagedError):
                elf = Elf(Window(spool.fileno(), start, size))
                if elf.type in (ET_EXEC, ET_DYN):
                    content = mmap.mmap(spool.fileno(), size, offset=start, access=mmap.ACCESS_READ)
                    found.append(NativeFile(member, elf, stack.enter_context(content)))
        yield found


def lacking_libraries(our_wheel: Path, their_wheel: Path) -> set[str]:
    """From upstream's own code, through the libraries that upstream built, to those of the system."""
    with native_files(our_wheel) as ours, native_files(their_wheel) as theirs:
        shipped = {file.name for file in ours}
        from_the_system = set().union(*(file.needed for file in ours)) - shipped
        bundled = {file.name: file for file in theirs if is_bundled(file.member)}
        pending = [file for file in theirs if not is_bundled(file.member)]
        own = {file.name for file in pending}  # these are compared as modules
        lacking = set()
        followed = set()
        while pending:
            user = pending.pop()
            for name in sorted(user.needed - own):
                if is_runtime(name) or is_among(name, from_the_system):
                    continue
                library = bundled.get(name)
                if not is_among(name, shipped) and not _has_its_code(ours, user, name, bundled):
                    lacking.add(name)
                elif library and name not in followed and not library.is_from_a_distribution:
                    # What a distribution's library needs in turn is that distribution's choice.
                    followed.add(name)
                    pending.append(library)
        return lacking


def _has_its_code(
    ours: Sequence[NativeFile], user: NativeFile, name: str, bundled: dict[str, NativeFile]
) -> bool:
    """Whether our files have what `user` takes from the library `name`."""
    symbols = [symbol.encode() for symbol in _symbols_taken(user, name, bundled)]
    if not symbols or _share_held(ours, symbols) >= _MOST_SYMBOLS:
        return True
    # A stripped file has no names, but still the library's messages.
    messages = _MESSAGE.findall(bundled[name].content) if name in bundled else []
    return len(messages) >= _FEWEST_MESSAGES and _share_held(ours, messages) >= _MANY_MESSAGES


def _symbols_taken(user: NativeFile, name: str, bundled: dict[str, NativeFile]) -> list[str]:
    """A symbol with a version names its library. Any other belongs to whichever defines it."""
    owners = {symbol: library_name(soname) for symbol, soname in user.elf.versioned_imports().items()}
    taken = [symbol for symbol, owner in owners.items() if owner == name]
    for symbol in user.elf.linkage.imports - owners.keys():
        if symbol.startswith(("Py", "_Py")):
            continue
        if name in bundled:
            is_its_own = bundled[name].defines(symbol)
        else:
            is_its_own = not any(library.defines(symbol) for library in bundled.values())
        if is_its_own:
            taken.append(symbol)
    return taken


def _share_held(files: Sequence[NativeFile], texts: Sequence[bytes]) -> float:
    sample = sorted(texts)[:: max(1, len(texts) // _SAMPLE)]
    held = [text for text in sample if any(file.holds(text) for file in files)]
    return len(held) / len(sample)
