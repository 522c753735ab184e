"""What the site shows of one package: its ledger, with the notes of its recipe and its patches."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from packaging.utils import BuildTag, canonicalize_version, parse_wheel_filename
from packaging.version import Version

from builder.disk import listed, sha256_of
from builder.errors import InputError
from builder.image_kinds import kind_of
from builder.pythons import PYTHON_PATTERN, oldest_first
from builder.recipe.model import Recipe, VersionEntry
from builder.release.ledger import Ledger, Release, ReleasedFile, SourceFile, local_path, unserved
from builder.release.site.wheel_facts import Statement, facts_of, summary_of
from builder.sources.http import redacted
from builder.wheel.licenses.terms import as_spdx
from builder.workspace import Workspace

TO_ROOT = "../../"
"""From `simple/<name>/` and from `packages/<name>/` alike."""

_version = functools.lru_cache(4096)(Version)


@dataclass(frozen=True)
class VersionView:
    version: str
    license: str | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    links: dict[str, ReleasedFile]
    summaries: dict[str, str]
    facts: dict[str, list[tuple[Statement, str]]]
    patches: dict[str, str | None]
    sources: dict[str, str]
    sources_withheld: dict[str, str]

    @property
    def is_yanked(self) -> bool:
        return bool(self.links) and all(file.yank_reason is not None for file in self.links.values())

    @property
    def was_built_here(self) -> bool:
        return any(file.build for file in self.links.values())

    def best_links(self, pythons: tuple[str, ...]) -> list[tuple[str, ReleasedFile | None]]:
        """For each Python, what an installer would take: not yanked, and with the highest build tag."""
        best: dict[str, tuple[str, ReleasedFile | None]] = dict.fromkeys(pythons, ("", None))
        for link in sorted(self.links.items(), key=lambda link: _rank(link[1])):
            for python in _served(pythons, _tags(link[1].filename)):
                best[python] = link
        return list(best.values())


@dataclass(frozen=True)
class PackageView:
    name: str
    license: str | None
    addresses: dict[str, str]
    """Of the project and its source, by heading."""
    deprecated: str | None
    warning: str | None
    notes: tuple[str, ...]
    pythons: tuple[str, ...]
    versions: tuple[VersionView, ...]
    """Newest first."""
    copies: dict[str, Path] = field(repr=False)
    """Local files that the site must carry, by their path in it."""

    @property
    def links(self) -> dict[str, ReleasedFile]:
        return {href: file for version in reversed(self.versions) for href, file in version.links.items()}

    @property
    def license_links(self) -> dict[str, str]:
        """The text of each licence that SPDX lists."""
        names = re.findall(r"[\w.+-]+", as_spdx(self.license or "") or "")
        listed = [name for name in names if name not in ("AND", "OR", "WITH") and "LicenseRef" not in name]
        return {name: f"https://spdx.org/licenses/{name.rstrip('+')}.html" for name in listed}

    @functools.cached_property
    def latest(self) -> VersionView | None:
        usable = [version for version in self.versions if version.links and not version.is_yanked]
        return min(usable, key=lambda version: _version(version.version).is_prerelease, default=None)

    @property
    def requirement(self) -> str:
        """Installers pass over a pre-release unless it is asked for."""
        if self.latest and _version(self.latest.version).is_prerelease:
            return f"'{self.name}=={self.latest.version}'"
        return self.name


def view_of(workspace: Workspace, name: str, ledger: Ledger, recipe: Recipe | None) -> PackageView:
    entries = {_version(version): entry for version, entry in recipe.versions.items()} if recipe else {}
    copies: dict[str, Path] = {}
    versions = tuple(
        _version_view(workspace, name, text, ledger.versions[text], recipe, entries.get(version), copies)
        for version, text in sorted(((_version(text), text) for text in ledger.versions), reverse=True)
    )
    usual = workspace.settings.pythons or kind_of(workspace.image_for(None)).default_pythons
    licenses = [*(v.license for v in versions if v.links), recipe.license if recipe else None, ledger.license]
    addresses: dict[str, str] = {}
    for version in reversed(versions):
        addresses |= ledger.versions[version.version].links
    if source := ledger.source_code or (recipe.source.git if recipe else None):
        addresses["Source"] = source if re.match("https?://", source) else addresses.get("Source", "")
    return PackageView(
        name=name,
        license=next(filter(None, licenses), None),
        addresses={
            heading: redacted(url) for heading, url in addresses.items() if re.match("https?://", url)
        },
        deprecated=recipe.deprecated if recipe else None,
        warning=ledger.warning,
        notes=_distinct(recipe.notes if recipe else None, ledger.comment),
        pythons=_columns(
            usual, frozenset(_tags(file.filename) for v in versions for file in v.links.values())
        ),
        versions=versions,
        copies=copies,
    )


def _version_view(
    workspace: Workspace,
    name: str,
    version: str,
    release: Release,
    recipe: Recipe | None,
    entry: VersionEntry | None,
    copies: dict[str, Path],
) -> VersionView:
    # Not `recipe.at(version)`, which merges every field and would take a fifth of a large site's time.
    shared = recipe if entry else None
    license, notes = (
        getattr(entry if entry and key in entry.model_fields_set else shared, key, None)
        for key in ("license", "notes")
    )
    links = {_link(file, name, f"files/{name}", copies): file for file in release.files}
    return VersionView(
        version=version,
        license=release.license or license,
        notes=_distinct(notes, release.comment),
        warnings=_distinct(entry.warning if entry else None, release.warning),
        links=links,
        summaries={href: summary_of(file) for href, file in links.items()},
        facts=facts_of(release.files),
        patches={patch: _patch_link(workspace, name, version, patch, copies) for patch in release.patches},
        sources={f.filename: _link(f, name, f"sources/{name}/{version}", copies) for f in release.sources},
        sources_withheld=release.sources_withheld,
    )


def _distinct(*texts: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.strip() for text in texts if text and text.strip()))


def _rank(file: ReleasedFile) -> tuple[bool, BuildTag]:
    has_build_tag = file.filename.endswith(".whl") and file.filename.count("-") > 4
    return file.yank_reason is None, parse_wheel_filename(file.filename)[2] if has_build_tag else ()


def _tags(filename: str) -> str:
    return "-".join(filename.split("-")[-3:])


@functools.cache
def _served(pythons: tuple[str, ...], tags: str) -> frozenset[str]:
    return frozenset(pythons).difference(unserved(pythons, [f"any-0-{tags}"]))


@functools.cache
def _columns(usual: tuple[str, ...], all_tags: frozenset[str]) -> tuple[str, ...]:
    """The Pythons that wheels were built for, and those of the workspace that a wheel serves too."""
    named = [tag for tags in all_tags for tag in tags.split("-")[:2] if re.fullmatch(PYTHON_PATTERN, tag)]
    pythons = oldest_first([*named, *usual])
    return tuple(python for python in pythons if any(python in _served(pythons, tags) for tags in all_tags))


def _link(file: ReleasedFile | SourceFile, name: str, folder: str, copies: dict[str, Path]) -> str:
    """No page on the web can link to a path, so the site takes such a file in."""
    path = None if file.url.startswith("http") else local_path(file.url)
    if path is None:
        return file.url
    wanted = {"": file.sha256}
    if isinstance(file, ReleasedFile) and file.metadata_sha256:
        wanted[".metadata"] = file.metadata_sha256
    for suffix, sha256 in wanted.items():
        source = Path(f"{path}{suffix}")
        if not source.is_file() or sha256_of(source) != sha256:
            raise InputError(
                f"packages/{name}.yaml: {source} {'has other bytes' if source.exists() else 'is missing'}",
                "make the site where that folder is, or publish again with --base-url or to another target",
            )
        copies[f"{folder}/{file.filename}{suffix}"] = source
    return TO_ROOT + quote(f"{folder}/{file.filename}")


def _patch_link(
    workspace: Workspace, name: str, version: str, patch: str, copies: dict[str, Path]
) -> str | None:
    folders = listed(workspace.patches / name)
    own = [folder for folder in folders if canonicalize_version(folder.name) == canonicalize_version(version)]
    for path in (path for folder in own for path in listed(folder, "*.patch")):
        # A link must not carry some other file of this machine into a public site.
        if (
            path.name == patch
            and path.is_file()
            and path.resolve().is_relative_to(workspace.patches.resolve())
        ):
            copies[f"patches/{name}/{version}/{patch}.txt"] = path
            return TO_ROOT + quote(f"patches/{name}/{version}/{patch}.txt")
    return None
