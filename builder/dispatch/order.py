"""The order of builds that follows from what each requires."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.pipeline.plan import PlannedBuild


@dataclass(frozen=True)
class QueuedBuild:
    build: PlannedBuild
    requires: tuple[str, ...] = ()
    """The names of all its known requirements, whether this run builds them or not."""
    after: tuple[str, ...] = ()
    """The labels of the builds that it waits for."""
    urgency: float = 0
    """Its expected seconds, and those of the longest chain that waits for it."""


def order_builds(
    builds: Sequence[PlannedBuild],
    requirements: Mapping[str, Sequence[Requirement]],
    seconds: Mapping[str, float],
) -> list[QueuedBuild]:
    """Each build after those that it needs, and otherwise as given. Both mappings go by label."""
    by_label = {build.label: build for build in builds}
    by_name = defaultdict(list)
    for build in builds:
        by_name[build.recipe.canonical_name].append(build)
    wanted = {build.label: _providers(build, requirements.get(build.label, ()), by_name) for build in builds}
    after = _without_cycles(wanted)
    urgency = dict.fromkeys(after, 0.0)
    for label in reversed(after):
        urgency[label] += seconds.get(label, 0)
        for other in after[label]:
            urgency[other] = max(urgency[other], urgency[label])
    queued = []
    for label in after:
        names = {canonicalize_name(requirement.name) for requirement in requirements.get(label, ())}
        queued.append(QueuedBuild(by_label[label], tuple(sorted(names)), after[label], urgency[label]))
    return queued


def _providers(
    build: PlannedBuild, requirements: Sequence[Requirement], by_name: Mapping[str, Sequence[PlannedBuild]]
) -> list[str]:
    """Of each required package, the newest version in this run that all its requirements allow."""
    allowed: dict[str, Sequence[PlannedBuild]] = {}
    for requirement in requirements:
        name = canonicalize_name(requirement.name)
        if name in by_name and name != build.recipe.canonical_name:
            allowed[name] = [
                other
                for other in allowed.get(name, by_name[name])
                if requirement.specifier.contains(other.recipe.version, prereleases=True)
            ]
    return [
        max(others, key=lambda other: Version(other.recipe.version)).label
        for others in allowed.values()
        if others
    ]


def _without_cycles(wanted: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """Depth first, so providers come first. A cycle loses its last edge, which an index may supply."""
    done: dict[str, tuple[str, ...]] = {}
    seen: set[str] = set()
    for root in wanted:
        stack = [] if root in seen else [(root, iter(wanted[root]))]
        seen.add(root)
        while stack:
            label, rest = stack[-1]
            if (other := next((each for each in rest if each not in seen), None)) is None:
                done[label] = tuple(each for each in wanted[label] if each in done)
                stack.pop()
            else:
                seen.add(other)
                stack.append((other, iter(wanted[other])))
    return done
