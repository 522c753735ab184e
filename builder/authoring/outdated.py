"""Bringing a recipe up to date: which versions it lacks, pinning them, and carrying its patches forward."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.authoring.new_versions import NewVersion, versions_after
from builder.authoring.recipe_editor import add_version, rewrite, with_field
from builder.disk import replacing, scratch_in
from builder.errors import FailedError, NotReadyError, RvwheelsError
from builder.recipe.loading import AnyRecipe, label_of, load_as, model_of
from builder.recipe.model import Pinned, PinnedRecipe
from builder.release.ledger import unserved
from builder.sources.index.settings import configured_indexes
from builder.sources.index.upstream import UpstreamRelease, releases_of, riscv64_since
from builder.sources.patches import AlreadyAppliedError, Patch, apply_patch, patch_folder, read_patches
from builder.sources.tree import fetch_with_patches, unpack_sources
from builder.workspace import Workspace

_OF_ONE_VERSION = {"sha256", "commit", "tag", "warning", "notes", "source"}


@dataclass(frozen=True)
class Wanted:
    pre: bool = False
    yanked: bool = False
    latest: bool = False
    deprecate: bool = False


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
    covered_by: str | None = None
    """Upstream's newest release, if it has riscv64 wheels for all of the recipe's Pythons."""
    deprecated: bool = False
    notes: list[str] = field(default_factory=list)
    error: RvwheelsError | None = None


def update_recipe(path: Path, workspace: Workspace, wanted: Wanted, write: bool) -> Update:
    """An error is returned, not raised: one unreachable upstream must not hide the news of the others."""
    update = Update(canonicalize_name(path.stem))
    try:
        recipe = _load(path)
        newest = recipe.at(max(recipe.versions, key=Version))
        update.current = newest.version
        releases = _look(newest, workspace, wanted, update)
        if wanted.deprecate and update.covered_by:
            if write:
                _deprecate(path, f"upstream has riscv64 wheels for all its Pythons since {update.covered_by}")
                update.deprecated = True
            return update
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
    except OSError as error:
        update.error = NotReadyError(str(error))
    return update


def _load(path: Path) -> AnyRecipe:
    return load_as(model_of(label_of(path)), path)


def _look(newest: Pinned, workspace: Workspace, wanted: Wanted, update: Update) -> list[NewVersion]:
    if isinstance(newest, PinnedRecipe):
        found = _of_a_package(newest, workspace, update)
    elif newest.source.kind in ("git", "debian"):
        found = versions_after(newest, [], workspace)
    else:
        found = []
        if newest.source.url:
            update.notes.append("no index lists a library, so new versions at its address cannot be found")
    chosen = [
        release
        for release in found
        if (wanted.yanked or not release.yanked)
        and (wanted.pre or not Version(release.version).is_prerelease)
    ]
    return chosen[-1:] if wanted.latest else chosen


def _of_a_package(newest: PinnedRecipe, workspace: Workspace, update: Update) -> list[NewVersion]:
    source = newest.source
    if newest.deprecated or source.path:
        return []
    # Without the extra indexes: one of them may well hold this workspace's own wheels.
    upstream = releases_of(configured_indexes(), newest.name)
    update.riscv64_since = riscv64_since(upstream)
    update.covered_by = _covering_release(newest, workspace, upstream)
    if source.url and "{version}" not in source.url:
        update.notes.append('"source.url" has no {version}, so new versions cannot be found')
        return []
    indexes = configured_indexes(workspace.settings.extra_indexes + newest.extra_indexes)
    listed = releases_of(indexes, newest.name)
    found = versions_after(newest, listed, workspace)
    if source.kind in ("sdist", "url"):
        update.notes += _unpinnable(newest, listed, found)
    return found


def _covering_release(
    newest: PinnedRecipe, workspace: Workspace, listed: list[UpstreamRelease]
) -> str | None:
    final = [release for release in listed if release.is_final]
    if not final or final[-1].version < Version(Version(newest.version).public):
        return None
    # A pure wheel beside the native ones is a fallback, and no reason to stop building those.
    pythons = workspace.pythons_for(newest, workspace.image_for(newest))
    if unserved(pythons, final[-1].riscv64_wheels):
        return None
    return str(final[-1].version)


def _deprecate(path: Path, reason: str) -> None:
    rewrite(path, lambda text, label: with_field(text, label, "deprecated", reason))


def _unpinnable(
    newest: PinnedRecipe, listed: list[UpstreamRelease], found: list[NewVersion]
) -> Iterator[str]:
    if not listed:
        yield "the index does not list this package, so new versions cannot be found"
    offered = {release.version for release in listed if release.is_final}
    lacking = sorted(offered - {Version(release.version) for release in found})
    if later := [str(version) for version in lacking if version > Version(newest.version)]:
        yield f"{', '.join(later)}: no sdist on the index; build from git instead"


def _pin(path: Path, release: NewVersion, workspace: Workspace) -> list[CarriedPatch]:
    """Patches first: a version that is pinned without them would be built without them."""
    recipe = _load(path)
    previous = max(recipe.versions, key=Version)
    entry = release.pin(workspace) | recipe.versions[previous].model_dump(
        exclude_unset=True, include={"source"}
    )
    carried: list[CarriedPatch] = []
    folder = patch_folder(workspace.patches, recipe.name, previous)
    patches = read_patches(workspace.patches, recipe.name, previous)
    if folder and patches and not patch_folder(workspace.patches, recipe.name, release.version):
        alone = {"versions": {release.version: entry}, "resources": {}, "downloads": {}}
        data = recipe.model_dump(exclude_unset=True) | alone
        carried = _try_patches(patches, recipe.model_validate(data).at(release.version), workspace)
        kept = [patch for patch, fate in zip(patches, carried, strict=True) if fate.status != "dropped"]
        if kept:
            with replacing(folder.with_name(release.version)) as partial:
                partial.mkdir()
                for patch in kept:
                    (partial / patch.fact.filename).write_bytes(patch.content)
    add_version(path, release.version, entry)
    return carried


def _try_patches(patches: tuple[Patch, ...], recipe: Pinned, workspace: Workspace) -> list[CarriedPatch]:
    sources = fetch_with_patches(recipe, workspace, ())
    fates = []
    with scratch_in(workspace.cache) as scratch:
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
