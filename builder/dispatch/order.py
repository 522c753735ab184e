"""What each build requires, as far as is known without running its code, and the order that follows."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.cache import key_of
from builder.disk import parse_toml
from builder.errors import FailedError, RvwheelsError
from builder.image_kinds import MANYLINUX
from builder.pipeline.plan import PlannedBuild
from builder.recipe.model import PinnedRecipe
from builder.release.wheelhouse import Wheelhouse
from builder.sources.archive import Archive
from builder.sources.download import cached_download
from builder.sources.index.target import usual_target
from builder.sources.tree import fetch_sources, mirror_of
from builder.store.entries import NoteEntry, Store
from builder.wheel.metadata import requires_dist
from builder.workspace import Workspace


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


def requirements_of(
    workspace: Workspace, recipe: PinnedRecipe, pythons: Iterable[str], wheelhouse: Wheelhouse
) -> list[Requirement]:
    texts = [
        text.replace("{version}", recipe.version) for text in (*recipe.build.requires, *recipe.test.requires)
    ]
    texts += sorted(wheelhouse.needed_earlier(recipe.canonical_name))
    # A source that cannot be had is for the build itself to report.
    with suppress(RvwheelsError, OSError):
        texts += _declared(workspace, recipe)
    targets = [usual_target(MANYLINUX.name, python) for python in pythons]  # no marker tells images apart
    found = []
    for requirement in parsed(texts):
        with suppress(FailedError):
            if any(target.needs(requirement) for target in targets):
                found.append(requirement)
    return found


def parsed(texts: Iterable[str]) -> list[Requirement]:
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append(Requirement(text))
    return found


def _declared(workspace: Workspace, recipe: PinnedRecipe) -> list[str]:
    source = recipe.source
    file = PurePosixPath(source.subdir or ".", "pyproject.toml")
    if source.path:
        return _from_pyproject((workspace.root / Path(source.path).expanduser() / file).read_bytes())
    store, key = Store(workspace.cache), key_of(recipe.sha256, recipe.commit, file)
    if (known := store.get(NoteEntry.REQUIREMENTS, key, list[str])) is not None:
        return known
    fetch_sources(recipe, workspace)
    texts = []
    if source.git:
        with suppress(RvwheelsError):
            blob = mirror_of(source.git, workspace).run("cat-file", "blob", f"{recipe.commit}:{file}")
            texts = _from_pyproject(blob.encode(errors="replace"))
    elif not source.subdir and (path := cached_download(workspace.cache, recipe.sha256 or "")):
        archive = Archive(path, path.name)
        texts = _from_pyproject(archive.read(file.name) or b"")
        texts += requires_dist(archive.read("PKG-INFO") or b"")
    store.put(NoteEntry.REQUIREMENTS, key, texts)
    return texts


def _from_pyproject(content: bytes) -> list[str]:
    with suppress(ValueError, AttributeError, TypeError):
        table = parse_toml(content)
        to_build = table.get("build-system", {}).get("requires", [])
        return [str(text) for text in (*to_build, *table.get("project", {}).get("dependencies", []))]
    return []
