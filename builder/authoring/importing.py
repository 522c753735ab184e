"""Turning a catalogue's packages into starter recipes and ledgers. What exists is never overwritten."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from packaging.version import Version

from builder.authoring.recipe_editor import create_file
from builder.authoring.rise_catalogue import ListedPackage, ListedVersion
from builder.errors import NotReadyError
from builder.recipe.loading import recipe_files
from builder.recipe.writing import entry_text, recipe_text
from builder.release.ledger import Entry, Ledger, ReleasedFile, ledger_path, update_ledger
from builder.sources.git.mirror import spells
from builder.sources.http import redacted
from builder.sources.index.listing import Indexes, IndexFile, version_in
from builder.sources.index.sdist import pin_of, sdists_by_version
from builder.sources.index.settings import configured_indexes
from builder.sources.tree import mirror_of
from builder.wheel.licenses.terms import as_spdx
from builder.workspace import Workspace

_EntryT = TypeVar("_EntryT", bound=Entry)


@dataclass
class ImportedPackage:
    name: str
    versions: list[str]
    ledger: Path
    recipe: Path | None = None
    """The file that this run wrote."""
    files: int = 0
    """Wheels that the catalogue names, or the existing index holds."""
    unpinned: dict[str, str] = field(default_factory=dict)
    """Why, by version."""
    notes: list[str] = field(default_factory=list)


def import_package(
    package: ListedPackage, workspace: Workspace, existing: Indexes | None, repository: str
) -> ImportedPackage:
    """`repository` is the one whose releases hold the files that the catalogue names."""
    versions = [listed.version for listed in package.versions]
    result = ImportedPackage(package.name, versions, ledger_path(workspace, package.name))
    wheels = _wheels(package, existing) if existing else []
    indexed = {wheel.filename for wheel in wheels}
    wheels += [
        wheel for wheel in _listed_wheels(package, repository, result) if wheel.filename not in indexed
    ]
    result.files = len(wheels)
    update_ledger(workspace, package.name, lambda ledger: _filled_ledger(ledger, package, wheels))
    if package.unknown_fields:
        result.notes.append(f"fields left out: {', '.join(package.unknown_fields)}")
    held = {wheel.version for wheel in wheels}
    if existing and (absent := [version for version in versions if Version(version) not in held]):
        result.notes.append(f"the existing index holds no riscv64 wheel of {', '.join(absent)}")
    if package.name in recipe_files(workspace.recipes):
        result.notes.append("its recipe exists, and stays as it is")
    elif package.versions:
        _write_recipe(package, workspace, result)
    return result


def _wheels(package: ListedPackage, existing: Indexes) -> list[IndexFile]:
    """Some indexes pass on upstream's files, so pure wheels count only for versions in the catalogue."""
    listed = {Version(entry.version) for entry in package.versions}
    return [
        file
        for file in existing.files(package.name)
        if any(
            name.endswith("_riscv64") or (name == "any" and file.version in listed) for name in file.platforms
        )
    ]


def _listed_wheels(package: ListedPackage, repository: str, result: ImportedPackage) -> Iterator[IndexFile]:
    for listed in package.versions:
        if listed.files and not listed.tag:
            result.notes.append(f'{listed.version} has "files" but no "tag", so they cannot be found')
            continue
        for file in listed.files:
            if not (file.filename.endswith(".whl") and version_in(file.filename, package.name)):
                result.notes.append(f"{file.filename} is left out: it is no wheel of this package")
                continue
            path = "/".join(quote(part, safe="") for part in (listed.tag or "", file.filename))
            yield IndexFile(
                filename=file.filename,
                url=f"https://github.com/{repository}/releases/download/{path}",
                version=Version(listed.version),
                sha256=file.sha256,
                requires_python=file.requires_python,
                yanked=file.yanked is not None,
                yank_reason=file.yanked,
            )


def _filled_ledger(ledger: Ledger, package: ListedPackage, wheels: list[IndexFile]) -> Ledger:
    if not ledger.versions:
        ledger = ledger.model_copy(update={"name": package.package_name})
    ledger = _filled(
        ledger,
        source_code=package.source_code and redacted(package.source_code),
        license=package.license,
        comment=package.comment,
        warning=package.warning,
    )
    for listed in package.versions:
        facts = {"license": listed.license, "comment": listed.notes, "warning": listed.warning}
        ledger = ledger.with_release(listed.version, _filled(ledger.release(listed.version), **facts))
    for wheel in wheels:
        version = str(wheel.version)
        ledger = ledger.with_release(version, ledger.release(version).with_files([_released(wheel)]))
    return ledger


def _filled(entry: _EntryT, **facts: str | None) -> _EntryT:
    return entry.model_copy(
        update={key: fact for key, fact in facts.items() if fact and not getattr(entry, key)}
    )


def _released(wheel: IndexFile) -> ReleasedFile:
    return ReleasedFile(
        filename=wheel.filename,
        url=wheel.url,
        sha256=wheel.sha256,
        size=wheel.size,
        requires_python=wheel.requires_python,
        upload_time=wheel.upload_time,
        metadata_sha256=wheel.metadata_sha256,
        yank_reason=(wheel.yank_reason or "") if wheel.yanked else None,
    )


def _write_recipe(package: ListedPackage, workspace: Workspace, result: ImportedPackage) -> None:
    pins = _pins(package, workspace, result.unpinned)
    entries = {
        listed.version: pins.get(listed.version, {})
        | {"license": _license(listed, result), "notes": listed.notes, "warning": listed.warning}
        for listed in package.versions
    }
    deprecated = package.deprecated or (
        package.deprecated is not None and "deprecated in the imported catalogue"
    )
    fields = {"name": package.package_name, "license": _license(package, result), "notes": package.comment}
    text = recipe_text(
        fields | {"deprecated": deprecated, "versions": {key: entries[key] for key in pins or entries}}
    )
    for version, reason in result.unpinned.items() if pins else ():
        left_out = f"Not pinned: {reason}\n{entry_text(version, entries[version])}"
        text += textwrap.indent(left_out, "  # ", lambda _line: True)
    # A recipe without a pin would stop every command that reads all recipes.
    path = workspace.recipes / f"{package.name}.yaml{'' if pins else '.draft'}"
    if not path.exists():
        create_file(path, text)
        result.recipe = path
    if not pins:
        result.notes.append(f"pin a version in recipes/{path.name}, then drop .draft from its name")
    if patched := [listed.version for listed in package.versions if listed.patched is not None]:
        result.notes.append(
            f"{', '.join(patched)} had patches; put them in patches/{package.name}/<version>/"
        )


def _license(entry: ListedPackage | ListedVersion, result: ImportedPackage) -> str | None:
    expression = entry.license and as_spdx(entry.license)
    note = f'"{entry.license}" is no SPDX expression; it is in the ledger, but not in the recipe'
    if entry.license and not expression and note not in result.notes:
        result.notes.append(note)
    return expression


def _pins(
    package: ListedPackage, workspace: Workspace, unpinned: dict[str, str]
) -> dict[str, dict[str, Any]]:
    """By the sdist, or else by the tag in the package's repository."""
    sdists = sdists_by_version(configured_indexes(workspace.settings.extra_indexes), package.name)
    lacking = any(Version(listed.version) not in sdists for listed in package.versions)
    tags, why_not = _tags(package.source_code, workspace) if lacking else ({}, "")
    pins: dict[str, dict[str, Any]] = {}
    for version in (listed.version for listed in package.versions):
        tagged = {commit: tag for tag, commit in tags.items() if spells(tag, Version(version).public)}
        if sdist := sdists.get(Version(version)):
            pins[version] = {"sha256": pin_of(sdist)}
        elif len(tagged) == 1:
            commit, tag = tagged.popitem()
            source = {"git": redacted(package.source_code or ""), "submodules": True}
            pins[version] = {"commit": commit, "tag": tag, "source": source}
        else:
            unclear = tagged and f"the tags {', '.join(tagged.values())} differ"
            unpinned[version] = f"no sdist on the index, and {unclear or why_not}"
    return pins


def _tags(url: str | None, workspace: Workspace) -> tuple[dict[str, str], str]:
    """The repository's tags, and what to say of a version that is not among them."""
    if not url or not re.match(r"https?://", url):
        return {}, '"source-code" names no repository'
    try:
        return mirror_of(url, workspace).remote_tags(), f"no tag for it in {redacted(url)}"
    except NotReadyError as error:
        return {}, error.message
