"""Holding a job's requirements to an application's versions, as far as the job's own ranges allow."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.version import Version

from builder.pipeline.plan import PlannedBuild
from builder.sources.index.candidates import CandidateFinder, Restrictions
from builder.sources.index.needs import ConflictError, NoWheelError
from builder.sources.index.resolve import Choice, choose
from builder.sources.index.target import TargetPython

Wanted = Sequence[tuple[Requirement, str]]


@dataclass(frozen=True)
class Holding:
    versions: Mapping[str, Version]
    waiting: Collection[str]
    """The packages that wait for this build, and so have no wheel yet in the application's version."""
    rules: Restrictions
    """The application's."""
    firm_for: Wanted
    """What these need at run time keeps the application's versions, whatever else is wanted."""

    @classmethod
    def of(
        cls, build: PlannedBuild, python: str, *, but: Collection[str], firm_for: Wanted = ()
    ) -> "Holding":
        packages = build.application.on(python)
        versions = {name: version for name, version in packages.versions.items() if name not in but}
        return cls(versions, (*build.needed_by, build.recipe.canonical_name), packages.rules, firm_for)

    def choose(
        self, wanted: Wanted, target: TargetPython, finder: CandidateFinder, rules: Restrictions
    ) -> list[Choice]:
        held = set(self.versions).difference(self.waiting)
        firm: set[str] = set()
        if held and self.firm_for:
            choices, held = self._choose_within(self.firm_for, target, finder, rules, held, firm)
            firm = {choice.candidate.name for choice in choices}
        return self._choose_within(wanted, target, finder, rules, held, firm)[0]

    def _choose_within(
        self,
        wanted: Wanted,
        target: TargetPython,
        finder: CandidateFinder,
        rules: Restrictions,
        held: set[str],
        firm: set[str],
    ) -> tuple[list[Choice], set[str]]:
        """Lets go of each held package that stands in the way, and also returns those that are still held."""
        while True:
            try:
                return choose(wanted, target, finder, self._narrowed(rules, held)), held
            except ConflictError as error:
                in_the_way = {need.name for need in error.needs} & held - firm
                if not in_the_way:
                    raise
            except NoWheelError as error:
                in_the_way = {error.name} & held - firm
                if not in_the_way:
                    raise
            held = held - in_the_way

    def _narrowed(self, rules: Restrictions, held: Collection[str]) -> Restrictions:
        """To the very files that the application gets."""
        own = self.rules
        pins = [Requirement(f"{name}=={self.versions[name]}") for name in sorted(held)]
        return replace(
            rules,
            constraints=[*rules.constraints, *pins],
            fixed={name: own.fixed[name] for name in held if name in own.fixed} | dict(rules.fixed),
            hashes={name: own.hashes[name] for name in held if name in own.hashes},
            no_binary={name for name in held if not own.allows_binary(name)},
            # A lock may override a range on purpose, and it settles those of the wheel under test too.
            locked={name for name in own.locked if name in held or name in rules.fixed},
        )
