"""The one loop: resolve, build what lacks a wheel, and resolve again.

It takes several rounds because an sdist only hints at what it needs. Its wheel tells for sure.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from builder.errors import RvwheelsError
from builder.pythons import serves
from builder.sources.index.candidates import Candidate, CandidateFinder
from builder.sources.index.listing import version_in
from builder.sources.index.requirements_file import Demand
from builder.sources.index.resolve import Choice


@dataclass(frozen=True)
class Resolution:
    """The packages for one Python."""

    python: str
    wanted: Demand
    choices: Sequence[Choice]
    finder: CandidateFinder
    problems: Sequence[RvwheelsError] = ()
    """One for each package that cannot be had. `choices` is the rest."""
    refused: Mapping[Path, str] = field(default_factory=dict)
    """The delivered wheels that were passed over, each with the end of "it was …"."""
    skipped: str | None = None
    """Why an application does without this Python, which nobody asked for by name."""

    @property
    def lacking(self) -> list[Candidate]:
        """The sources to build, each after those that it needs."""
        return [choice.candidate for choice in self.choices if not choice.candidate.wheel]

    def why_refused(self, source: Candidate) -> str | None:
        for wheel, reason in self.refused.items():
            if version_in(wheel.name, source.name) == source.version and serves(wheel.name, self.python):
                return reason
        return None


Lacking = Mapping[Candidate, Sequence[Resolution]]
"""Each source to build, and the Pythons that need it."""


class Customer(Protocol):
    """Whoever needs the wheels: a job, or an application."""

    def resolve(self, *, is_first: bool) -> Sequence[Resolution]: ...

    def build(self, lacking: Lacking) -> Collection[Candidate]:
        """Returns the sources that it has tried. The others come up again in the next round."""


@dataclass(frozen=True)
class _TriedBuild:
    label: str
    python: str
    reason: str | None
    """Why its delivered wheel was passed over. Only a new reason calls for another build."""

    @classmethod
    def of(cls, source: Candidate, resolution: Resolution) -> "_TriedBuild":
        return cls(str(source), resolution.python, resolution.why_refused(source))


def resolve_and_build(customer: Customer) -> Sequence[Resolution]:
    """Ends when nothing is left to try. What the last resolutions still lack could not be built."""
    tried: set[_TriedBuild] = set()
    resolutions = customer.resolve(is_first=True)
    while lacking := lacking_in(resolutions, tried):
        for source in customer.build(lacking):
            for resolution in lacking[source]:
                attempt = _TriedBuild.of(source, resolution)
                # A build that fails may withdraw the old wheel, and the reason goes with that.
                tried |= {attempt, replace(attempt, reason=None)}
        resolutions = customer.resolve(is_first=False)
    return resolutions


def lacking_in(resolutions: Sequence[Resolution], tried: Collection[_TriedBuild] = ()) -> Lacking:
    lacking: dict[Candidate, list[Resolution]] = {}
    for resolution in resolutions:
        for source in resolution.lacking:
            if _TriedBuild.of(source, resolution) not in tried:
                lacking.setdefault(source, []).append(resolution)
    return lacking
