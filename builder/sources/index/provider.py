"""What a resolver asks about packages: their candidates, and what each of those needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder.sources.index.candidates import Candidate, CandidateFinder, Restrictions
from builder.sources.index.needs import OVERRIDE, PYTHON, Need, joined, parse_requirements, wheel_at
from builder.sources.index.selection import Pick
from builder.sources.index.target import TargetPython


class Urgency(NamedTuple):
    """Lower goes first. As in pip: what has little choice, and then in the order asked for."""

    lacks_address: bool
    lacks_pin: bool
    lacks_upper_bound: bool
    place: int


class Provider:
    def __init__(self, target: TargetPython, finder: CandidateFinder, rules: Restrictions) -> None:
        self.target = target
        self.finder = finder
        self.rules = rules
        self._overrides = _by_name(filter(target.needs, rules.overrides))
        self.roots: dict[str, list[Need]] = {}
        self._places: dict[str, int] = {}

    def start(self, requirements: Sequence[tuple[Requirement, str]]) -> list[Need]:
        roots = [need for item, asked_by in requirements for need in self._needs(item, asked_by)]
        for need in roots:
            self.roots.setdefault(need.name, []).append(need)
        for item in filter(self.target.needs, self.rules.constraints):
            need = Need(canonicalize_name(item.name), "", item.specifier, item.url, "a constraint")
            self.roots.setdefault(need.name, []).append(need)
        self._places = {name: place for place, name in enumerate(self.roots)}
        return roots

    def _needs(self, item: Requirement, asked_by: str, extra: str = "") -> Iterator[Need]:
        name = canonicalize_name(item.name)
        if name not in self.rules.left_out and self.target.needs(item, extra):
            for used in self._overrides.get(name, [item]):
                for each in ("", *sorted(map(canonicalize_name, item.extras | used.extras))):
                    yield Need(name, each, used.specifier, used.url, asked_by if used is item else OVERRIDE)

    def urgency(self, need: Need) -> Urgency:
        operators = {item.operator for item in need.specifier}
        return Urgency(
            lacks_address=not need.url,
            lacks_pin=not operators & {"==", "==="},
            lacks_upper_bound=not operators & {"<", "<=", "~="},
            place=self._places.get(need.name, len(self._places)),
        )

    def matching(self, name: str, needs: Sequence[Need]) -> Iterator[Candidate]:
        needs = [*needs, *self.roots.get(name, ())]
        urls = {need.url for need in needs if need.url}
        if name == PYTHON or len(urls) > 1:
            return iter(())
        only = self.rules.fixed.get(name) or [wheel_at(url, name) for url in urls]
        return self.finder.matching(name, joined(needs), self.target, self.rules, only)

    def read_ahead(self, need: Need) -> None:
        """Fill the finder's memory, in another thread. A whole file is fetched only for a pin."""
        first = next(self.matching(need.name, [need]), None)
        is_sure = any(item.operator == "==" for item in need.specifier)
        if first and (is_sure or (first.wheel and first.wheel.has_metadata)):
            self.finder.needs_of(first, self.rules)

    def is_satisfied_by(self, need: Need, chosen: Candidate) -> bool:
        if need.url and chosen.name not in self.rules.fixed:
            return chosen.file == wheel_at(need.url, chosen.name)
        return need.specifier.contains(chosen.version, prereleases=True)

    def needs_of(self, pick: Pick) -> list[Need]:
        chosen, extra = pick.candidate, pick.extra
        itself = (
            [Need(chosen.name, "", SpecifierSet(f"=={chosen.version}"), None, str(chosen))] if extra else []
        )
        declared = self.finder.needs_of(chosen, self.rules)
        if not self.target.satisfies(declared.python):
            return [Need(PYTHON, "", SpecifierSet(declared.python or ""), None, str(chosen))]
        needs = itself
        for item, asked_by in parse_requirements(declared.packages, str(chosen)):
            if self._is_settled_by_lock(chosen, item):
                item.specifier, item.url = SpecifierSet(), None
            needs += (replace(need, parent=chosen.name) for need in self._needs(item, asked_by, extra))
        return needs

    def _is_settled_by_lock(self, asker: Candidate, item: Requirement) -> bool:
        """A lock may override a range on purpose. One made on x86 never saw a range that is for riscv64."""
        locked = self.rules.locked
        if asker.name not in locked or canonicalize_name(item.name) not in locked:
            return False
        return "platform_machine" not in str(item.marker)


def _by_name(requirements: Iterable[Requirement]) -> dict[str, list[Requirement]]:
    found: dict[str, list[Requirement]] = {}
    for item in requirements:
        found.setdefault(canonicalize_name(item.name), []).append(item)
    return found
