"""Bringing a recipe up to date: which versions it lacks, pinning them, and carrying its patches forward."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.authoring.recipe_text import add_version
from builder.authoring.upstream import UpstreamRelease, releases_after, riscv64_since
from builder.disk import replacing
from builder.errors import FailedError, RvwheelsError
from builder.recipe.loading import load_recipe
from builder.recipe.model import PinnedRecipe, Recipe
from builder.sources.index.listing import IndexFile
from builder.sources.index.settings import configured_indexes
from builder.sources.patches import AlreadyAppliedError, Patch, apply_patch, patch_folder, read_patches
from builder.sources.tree import fetch_sources, unpack_sources
from builder.workspace import Workspace

_OF_ONE_VERSION = {"sha256", "commit", "tag", "warning", "notes", "source"}


@dataclass(frozen=True)
class Wanted:
    pre: bool = False
    yanked: bool = False
    latest: bool = False


@dataclass(frozen=True)
class CarriedPatch:
    version: str
    patch: str
    status: Literal["applies", "dropped", "fails"]
    message: str


@dataclass
class Update:
    """Filled in step by step, so that it shows what was done before an error."""

    name: str
    current: str | None = None
    new: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    patches: list[CarriedPatch] = field(default_factory=list)
    riscv64_since: str | None = None
    notes: list[str] = field(default_factory=list)
    error: RvwheelsError | None = None


def update_recipe(path: Path, workspace: Workspace, wanted: Wanted, write: bool) -> Update:
    """An error is returned, not raised: one unreachable upstream must not hide the news of the others."""
    update = Update(canonicalize_name(path.stem))
    try:
        recipe = load_recipe(path)
        newest = recipe.at(max(recipe.versions, key=Version))
        update.current = newest.version
        releases = _look(newest, workspace, wanted, update)
        update.new = [release.version for release in releases]
        if releases and (
            overridden := sorted(recipe.versions[newest.version].model_fields_set - _OF_ONE_VERSION)
        ):
            fields = ", ".join(overridden).replace("_", "-")
            update.notes.append(f"{newest.version} sets its own {fields}, which new versions do not inherit")
        for release in releases if write else []:
            update.patches += _pin(path, release, workspace)
            update.written.append(release.version)
    except RvwheelsError as error:
        update.error = error
    return update


def _look(
    newest: PinnedRecipe, workspace: Workspace, wanted: Wanted, update: Update
) -> list[UpstreamRelease]:
    source = newest.source
    if newest.deprecated or source.path:
        return []
    # Without the extra indexes: one of them may well hold this workspace's own wheels.
    update.riscv64_since = riscv64_since(configured_indexes().files(newest.name))
    if source.url and "{version}" not in source.url:
        update.notes.append('"source.url" has no {version}, so new versions cannot be found')
        return []
    files = configured_indexes(workspace.settings.extra_indexes + newest.extra_indexes).files(newest.name)
    found = releases_after(newest, files, workspace)
    if not source.git:
        update.notes += _unpinnable(newest, files, found)
    chosen = [
        release
        for release in found
        if (wanted.yanked or not release.yanked)
        and (wanted.pre or not Version(release.version).is_prerelease)
    ]
    return chosen[-1:] if wanted.latest else chosen


def _unpinnable(
    newest: PinnedRecipe, files: tuple[IndexFile, ...], found: list[UpstreamRelease]
) -> Iterator[str]:
    if not files:
        yield "the index does not list this package, so new versions cannot be found"
    offered = {file.version for file in files if not file.yanked and not file.version.is_prerelease}
    lacking = sorted(offered - {Version(release.version) for release in found})
    if later := [str(version) for version in lacking if version > Version(newest.version)]:
        yield f"{', '.join(later)}: no sdist on the index; build from git instead"


def _pin(path: Path, release: UpstreamRelease, workspace: Workspace) -> list[CarriedPatch]:
    """Patches first: a version that is pinned without them would be built without them."""
    recipe = load_recipe(path)
    previous = max(recipe.versions, key=Version)
    entry = release.pin(workspace) | recipe.versions[previous].model_dump(
        exclude_unset=True, include={"source"}
    )
    carried: list[CarriedPatch] = []
    folder = patch_folder(workspace.patches, recipe.name, previous)
    patches = read_patches(workspace.patches, recipe.name, previous)
    if folder and patches and not patch_folder(workspace.patches, recipe.name, release.version):
        data = recipe.model_dump(exclude_unset=True) | {"versions": {release.version: entry}, "resources": {}}
        carried = _try_patches(patches, Recipe.model_validate(data).at(release.version), workspace)
        kept = [patch for patch, fate in zip(patches, carried, strict=True) if fate.status != "dropped"]
        if kept:
            with replacing(folder.with_name(release.version)) as partial:
                partial.mkdir()
                for patch in kept:
                    (partial / patch.fact.filename).write_bytes(patch.content)
    add_version(path, release.version, entry)
    return carried


def _try_patches(
    patches: tuple[Patch, ...], recipe: PinnedRecipe, workspace: Workspace
) -> list[CarriedPatch]:
    sources = fetch_sources(recipe, workspace)
    fates = []
    with TemporaryDirectory(dir=workspace.cache, prefix=".", suffix=".partial") as scratch:
        unpack_sources(sources, Path(scratch, "src"), Path(scratch, "resources"))
        for patch in patches:
            name = patch.fact.filename
            try:
                apply_patch(Patch(name, patch.content), Path(scratch, "src"), sources.epoch)
                fates.append(CarriedPatch(recipe.version, name, "applies", f"{name} carried forward"))
            except AlreadyAppliedError:
                fates.append(
                    CarriedPatch(recipe.version, name, "dropped", f"{name} dropped: upstream has it")
                )
            except FailedError as error:
                fates.append(CarriedPatch(recipe.version, name, "fails", f"{error.message}; refresh it"))
    return fates
