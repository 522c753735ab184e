"""How a riscv64 wheel differs from upstream's wheel of the same version for another architecture."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from configparser import ConfigParser
from configparser import Error as ConfigError
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from builder.pythons import BuildKind, kind_of_tag
from builder.record import DifferenceKind, WheelDifference
from builder.wheel.audit.elf import ET_EXEC
from builder.wheel.audit.policy import allowed_libraries
from builder.wheel.libraries import (
    is_among,
    is_bundled,
    is_runtime,
    lacking_libraries,
    library_name,
    native_files,
)
from builder.wheel.metadata import requires_dist
from builder.wheel.reader import OpenWheel, WheelName, open_wheel
from builder.wheel.schemes import destination_of

MUCH_LARGER, WORTH_SAYING = 3, 1 << 20
"""A size is a difference from this factor on, and this many bytes more."""

_NAMES_SHOWN = 8
_LACKING: dict[DifferenceKind, str] = {
    "module": "native modules",
    "program": "programs",
    "data": "files",
    "library": "libraries, and so the features that need them",
    "stubs": "type stubs",
    "license": "licence files",
    "requirement": "requirements",
}
_LICENSE = re.compile(r"(?i)\.dist-info/(?:licenses/|[^/]*(?:licen[cs]e|copying|notice))")
_ARCHITECTURE = re.compile(r"x86[_-]64|amd64|aarch64|riscv64(?:gc)?")
_ABI = re.compile(r"\.(?:cpython-[\w-]+|abi3t?)(?=\.so$)")
_PYTHON = re.compile(r"(?<=cpython-)3\d+t?")
_MYPYC_HASH = re.compile(r"[0-9a-f]{20}(?=__mypyc\.so$)")
"""It depends on the order in which a folder listed the modules."""
_LEFT_BY_A_BUILD = re.compile(r"\.(?:c|cc|cpp|cxx|o|pyc|pyx|dep)$|(?:^|/)\.[^/]+$|^build/")
_FOR_DEVELOPERS = re.compile(
    r"(?i)(?:^|/)(?:tests?|docs?|man|examples?|benchmarks?)/|(?:^|/)(?:readme|changelog|licen[cs]e)[^/]*$"
    r"|^(?:setup|build|conftest|noxfile|tasks|test\w*)\.py$"
)
_STUBS = re.compile(r"\.pyi$|/py\.typed$")
_ONLY_X86 = re.compile(
    r"(?i)(?<![a-z])(?:aesni|p?clmul\w*|s?sse\d*|avx\w*|fma\d?|mmx|bmi2?|x86(?![_-]64)|x64|haswell|skylake\w*"
    r"|quadmath|mvec)(?![a-z])"
)


@dataclass(frozen=True)
class Outline:
    """What a wheel holds, under names that are the same for every architecture and Python."""

    path: Path
    name: WheelName
    modules: frozenset[str]
    programs: frozenset[str]
    data: frozenset[str]
    installed_data: frozenset[str]
    """Those of `data` that lie outside site-packages."""
    licenses: frozenset[str]
    requirements: frozenset[str]
    bundled: frozenset[str]
    """The libraries that repair copied in, as `-l` names them."""
    linked: frozenset[str]
    """The libraries that the project's own code links, bundled or not."""
    linked_by_all: frozenset[str]
    needed: frozenset[str]
    """The libraries that any of its files links."""
    left_to_the_system: frozenset[str]
    """Those of `linked` that it lacks, although manylinux does not promise them."""
    needs: Mapping[str, frozenset[str]]
    """What each bundled library links, but for the compiler's own."""
    loaded: frozenset[str]
    """The members that are libraries which nothing links, and so are for ctypes or the like."""
    has_native_code: bool
    size: int

    @property
    def kind(self) -> BuildKind:
        return kind_of_tag(self.name.python, self.name.abi)


def outline_of(path: Path) -> Outline:
    found: dict[str, set[str]] = defaultdict(set)
    with open_wheel(path) as wheel, native_files(path) as natives:
        by_member = {file.member: file for file in natives}
        for member in wheel.files:
            destination = destination_of(member)
            scheme, inner = destination
            name = inner if destination.is_in_site_packages else f"{scheme}/{inner}"
            name = _PYTHON.sub("3", _ARCHITECTURE.sub("ARCH", _ABI.sub("", name)))
            name = _MYPYC_HASH.sub("", name)
            native = by_member.get(member)
            if _LICENSE.search(member):
                found["license"].add(PurePosixPath(member).name)
            elif is_bundled(member):
                found["library"].add(library_name(member))
            elif member.startswith(f"{wheel.dist_info}/") or _LEFT_BY_A_BUILD.search(member):
                continue
            elif scheme == "scripts":
                found["program"].add(name)
            elif native:
                is_program = native.elf.type == ET_EXEC or native.elf.linkage.pie
                found["program" if is_program else "module"].add(name)
            else:
                found["data"].add(name)
                if scheme in ("data", "headers"):
                    found["installed data"].add(name)

        own = [file for file in natives if not is_bundled(file.member)]
        links = [file.needed for file in own]
        linked = frozenset().union(*links)
        supplied = {file.name for file in natives} | set(map(library_name, allowed_libraries()))
        needed = frozenset().union(*(file.needed for file in natives))
        return Outline(
            path=path,
            name=wheel.name,
            modules=frozenset(found["module"]),
            programs=frozenset(found["program"] | _commands(wheel)),
            data=frozenset(found["data"]),
            installed_data=frozenset(found["installed data"]),
            licenses=frozenset(found["license"]),
            requirements=frozenset(map(_plain, requires_dist(wheel.read(f"{wheel.dist_info}/METADATA")))),
            bundled=frozenset(found["library"]),
            linked=linked,
            linked_by_all=linked.intersection(*links),
            needed=needed,
            left_to_the_system=frozenset(name for name in linked - supplied if not is_runtime(name)),
            needs={
                file.name: frozenset(name for name in file.needed if not is_runtime(name))
                for file in natives
                if is_bundled(file.member)
            },
            loaded=frozenset(file.member for file in natives if file.is_library and file.name not in needed),
            has_native_code=bool(natives),
            size=sum(entry.file_size for entry in wheel.files.values()),
        )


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


def compare(ours: Outline, theirs: Outline, other: Outline | None = None) -> tuple[WheelDifference, ...]:
    """What `ours` has in addition is no difference.

    Nor is what only x86 can have: that shows in a name, or in `other`, upstream's wheel for a third
    architecture, lacking it too.
    """
    lacking = _features_lacking(ours, theirs)
    if other:
        for kind, names in _features_lacking(ours, other).items():
            lacking[kind] &= names
    lacking["license"] = theirs.licenses - ours.licenses
    lacking["requirement"] = theirs.requirements - ours.requirements
    found = [lack_of(kind, names) for kind, names in lacking.items() if names]
    return (*found, *_other_differences(ours, theirs))


def lack_of(kind: DifferenceKind, names: Iterable[str]) -> WheelDifference:
    ordered = tuple(sorted(names))
    shown = [f"lib{name}" for name in ordered] if kind == "library" else ordered
    message = f"lacks upstream's {_LACKING[kind]}: {_listed(shown)}"
    return WheelDifference(kind=kind, message=message, names=ordered)


def _features_lacking(ours: Outline, theirs: Outline) -> dict[DifferenceKind, frozenset[str]]:
    files = _without_strays(theirs) - ours.data
    stubs = frozenset(filter(_STUBS.search, files))
    has_all_names = all(is_runtime(name) or is_among(name, ours.needed) for name in theirs.needed)
    libraries = set() if has_all_names else lacking_libraries(ours.path, theirs.path)
    # A library for ctypes that upstream's repair has bundled. Any other is compared as a module.
    shipped = ours.bundled | set(map(library_name, ours.loaded))
    for name in map(library_name, filter(is_bundled, theirs.loaded)):
        if not is_runtime(name) and not is_among(name, shipped):
            libraries.add(name)
    lacking: dict[DifferenceKind, Iterable[str]] = {
        "module": theirs.modules - ours.modules,
        "program": theirs.programs - ours.programs,
        "data": files - stubs,
        "library": libraries,
        "stubs": stubs,
    }
    return {
        kind: frozenset(name for name in names if not _ONLY_X86.search(name))
        for kind, names in lacking.items()
    }


def _without_strays(wheel: Outline) -> frozenset[str]:
    """A careless `packages=` sweeps upstream's checkout into its wheel. No code can use those files."""
    packages = {PurePosixPath(name).parent for name in wheel.data if name.endswith("/__init__.py")}
    packages |= {PurePosixPath(name).parent for name in wheel.modules if "/" in name}
    used = set()
    for name in wheel.data:
        is_module = "/" not in name and name.endswith((".py", ".pyi", ".pth"))
        is_in_a_package = not packages.isdisjoint(PurePosixPath(name).parents)
        if (is_module or is_in_a_package or name in wheel.installed_data) and not _FOR_DEVELOPERS.search(
            name
        ):
            used.add(name)
    return frozenset(used)


def _other_differences(ours: Outline, theirs: Outline) -> Iterator[WheelDifference]:
    if more := ours.requirements - theirs.requirements:
        message = f"has requirements that upstream's lacks: {_listed(more)}"
        yield WheelDifference(kind="requirement", message=message)
    if ours.kind != theirs.kind:
        tags = [f"{each.name.python}-{each.name.abi}" for each in (ours, theirs)]
        yield WheelDifference(kind="tag", message=f"is tagged {tags[0]}, and upstream's {tags[1]}")
    if ours.size > max(MUCH_LARGER * theirs.size, theirs.size + WORTH_SAYING):
        message = f"unpacks to {ours.size / 1e6:.1f} MB, and upstream's to {theirs.size / 1e6:.1f} MB"
        yield WheelDifference(kind="size", message=message)


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _NAMES_SHOWN} more" if len(ordered) > _NAMES_SHOWN else ""
    return ", ".join(ordered[:_NAMES_SHOWN]) + more
