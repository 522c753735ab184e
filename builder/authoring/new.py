"""A first recipe for a package, from what the index says about it. Nothing of the package is run."""

import re
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.authoring.recipe_editor import create_file
from builder.errors import InputError
from builder.recipe.loading import label_of, recipe_files
from builder.recipe.model import PinnedRecipe
from builder.recipe.writing import recipe_text
from builder.sources.archive import Archive
from builder.sources.download import download
from builder.sources.index.listing import Indexes
from builder.sources.index.sdist import fetch_sdist, pin_of, select_sdists
from builder.sources.index.settings import configured_indexes
from builder.sources.index.upstream import release_of, releases_of, riscv64_since
from builder.spec import Spec
from builder.wheel.licenses.terms import as_spdx
from builder.workspace import Workspace


@dataclass(frozen=True)
class Starter:
    name: str
    versions: tuple[str, ...]
    path: Path | None
    """None if the package needs no build, and so got no recipe."""
    notes: tuple[str, ...]


def write_starter(spec: Spec, workspace: Workspace) -> Starter:
    if existing := recipe_files(workspace.recipes).get(spec.name):
        raise InputError(
            f"{label_of(existing)} exists already", "`rvwheels outdated --write` adds new versions"
        )
    indexes = configured_indexes(workspace.settings.extra_indexes)
    if pure := pure_versions(spec, indexes):
        note = f"no build is needed: upstream's wheels of {spec.name} {pure[-1]} run on every platform"
        return Starter(spec.name, pure, None, (note,))
    sdists = select_sdists(spec, indexes)
    newest = sdists[-1]
    metadata = _metadata(Archive(download(workspace.cache, newest.url, pin_of(newest)), newest.filename))
    name = _name_in(metadata, spec.name)
    license = license_in(metadata)
    versions = {str(sdist.version): {"sha256": pin_of(sdist)} for sdist in sdists}
    path = workspace.recipes / f"{spec.name}.yaml"
    fields: dict[str, object] = {"name": name, "license": license, "versions": versions}
    kind = release_of(indexes, spec.name, newest.version).kind
    if kind in ("abi3", "py3-none"):
        fields["build"] = {"kind": kind}
    create_file(path, recipe_text(fields))
    notes = [] if license else ['the metadata names no single SPDX licence; add "license" yourself']
    if since := riscv64_since(releases_of(configured_indexes(), spec.name)):
        notes.append(f"upstream ships riscv64 wheels since {since}; you may not need this recipe")
    return Starter(name, tuple(versions), path, tuple(notes))


def stated_name_and_license(recipe: PinnedRecipe, workspace: Workspace) -> PinnedRecipe:
    """The recipe with what its sdist says of these two."""
    if recipe.source.kind != "sdist" or not recipe.sha256:
        return recipe
    indexes = configured_indexes(workspace.settings.extra_indexes)
    sdist = fetch_sdist(workspace.cache, recipe.name, recipe.version, recipe.sha256, indexes)
    metadata = _metadata(Archive(sdist, sdist.name))
    stated = {
        "name": _name_in(metadata, recipe.canonical_name),
        "license": recipe.license or license_in(metadata),
    }
    return recipe.model_copy(update=stated)


def _name_in(metadata: Message, canonical: str) -> str:
    stated = str(metadata.get("Name", ""))
    return stated if stated.isascii() and canonicalize_name(stated) == canonical else canonical


def license_in(metadata: Message) -> str | None:
    stated = [str(metadata.get(key, "")) for key in ("License-Expression", "License")]
    classifiers = [
        text for text in map(str, metadata.get_all("Classifier", [])) if text.startswith("License ::")
    ]
    if len(classifiers) == 1:  # several could mean either AND or OR
        name = classifiers[0].rpartition("::")[2]
        stated += [name, *re.findall(r"\((.*?)\)", name), name.partition("(")[0]]
    return next(filter(None, map(as_spdx, stated)), None)


def pure_versions(spec: Spec, indexes: Indexes) -> tuple[str, ...]:
    """The versions asked for, if none needs a build. Such a package may well have no sdist."""
    matching = []
    for release in releases_of(indexes, spec.name):
        if release.offered and spec.matches(str(release.version)):
            matching.append(release)
    if not spec.glob:
        matching = [release for release in matching if release.is_final][-1:]
    if not all(release.needs_no_build for release in matching):
        return ()
    return tuple(str(release.version) for release in matching)


def _metadata(sdist: Archive) -> Message:
    return BytesHeaderParser().parsebytes(sdist.read("PKG-INFO") or b"")
