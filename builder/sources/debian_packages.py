"""Which package of Debian's has a header, a library or a program, and which one dnf's name stands for."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import NamedTuple

from builder.package_table import listed_debian_name
from builder.sources.debian_index import MULTIARCH, DebianIndex

_SEARCHED_FOLDERS = {
    "headers": ("/usr/include", f"/usr/include/{MULTIARCH}"),
    "libraries": ("/usr/lib", f"/usr/lib/{MULTIARCH}"),
}
_DEEPEST = 2
"""Further down than this, as in `include/hdf5/serial`, a file is some other project's private copy."""


@dataclass(frozen=True)
class Owner:
    package: str
    folder: str | None = None
    """Where the package has the file, if no compiler looks there unasked."""


class _Rank(NamedTuple):
    """Lower is better. libzmq3-dev beats a package that hides its own zmq.h in a subfolder."""

    is_unexpected: bool
    is_hidden: bool
    is_static: bool
    unlikeness: float
    name_length: int
    age: tuple[int, ...]
    """Debian has some libraries in several releases, and llvm-22-dev beats llvm-17-dev."""
    path: str


def stem_of(name: str) -> str:
    """What a library's file, its folder and its packages have in common: `libzmq3-dev` is `zmq`."""
    bare = re.sub(r"^lib|-dev(el)?$|\.(tar\.\w+|tgz|zip)$", "", name.lower())
    # The version goes, as in sodium-1.0.20, but not the digit of a short name such as lz4.
    without_version = re.sub(r"(?<=[a-z]{3})[-_.v]?\d[\d._-]*[a-z]?$", "", bare)
    return re.sub(r"[\W_]", "", without_version)


def debian_name_of(dnf: str, debian: DebianIndex) -> str | None:
    """Empty for a package that Debian has no need of, and None for one that it does not seem to have."""
    if (listed := listed_debian_name(dnf)) is not None:
        return listed
    stem = dnf.lower().removesuffix("-devel")
    if not dnf.endswith("-devel"):
        return stem if debian.version_of(stem) else None
    library = stem.removeprefix("lib")
    for guess in (f"lib{library}-dev", f"{stem}-dev"):
        if debian.version_of(guess):
            return guess
    owner = owner_of(debian, "libraries", library)
    return owner.package if owner else None


def owner_of(debian: DebianIndex, kind: str, name: str, expected: Collection[str] = ()) -> Owner | None:
    """`kind` is headers, libraries, programs or perl-modules. An `expected` package beats the others."""
    stem = stem_of(re.split(r"[/.]", name)[0] if kind == "headers" else name)
    ranked: dict[_Rank, Owner] = {}
    for path, package in debian.owners(_path_pattern(kind, name)):
        folder = path.removesuffix(f"/{name}") if kind == "headers" else path.rpartition("/")[0]
        is_hidden = _is_hidden(kind, path, folder)
        if is_hidden and _is_private_copy(package, folder):
            continue
        rank = _Rank(
            is_unexpected=package not in expected,
            is_hidden=is_hidden,
            is_static=path.endswith(".a"),
            unlikeness=-SequenceMatcher(None, stem, stem_of(package)).ratio(),
            name_length=len(package),
            age=tuple(-int(number) for number in re.findall(r"\d+", package)),
            path=f"{path} {package}",
        )
        ranked[rank] = Owner(package, folder if is_hidden else None)
    if not ranked:
        return None
    best = min(ranked)
    # Several packages that each hide a file of that name say nothing of which is meant.
    if best.is_unexpected and best.is_hidden:
        packages = {owner.package for owner in ranked.values()}
        if len(packages) > 1 and not any(stem_of(package).startswith(stem) for package in packages):
            return None
    return ranked[best]


def _is_hidden(kind: str, path: str, folder: str) -> bool:
    """Whether a build would miss the file unless it is told the folder."""
    if kind not in _SEARCHED_FOLDERS or path.endswith((".pc", ".cmake")):
        return False
    return folder not in _SEARCHED_FOLDERS[kind]


def _is_private_copy(package: str, folder: str) -> bool:
    subfolders = [part for part in folder.split("/")[3:] if part != MULTIARCH]
    return len(subfolders) > _DEEPEST or not package.endswith("-dev")


def _path_pattern(kind: str, name: str) -> str:
    text, bare = re.escape(name), re.escape(name.removeprefix("lib"))
    return {
        "headers": f"/{text}",
        # For zmq: libzmq.pc, ZmqConfig.cmake and libzmq.so, but not libzmq.so.5.
        "libraries": rf"/(?i:(?:lib)?{bare}(?:\.pc|-?config\.cmake)|lib{bare}\.(?:so|a))",
        "programs": f"bin/{text}(?<=usr/bin/{text})",
        "perl-modules": f"/{text}",
    }[kind]
