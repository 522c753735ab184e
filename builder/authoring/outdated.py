"""Bringing a recipe up to date: which versions it lacks, pinning them, and carrying its patches forward."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.authoring.recipe_text import add_version, rewrite
from builder.authoring.upstream import UpstreamRelease, releases_after, riscv64_since
from builder.disk import replacing, scratch_in
from builder.errors import FailedError, InputError, NotReadyError, RvwheelsError
from builder.recipe.document import parse_document
from builder.recipe.loading import load_recipe
from builder.recipe.model import PinnedRecipe, Recipe
from builder.release.ledger import unserved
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
        recipe = load_recipe(path)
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


def _look(
    newest: PinnedRecipe, workspace: Workspace, wanted: Wanted, update: Update
) -> list[UpstreamRelease]:
    source = newest.source
    if newest.deprecated or source.path:
        return []
    # Without the extra indexes: one of them may well hold this workspace's own wheels.
    upstream = configured_indexes().files(newest.name)
    update.riscv64_since = riscv64_since(upstream)
    update.covered_by = _covering_release(newest, workspace, upstream)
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


def _covering_release(newest: PinnedRecipe, workspace: Workspace, files: tuple[IndexFile, ...]) -> str | None:
    final = [file for file in files if not file.yanked and not file.version.is_prerelease]
    version = max((file.version for file in final), default=None)
    if version is None or version < Version(Version(newest.version).public):
        return None
    # A pure wheel beside the native ones is a fallback, and no reason to stop building those.
    wheels = [f.filename for f in final if f.version == version and "manylinux" in f.filename]
    return (
        None if unserved(workspace.pythons_for(newest, workspace.image_for(newest)), wheels) else str(version)
    )


def _deprecate(path: Path, reason: str) -> None:
    """One line is added, above "versions", and every other byte stays."""

    def change(text: str, label: str) -> str:
        before, lines = parse_document(text, label), text.splitlines(keepends=True)
        at = before.line(["versions"]) - 1
        indent = lines[at][: len(lines[at]) - len(lines[at].lstrip(" "))]
        while at and lines[at - 1].lstrip().startswith("#"):
            at -= 1
        newline = "\r\n" if "\r\n" in text else "\n"
        changed = "".join([*lines[:at], f"{indent}deprecated: {reason}{newline}", *lines[at:]])
        with suppress(InputError):
            if parse_document(changed, label).data == before.data | {"deprecated": reason}:
                return changed
        raise InputError(
            f"{label}: cannot add a field as it is laid out", f"add by hand: deprecated: {reason}"
        )

    rewrite(path, change)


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
