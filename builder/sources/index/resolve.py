"""Resolving requirements on the host for a riscv64 interpreter. It reads metadata, and runs no code."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder import record
from builder.sources.download import hash_of_download
from builder.sources.http import without_secrets
from builder.sources.index.candidates import ALL, Candidate, CandidateFinder, Restrictions
from builder.sources.index.explanations import Explainer
from builder.sources.index.listing import Indexes, IndexFile, local_wheels
from builder.sources.index.needs import Key, Need, joined, parse_requirements
from builder.sources.index.provider import Provider
from builder.sources.index.solving import solve
from builder.sources.index.target import TargetPython as TargetPython


@dataclass(frozen=True)
class ResolvedWheel:
    pin: record.Requirement
    path: Path


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    needs: tuple[Need, ...]
    """Everything that asks for the package."""
    passed_over: str | None = None
    """Why a newer version that those allow was not taken."""

    @property
    def specifier(self) -> SpecifierSet:
        return joined(self.needs)


def choose(
    requirements: Sequence[tuple[Requirement, str]],
    target: TargetPython,
    finder: CandidateFinder,
    rules: Restrictions,
) -> list[Choice]:
    """A wheel or a source for each package, after those that it needs. Requirements come with who asks."""
    provider = Provider(target, finder, rules)
    roots = provider.start(requirements)
    selection, rejected = solve(provider, roots)
    needs_of: dict[str, list[Need]] = {}
    for key, pick in selection.picks.items():
        asked = (need for need in selection.needs_on(key) if need.asked_by != str(pick.candidate))
        needs_of.setdefault(key[0], []).extend(asked)
    choices, explainer = [], Explainer(provider)
    for name, extra in _needed_first(selection.children):
        if not extra:
            chosen, needs = selection.picks[name, extra].candidate, needs_of[name]
            if chosen.is_out_of_reach:
                raise explainer.explain_out_of_reach(chosen, needs)
            choices.append(Choice(chosen, tuple(needs), explainer.why_not_newer(chosen, needs, rejected)))
    return choices


def fetch_wheel(finder: CandidateFinder, name: str, wheel: IndexFile) -> ResolvedWheel:
    path = finder.path_of(wheel)
    pin = record.Requirement(
        name=name,
        version=str(wheel.version),
        filename=wheel.filename,
        sha256=hash_of_download(path),
        url=None if wheel.is_in_wheelhouse else without_secrets(wheel.url),
    )
    return ResolvedWheel(pin, path)


def fixed_to(wheels: Iterable[Path]) -> dict[str, list[IndexFile]]:
    names = {canonicalize_name(wheel.name.partition("-")[0]): wheel for wheel in wheels}
    return {name: local_wheels([wheel], name) for name, wheel in names.items()}


def resolve(
    requirements: Sequence[str], target: TargetPython, indexes: Indexes, cache: Path
) -> tuple[ResolvedWheel, ...]:
    """Choose and download wheels, for a caller that can build none."""
    finder, wanted = CandidateFinder(indexes, cache), parse_requirements(requirements, "rvwheels")
    choices = choose(wanted, target, finder, Restrictions(only_binary={ALL}))
    chosen = sorted((choice.candidate for choice in choices), key=lambda each: each.name)
    return tuple(fetch_wheel(finder, each.name, each.wheel) for each in chosen if each.wheel)


def _needed_first(needed: Mapping[Key | None, list[Key]]) -> list[Key]:
    """Depth first, without recursion: a chain of requirements may be thousands long."""
    ordered: list[Key] = []
    seen: set[Key] = set()
    stack: list[tuple[Key | None, Iterator[Key]]] = [(None, iter(sorted(needed[None])))]
    while stack:
        key, children = stack[-1]
        if child := next((each for each in children if each not in seen), None):
            seen.add(child)
            stack.append((child, iter(sorted(needed[child]))))
        else:
            stack.pop()
            if key:
                ordered.append(key)
    return ordered
