"""The system packages that are known by hand: their names for apt and dnf, and what they hold.

Debian's and dnf's indexes answer for all others. An entry is for a choice that an index cannot make,
such as one among several flavours of a library.
"""

import functools
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class TableEntry:
    """One entry of packages.toml, whose heading explains the fields."""

    apt: str | None = None
    dnf: str | None = None
    headers: Sequence[str] = ()
    libraries: Sequence[str] = ()
    programs: Sequence[str] = ()
    fix: str | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)


@functools.cache
def entries() -> tuple[TableEntry, ...]:
    table = tomllib.loads((_FOLDER / "packages.toml").read_text())
    return tuple(TableEntry(**entry) for entry in table["package"])


def entry_with(kind: str, name: str) -> TableEntry | None:
    """The entry that has one of `headers`, `libraries` or `programs` by this name."""
    for entry in entries():
        if any(fnmatchcase(name, glob) for glob in getattr(entry, kind, ())):
            return entry
    return None


def listed_dnf_name(apt: str) -> str | None:
    for entry in entries():
        if entry.apt == apt:
            return entry.dnf
    return None


def listed_debian_name(dnf: str) -> str | None:
    """Empty for a package that Debian has no need of, and None for one that is not listed."""
    for entry in entries():
        if entry.dnf == dnf:
            return entry.apt
        # Other releases name some libraries otherwise: zlib-devel is now zlib-ng-compat-devel.
        for library in entry.libraries:
            if dnf.lower() == f"{library.lower()}-devel":
                return entry.apt
    tools: dict[str, str] = tomllib.loads((_FOLDER / "dnf_tools.toml").read_text())
    for glob, debian_name in tools.items():
        if fnmatchcase(dnf, glob):
            return debian_name
    return None
