"""How a riscv64 wheel differs from upstream's wheel of the same version for another architecture."""

import re
from collections.abc import Iterable, Iterator
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import Literal, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from builder.pythons import BuildKind, kind_of_tag
from builder.record import WheelDifference
from builder.wheel.audit.elf import ELF_MAGIC, ET_DYN, ET_EXEC, DamagedError, Elf, Window
from builder.wheel.metadata import requires_dist
from builder.wheel.reader import OpenWheel, WheelName, open_wheel

MUCH_LARGER, WORTH_SAYING = 3, 1 << 20
"""A size is a difference from this factor on, and this many bytes more."""

_NAMES_SHOWN = 8
_BUNDLED = re.compile(r"(?:^|/)[^/]*\.libs/[^/]+$")
_LICENSE = re.compile(r"(?i)\.dist-info/(?:licenses/|[^/]*(?:licen[cs]e|copying|notice))")
_ARCHITECTURE = re.compile(r"x86[_-]64|amd64|aarch64|riscv64(?:gc)?")
_ABI = re.compile(r"\.(?:cpython-[\w-]+|abi3t?)(?=\.so$)")
_PYTHON = re.compile(r"(?<=cpython-)3\d+t?")
_LEFT_BY_A_BUILD = re.compile(r"\.(?:c|cc|cpp|cxx|o|pyc|dep)$|(?:^|/)\.[^/]+$")
_ONLY_X86 = re.compile(
    r"(?i)(?<![a-z])(?:aesni|p?clmul\w*|s?sse\d*|avx\w*|fma\d?|mmx|bmi2?|x86(?![_-]64)|x64|haswell|skylake\w*"
    r"|quadmath|mvec)(?![a-z])"
)
Kind = Literal["module", "program", "data", "library", "license", "requirement"]


@dataclass(frozen=True)
class Outline:
    """What a wheel holds, under names that are the same for every architecture and Python."""

    name: WheelName
    modules: frozenset[str]
    programs: frozenset[str]
    data: frozenset[str]
    licenses: frozenset[str]
    requirements: frozenset[str]
    bundled: frozenset[str]
    """The libraries that repair copied in, as `-l` names them."""
    linked: frozenset[str]
    """The libraries that the project's own code links, bundled or not."""
    linked_by_all: frozenset[str]
    size: int
    stripped_size: int = 0
    """Of the project's own native files that have no debug sections."""

    @property
    def kind(self) -> BuildKind:
        return kind_of_tag(self.name.python, self.name.abi)

    def shared_with(self, other: "Outline") -> "Outline":
        return replace(
            self,
            modules=self.modules & other.modules,
            programs=self.programs & other.programs,
            data=self.data & other.data,
            linked=self.linked & other.linked,
        )


def library_name(filename: str) -> str:
    """`libjpeg-8a13c6e0.so.62.4.0` is `jpeg`: no hash of repair's, and no version after `.so`."""
    stem = re.sub(r"(?:-[0-9a-f]{8})+(?=\.|$)|\.so(?:\..*)?$", "", PurePosixPath(filename).name)
    return stem.removeprefix("lib")


def outline_of(path: Path) -> Outline:
    found: dict[str, set[str]] = {kind: set() for kind in ("module", "program", "data", "license", "library")}
    links: list[set[str]] = []
    stripped_size = 0
    with open_wheel(path) as wheel:
        for member in wheel.files:
            name = re.sub(r"^[^/]+\.data/(?:(?:plat|pure)lib/)?", "", member)
            if _LICENSE.search(member):
                found["license"].add(PurePosixPath(member).name)
            elif _BUNDLED.search(member):
                found["library"].add(library_name(member))
            elif not member.startswith(f"{wheel.dist_info}/") and not _LEFT_BY_A_BUILD.search(member):
                kind = "data"
                if native := _native_file(wheel, member):
                    kind = "program" if native.is_program else "module"
                    links.append(native.needed)
                    stripped_size += native.is_stripped * wheel.files[member].file_size
                if re.match(r"[^/]+\.data/scripts/", member):
                    kind = "program"
                found[kind].add(_PYTHON.sub("3", _ARCHITECTURE.sub("ARCH", _ABI.sub("", name))))
        return Outline(
            name=wheel.name,
            modules=frozenset(found["module"]),
            programs=frozenset(found["program"] | _commands(wheel)),
            data=frozenset(found["data"]),
            licenses=frozenset(found["license"]),
            requirements=frozenset(map(_plain, requires_dist(wheel.read(f"{wheel.dist_info}/METADATA")))),
            bundled=frozenset(found["library"]),
            linked=frozenset().union(*links),
            linked_by_all=frozenset(set.intersection(*links) if links else ()),
            size=sum(entry.file_size for entry in wheel.files.values()),
            stripped_size=stripped_size,
        )


class _NativeFile(NamedTuple):
    is_program: bool
    is_stripped: bool
    needed: set[str]


def _native_file(wheel: OpenWheel, member: str) -> _NativeFile | None:
    """None for all but linked native code."""
    entry = wheel.files[member]
    if next(wheel.chunks(entry, len(ELF_MAGIC)), b"") == ELF_MAGIC:
        with TemporaryFile() as copy, suppress(DamagedError):
            copy.writelines(wheel.chunks(entry))
            copy.flush()
            elf = Elf(Window(copy.fileno(), 0, entry.file_size))
            if elf.type in (ET_EXEC, ET_DYN):
                is_program = elf.type == ET_EXEC or elf.linkage.pie
                needed = set(map(library_name, elf.linkage.needed))
                return _NativeFile(is_program, not elf.debug_size(), needed)
    return None


def _commands(wheel: OpenWheel) -> set[str]:
    parser, name = ConfigParser(delimiters="=", interpolation=None), f"{wheel.dist_info}/entry_points.txt"
    with suppress(ConfigError):
        parser.read_string(wheel.read(name).decode(errors="replace") if name in wheel.files else "")
    groups = {"console_scripts", "gui_scripts"} & set(parser)
    return {f"scripts/{command}" for group in groups for command in parser[group]}


def _plain(text: str) -> str:
    """Releases of a backend spell one requirement differently."""
    with suppress(InvalidRequirement):
        requirement = Requirement(text)
        requirement.name = canonicalize_name(requirement.name)
        return str(requirement)
    return text


def compare(ours: Outline, theirs: Outline) -> tuple[WheelDifference, ...]:
    """What only x86 can have is no difference, nor is anything that `ours` has in addition."""
    libraries = {
        name
        for name in theirs.linked & theirs.bundled
        if not any(_is_same_library(name, other) for other in ours.bundled | ours.linked)
    }
    found = [
        *_lacking("module", theirs.modules - ours.modules, "native modules"),
        *_lacking("program", theirs.programs - ours.programs, "programs"),
        *_lacking("data", theirs.data - ours.data, "files"),
        *_lacking("library", libraries, "bundled libraries, and so the features that need them"),
        *_lacking("license", theirs.licenses - ours.licenses, "licence files"),
        *_lacking("requirement", theirs.requirements - ours.requirements, "requirements"),
    ]
    if more := ours.requirements - theirs.requirements:
        message = f"has requirements that upstream's lacks: {_listed(more)}"
        found.append(WheelDifference(kind="requirement", message=message))
    if ours.kind != theirs.kind:
        tags = [f"{each.name.python}-{each.name.abi}" for each in (ours, theirs)]
        message = f"is tagged {tags[0]}, and upstream's {tags[1]}"
        found.append(WheelDifference(kind="tag", message=message))
    if ours.size > max(MUCH_LARGER * theirs.size, theirs.size + WORTH_SAYING):
        message = f"unpacks to {ours.size / 1e6:.1f} MB, and upstream's to {theirs.size / 1e6:.1f} MB"
        found.append(WheelDifference(kind="size", message=message))
    return tuple(found)


def _is_same_library(one: str, other: str) -> bool:
    """Distributions add versions and flavours to a name: `png16`, `hdf5_serial`, `openblasp-r0.3`."""
    names = (re.sub(r"(?<=[a-z]{6})[opw]\b|-r(?=\d)", "", name.lower()) for name in (one, other))
    short, long = sorted((set(re.findall(r"[a-z]+", name)) for name in names), key=len)
    return bool(short) and short <= long


def _lacking(kind: Kind, names: Iterable[str], what: str) -> Iterator[WheelDifference]:
    portable = kind in ("license", "requirement")
    if lacking := sorted(name for name in names if portable or not _ONLY_X86.search(name)):
        shown = [f"lib{name}" for name in lacking] if kind == "library" else lacking
        message = f"lacks upstream's {what}: {_listed(shown)}"
        yield WheelDifference(kind=kind, message=message, names=tuple(lacking))


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMES_SHOWN} more" if len(ordered) > _NAMES_SHOWN else ""
    return ", ".join(ordered[:_NAMES_SHOWN]) + more
