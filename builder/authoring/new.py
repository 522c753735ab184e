"""A first recipe for a package, from what the index says about it. Nothing of the package is run."""

import re
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name, parse_wheel_filename

from builder.authoring.recipe_text import create_file, recipe_text
from builder.authoring.upstream import riscv64_since
from builder.errors import InputError
from builder.recipe.loading import label_of, recipe_files
from builder.recipe.model import PinnedRecipe
from builder.sources.archive import Archive
from builder.sources.download import download
from builder.sources.index.listing import Indexes, IndexFile
from builder.sources.index.sdist import fetch_sdist, needs_no_build, pin_of, select_sdists
from builder.sources.index.settings import configured_indexes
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
    license, kind = license_in(metadata), _kind(newest, indexes.files(spec.name))
    versions = {str(sdist.version): {"sha256": pin_of(sdist)} for sdist in sdists}
    path = workspace.recipes / f"{spec.name}.yaml"
    fields = {"name": name, "license": license, "build": kind and {"kind": kind}, "versions": versions}
    create_file(path, recipe_text(fields))
    notes = [] if license else ['the metadata names no single SPDX licence; add "license" yourself']
    if since := riscv64_since(configured_indexes().files(spec.name)):
        notes.append(f"upstream ships riscv64 wheels since {since}; you may not need this recipe")
    return Starter(name, tuple(versions), path, tuple(notes))


def stated_name_and_license(recipe: PinnedRecipe, workspace: Workspace) -> PinnedRecipe:
    """The recipe with what its sdist says of these two."""
    if recipe.source.git or recipe.source.url or not recipe.sha256:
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
    offered = sorted({file.version for file in indexes.files(spec.name) if not file.yanked})
    matching = [version for version in offered if spec.matches(str(version))]
    chosen = matching if spec.glob else [version for version in matching if not version.is_prerelease][-1:]
    versions = tuple(map(str, chosen))
    return versions if all(needs_no_build(spec.name, version, indexes) for version in versions) else ()


def _metadata(sdist: Archive) -> Message:
    return BytesHeaderParser().parsebytes(sdist.read("PKG-INFO") or b"")


def _kind(sdist: IndexFile, files: tuple[IndexFile, ...]) -> str | None:
    """Upstream's own Linux wheels show whether one wheel serves several Pythons."""
    wheels = [file.filename for file in files if file.is_wheel and file.version == sdist.version]
    tags = [tag for wheel in wheels for tag in parse_wheel_filename(wheel)[3] if "linux" in tag.platform]
    abis = {
        tag.abi
        for tag in tags
        if not tag.interpreter.startswith(("pp", "graalpy")) and not tag.abi.endswith("t")
    }
    if abis == {"none"} and all(tag.interpreter.startswith("py") for tag in tags):
        return "py3-none"
    return "abi3" if abis == {"abi3"} else None
