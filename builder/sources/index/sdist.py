"""Sdists on the index: finding the pinned one, and pinning one for a package that has no recipe."""

from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from builder.errors import InputError
from builder.recipe.model import PinnedRecipe
from builder.sources.download import HashMismatchError, cached_download, download, hash_of_download
from builder.sources.index.listing import Indexes, IndexFile
from builder.sources.index.upstream import (
    release_of,
    releases_of,
)
from builder.spec import Spec
from builder.workspace import cache_folder


def sdists_by_version(indexes: Indexes, name: str) -> dict[Version, IndexFile]:
    """Oldest first."""
    return {release.version: release.sdist for release in releases_of(indexes, name) if release.sdist}


def pin_of(sdist: IndexFile) -> str:
    """The sdist's sha256: the index's word, or that of a download where the index gives none."""
    return sdist.sha256 or hash_of_download(download(cache_folder(), sdist.url))


def fetch_sdist(cache: Path, name: str, version: str, sha256: str, indexes: Indexes) -> Path:
    if known := cached_download(cache, sha256):
        return known
    sdists = [file for file in release_of(indexes, name, version).files if not file.is_wheel]
    if not sdists:
        raise InputError(
            f"{name} {version} has no sdist on {indexes.asked_for(name)}",
            'check the version, or set "source" in the recipe',
        )
    # A version can have a tarball and a zip, or lie on two indexes; the pin says which is meant.
    candidates = [file for file in sdists if file.sha256 in (None, sha256)] or sdists[:1]
    *others, last = sorted(candidates, key=lambda file: file.sha256 is None)
    for file in others:
        with suppress(HashMismatchError):
            return download(cache, file.url, sha256)
    return download(cache, last.url, sha256)


def recipe_from_index(spec: Spec, indexes: Indexes) -> list[PinnedRecipe]:
    """Recipes for a package that has none: its newest release, or all that match the glob, oldest first."""
    return [
        PinnedRecipe(name=spec.name, version=str(sdist.version), sha256=pin_of(sdist))
        for sdist in select_sdists(spec, indexes)
    ]


def select_sdists(spec: Spec, indexes: Indexes, *, pre: bool = False) -> list[IndexFile]:
    """Yanked versions count only when named exactly; pre-releases also when a glob matches nothing else."""
    if not indexes.files(spec.name):
        raise InputError(
            f'there is no package "{spec.name}" on {indexes.asked_for(spec.name)}', "check the name"
        )
    sdists = {str(version): file for version, file in sdists_by_version(indexes, spec.name).items()}
    hint = 'write a recipe with "source: {git: …}" or "source: {url: …}"'
    if not sdists:
        raise InputError(f"{spec.name} publishes no sdist", hint)
    matching = [sdists[version] for version in spec.select(sdists)]
    if spec.glob and not set(spec.glob) & set("*?["):
        return matching
    offered = [file for file in matching if not file.yanked]
    released = [file for file in offered if pre or not file.version.is_prerelease]
    chosen = (released or offered) if spec.glob else released[-1:]
    if not chosen:
        raise InputError(
            f"{spec} has only yanked or pre-release sdists",
            f"name one, such as {spec.name}=={matching[-1].version}",
        )
    return chosen
