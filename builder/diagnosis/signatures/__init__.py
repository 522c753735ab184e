"""The known failures, loaded from the TOML files beside this one."""

import functools
import re
import tomllib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files
from itertools import accumulate
from typing import Any, Literal, NamedTuple, get_args

from builder.diagnosis.log import Line

Rank = Literal["verdict", "cause", "error", "symptom", "complaint", "exit"]
RANKS: tuple[Rank, ...] = get_args(Rank)
"""The most telling first."""


@dataclass(frozen=True, eq=False)
class Signature:
    """One entry of failures.toml, whose heading explains the fields."""

    id: str
    patterns: tuple[re.Pattern[str], ...]
    summary: str = "unknown; no signature matches this error"
    fix: str = ""
    rank: Rank = "cause"
    steps: Sequence[str] = ()
    infrastructure: bool = False
    only_with: str | None = None
    looks_back: bool = False
    provider: str | None = None
    triggers: Sequence[str] = ()
    safe: bool = False


class Match(NamedTuple):
    signature: Signature
    line: Line
    column: int
    groups: Mapping[str, str]


class Landmark(NamedTuple):
    kind: str
    step: str | None


@dataclass(frozen=True)
class KnownFailures:
    signatures: tuple[Signature, ...]
    triggers: tuple[re.Pattern[bytes], ...]
    noise: re.Pattern[str]
    landmarks: tuple[tuple[re.Pattern[str], Landmark], ...]
    any_landmark: re.Pattern[str]
    packages: Sequence[Mapping[str, Any]]
    package_fix: str
    unknown_fix: str

    def landmark(self, text: str) -> Landmark | None:
        if self.any_landmark.match(text):
            for pattern, (kind, step) in self.landmarks:
                if match := pattern.match(text):
                    return Landmark(kind, match.expand(step)[:100] if step else None)
        return None

    def first_matches(self, lines: Sequence[Line], signatures: Sequence[Signature]) -> list[Match]:
        """Each signature's first match, in the order of the lines."""
        distinct = sorted({line.text: line for line in reversed(lines)}.values(), key=lambda line: line.start)
        everything = _Page(distinct)
        telling = _Page([line for line in distinct if not self.noise.match(line.text)])
        matches = ((everything if wanted.only_with else telling).first(wanted) for wanted in signatures)
        return sorted(filter(None, matches), key=lambda match: match.line.start)

    def describe(self, match: Match) -> tuple[str, str]:
        """The summary and the fix, with what the line named filled in."""
        signature, values = match.signature, dict(match.groups)
        fix = signature.fix or self.unknown_fix
        if signature.provider and (package := self.package_with(signature.provider, values["name"])):
            lists = (f"{tool}: [{package[tool]}]" for tool in ("dnf", "apt") if tool in package)
            values["packages"] = ", ".join(lists)
            fix = package.get("fix", self.package_fix)
        return _filled(signature.summary, values), _filled(fix, values).strip()

    def package_with(self, column: str, name: str) -> Mapping[str, Any]:
        """The entry of packages.toml for a header, a library or a program; empty if there is none."""
        for package in self.packages:
            if any(fnmatchcase(name, glob) for glob in package.get(column, ())):
                return package
        return {}


class _Page:
    """Lines joined into one text, so that a pattern is run once for all of them."""

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines
        self._text = "\n".join(line.text for line in lines)
        self._starts = [0, *accumulate(len(line.text) + 1 for line in lines)]

    def first(self, signature: Signature) -> Match | None:
        if not self._lines:
            return None
        hits = filter(None, (pattern.search(self._text) for pattern in signature.patterns))
        hit = min(hits, key=lambda hit: hit.start(), default=None)
        if hit is None:
            return None
        index = bisect_right(self._starts, hit.start()) - 1
        return Match(signature, self._lines[index], hit.start() - self._starts[index], hit.groupdict(""))


def _filled(template: str, values: Mapping[str, str]) -> str:
    return re.sub(r"<(\w+)>", lambda name: values.get(name[1], name[0])[:200], template)


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


@functools.cache
def known_failures() -> KnownFailures:
    failures, logs, packages = _load("failures"), _load("logs"), _load("packages")
    landmarks = tuple(
        (re.compile(pattern), Landmark(entry["kind"], entry.get("step")))
        for entry in logs["landmark"]
        for pattern in entry["patterns"]
    )
    signatures = tuple(
        Signature(**entry | {"patterns": tuple(re.compile(text, re.M) for text in entry["patterns"])})
        for entry in failures["signature"]
    )
    triggers = {*logs["triggers"], *(text for signature in signatures for text in signature.triggers)}
    return KnownFailures(
        signatures=signatures,
        triggers=tuple(re.compile(text.encode()) for text in sorted(triggers)),
        noise=re.compile("|".join(logs["noise"])),
        landmarks=landmarks,
        any_landmark=re.compile("|".join(pattern.pattern for pattern, _ in landmarks)),
        packages=packages["package"],
        package_fix=packages["fix"],
        unknown_fix=failures["unknown_fix"],
    )
