"""The sources that must be published with wheels that bundle GPL or LGPL libraries."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.disk import listed, sha256_of
from builder.errors import InputError
from builder.record import RECORD_SUFFIX, CopyleftSource, FileHash, read_record
from builder.release.ledger import Release, plain_name
from builder.release.targets.target import LocalFile

SIGNATURE_SUFFIX = ".asc"
"""Upstream's signature is no part of the source, and mirrors often lack it."""


@dataclass(frozen=True)
class OwedSources:
    items: tuple[LocalFile, ...]
    withheld: dict[str, str]
    """The reason for each package whose source is not published, earlier runs included."""


def owed_sources(
    wheelhouse: Path,
    owed: Sequence[CopyleftSource],
    release: Release,
    reasons: Mapping[str, str],
    other_reason: str | None,
) -> OwedSources:
    """`reasons` are the recipe's, by package. A source that is at hand is published all the same."""
    items: dict[str, LocalFile] = {}
    packages = {source.package for source in owed}
    withheld = {name: reason for name, reason in release.sources_withheld.items() if name not in packages}
    published = {(file.filename, file.sha256) for file in release.sources}
    for source in dict.fromkeys(owed):
        folder = _inside(wheelhouse / "sources", source.package)
        present = {path.name for path in listed(folder)}
        needed = [
            file
            for file in source.files
            if file.filename in present
            or not ((file.filename, file.sha256) in published or file.filename.endswith(SIGNATURE_SUFFIX))
        ]
        is_excused = source.package in reasons and not present >= {file.filename for file in needed}
        if source.files and not is_excused:
            found = [_recorded(folder, file) for file in needed]
        elif not (found := [] if source.files else _supplied(wheelhouse, folder, source)):
            earlier = release.sources_withheld.get(source.package)
            reason = reasons.get(source.package) or earlier or other_reason
            withheld[source.package] = reason or _refuse(folder, source)
        for item in found:
            if items.setdefault(item.filename, item).sha256 != item.sha256:
                raise InputError(f"{items[item.filename].path} and {item.path} share a name", "rename one")
    return OwedSources(tuple(items.values()), withheld)


def _refuse(folder: Path, source: CopyleftSource) -> str:
    package = f"{source.package} {source.version or ''}".strip()
    raise InputError(
        f"the source of {package} is owed for the bundled {', '.join(source.libraries) or 'library'}, "
        f"and missing: {source.problem or 'the build could not fetch it'}",
        f"put its archive in {folder}/, or record why not: with --without-sources REASON, "
        f"or in the recipe as licenses: {{withheld-sources: {{{source.package}: REASON}}}}",
    )


def _inside(folder: Path, name: str) -> Path:
    try:
        return folder / plain_name(name)
    except ValueError as error:
        raise InputError(f"{folder}: {error}") from error


def _recorded(folder: Path, file: FileHash) -> LocalFile:
    path = _inside(folder, file.filename)
    if not path.is_file() or sha256_of(path) != file.sha256:
        raise InputError(
            f"{path}, the source of a bundled library, {'has changed' if path.exists() else 'is missing'}",
            "copy the whole wheelhouse, or build again",
        )
    return LocalFile(path, file.sha256, path.stat().st_size)


def _supplied(wheelhouse: Path, folder: Path, source: CopyleftSource) -> list[LocalFile]:
    """What a person put in the folder. A source that a build collected for another version is not that."""
    foreign = _of_other_versions(wheelhouse, source)
    paths = [
        _inside(folder, path.name)
        for path in listed(folder, "[!.]*")
        if path.is_file() and path.stat().st_size and path.name not in foreign
    ]
    return [LocalFile(path, sha256_of(path), path.stat().st_size) for path in paths]


def _of_other_versions(wheelhouse: Path, source: CopyleftSource) -> Collection[str]:
    names: dict[bool, set[str]] = {True: set(), False: set()}
    for path in listed(wheelhouse, f"*{RECORD_SUFFIX}"):
        try:
            others = read_record(path).copyleft_sources
        except InputError:  # reported if its own wheel is published
            continue
        for other in others:
            if other.package == source.package:
                names[other.version == source.version] |= {file.filename for file in other.files}
    return names[False] - names[True]
