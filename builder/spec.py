"""A SPEC on the command line: `NAME` or `NAME==GLOB`."""

import difflib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from builder.errors import InputError

if TYPE_CHECKING:
    from packaging.requirements import Requirement

NAMES_SHOWN = 60


@dataclass(frozen=True)
class Spec:
    name: str
    """Canonical."""
    glob: str | None = None

    def __str__(self) -> str:
        return f"{self.name}=={self.glob}" if self.glob else self.name

    def matches(self, version: str) -> bool:
        if self.glob is None:
            return True
        return fnmatchcase(version, self.glob) or canonicalize_version(version) == canonicalize_version(
            self.glob
        )

    def select(self, versions: Iterable[str]) -> list[str]:
        """The matching versions, oldest first. None at all is an error that lists what exists."""
        known = sorted(versions, key=Version)
        if chosen := [version for version in known if self.matches(version)]:
            return chosen
        raise InputError(f"{self} matches no version", f"{self.name} has: {', '.join(known[-40:]) or 'none'}")


def parse_spec(text: str) -> Spec:
    match = re.fullmatch(r"\s*([A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?)\s*(?:==\s*([^\s=/]+))?\s*", text)
    if match is None:
        raise InputError(
            f'"{text}" is not a SPEC', "write NAME or NAME==GLOB, such as numpy or 'numpy==2.3.*'"
        )
    return Spec(canonicalize_name(match[1]), match[2])


def as_requirement(text: str) -> "Requirement | None":
    """For what only `build` takes, such as `a>=1,<2` or `a[b]`. None for a plain SPEC."""
    if not re.search(r"[<>~,;@]|===|!=|^[^=]*\[", text):
        return None
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return Requirement(text)
    except InvalidRequirement as error:
        problem = str(error).partition("\n")[0]
        raise InputError(f'"{text}" is not a requirement: {problem}') from error


def needs_resolving(text: str) -> bool:
    """Whether it says more than which release to build: an extra stands for other packages."""
    wanted = as_requirement(text)
    return bool(wanted and (wanted.extras or wanted.marker or wanted.url))


def no_such_package(spec: Spec, known: Collection[str], kind: str) -> InputError:
    """Lists what exists, the nearest names first."""
    names = list(dict.fromkeys([*difflib.get_close_matches(spec.name, known), *sorted(known)]))
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    listing = f"there are: {', '.join(names[:NAMES_SHOWN])}{more}" if names else "there is none at all"
    return InputError(f"{spec} matches no {kind}", listing)
