"""What a build requires, as far as is known without running its code."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.cache import key_of
from builder.disk import parse_toml
from builder.errors import FailedError, RvwheelsError
from builder.image_kinds import MANYLINUX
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
class Foreseen:
    to_build: Sequence[Requirement]
    overrides: Sequence[Requirement]
    """For the build alone."""
    to_test: Sequence[Requirement]

    @property
    def in_effect(self) -> list[Requirement]:
        by_name = {canonicalize_name(item.name): item for item in self.overrides}
        return [*(by_name.get(canonicalize_name(item.name), item) for item in self.to_build), *self.to_test]


class _Declared(NamedTuple):
    to_build: list[str]
    to_run: list[str]


def requirements_of(
    workspace: Workspace, recipe: PinnedRecipe, pythons: Iterable[str], wheelhouse: Wheelhouse
) -> Foreseen:
    targets = [usual_target(MANYLINUX.name, python) for python in pythons]  # no marker tells images apart

    def applying(*texts: str) -> list[Requirement]:
        found = []
        for requirement in parsed(text.replace("{version}", recipe.version) for text in texts):
            with suppress(FailedError):
                if any(target.needs(requirement) for target in targets):
                    found.append(requirement)
        return found

    declared = _Declared([], [])
    # A source that cannot be had is for the build itself to report.
    with suppress(RvwheelsError, OSError):
        declared = _declared(workspace, recipe)
    earlier = sorted(wheelhouse.needed_earlier(recipe.canonical_name))
    return Foreseen(
        to_build=applying(*recipe.build.requires, *declared.to_build),
        overrides=applying(*recipe.build.overrides),
        to_test=applying(*recipe.test.requires, *earlier, *declared.to_run),
    )


def parsed(texts: Iterable[str]) -> list[Requirement]:
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append(Requirement(text))
    return found


def _declared(workspace: Workspace, recipe: PinnedRecipe) -> _Declared:
    source = recipe.source
    file = PurePosixPath(source.subdir or ".", "pyproject.toml")
    if source.path:
        return _from_pyproject((workspace.root / Path(source.path).expanduser() / file).read_bytes())
    store, key = Store(workspace.cache), key_of(recipe.sha256, recipe.commit, file)
    if known := store.get(NoteEntry.REQUIREMENTS, key, _Declared):
        return known
    fetch_sources(recipe, workspace)
    declared = _Declared([], [])
    if source.git:
        with suppress(RvwheelsError):
            blob = mirror_of(source.git, workspace).run("cat-file", "blob", f"{recipe.commit}:{file}")
            declared = _from_pyproject(blob.encode(errors="replace"))
    elif not source.subdir and (path := cached_download(workspace.cache, recipe.sha256 or "")):
        archive = Archive(path, path.name)
        declared = _from_pyproject(archive.read(file.name) or b"")
        declared.to_run.extend(requires_dist(archive.read("PKG-INFO") or b""))
    store.put(NoteEntry.REQUIREMENTS, key, declared)
    return declared


def _from_pyproject(content: bytes) -> _Declared:
    with suppress(ValueError, AttributeError, TypeError):
        table = parse_toml(content)
        to_build = table.get("build-system", {}).get("requires", [])
        to_run = table.get("project", {}).get("dependencies", [])
        return _Declared(list(map(str, to_build)), list(map(str, to_run)))
    return _Declared([], [])
