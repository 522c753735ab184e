"""The known failures, loaded from the TOML files beside this one."""

import functools
import re
import tomllib
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import accumulate
from typing import Any, Literal, NamedTuple, get_args

from builder.diagnosis.log import Line
from builder.package_table import entry_with
from builder.recipe.changes import RecipeFields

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
    changes: RecipeFields = field(default_factory=dict)
    rank: Rank = "cause"
    steps: Sequence[str] = ()
    infrastructure: bool = False
    only_with: str | None = None
    looks_back: bool = False
    fix_for_error: str | None = None
    provider: str | None = None
    triggers: Sequence[str] = ()
    safe: bool = False
    may_be_harmless: bool = False


class Match(NamedTuple):
    signature: Signature
    line: Line
    column: int
    groups: Mapping[str, str]


@dataclass(frozen=True)
class Diagnosis:
    """What a signature says of one line, with the names from that line filled in."""

    summary: str
    advice: str
    changes: RecipeFields
    is_safe: bool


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

    def describe(self, match: Match) -> Diagnosis:
        signature, names = match.signature, match.groups
        advice, changes = signature.fix or self.unknown_fix, signature.changes
        if signature.provider and (entry := entry_with(signature.provider, names["name"])):
            advice, changes = entry.fix or "install the package that has it", entry.changes
            if entry.apt:
                changes = {"system-packages": {"dnf": [entry.dnf], "apt": [entry.apt]}}
        summary = _filled(signature.summary, names)
        return Diagnosis(summary, _filled(advice, names), _filled(changes, names), signature.safe)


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


def _filled(template: Any, names: Mapping[str, str]) -> Any:
    """`template` is text, or recipe fields with text at any depth."""
    if isinstance(template, str):
        return re.sub(r"<(\w+)>", lambda found: names.get(found[1], found[0])[:200], template)
    if isinstance(template, Mapping):
        return {_filled(key, names): _filled(value, names) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(item, names) for item in template]
    return template


def _load(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(f"{name}.toml").read_text(encoding="utf-8"))


@functools.cache
def known_failures() -> KnownFailures:
    failures, logs = _load("failures"), _load("logs")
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
        unknown_fix=failures["unknown_fix"],
    )
