"""What the site shows of one package: its ledger, with the notes of its recipe and its patches."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from packaging.utils import canonicalize_version, parse_wheel_filename
from packaging.version import Version

from builder.disk import sha256_of
from builder.errors import InputError
from builder.pythons import PYTHON_PATTERN, default_pythons, oldest_first
from builder.recipe.model import PinnedRecipe, Recipe
from builder.release.ledger import Ledger, Release, ReleasedFile, SourceFile, local_path, unserved
from builder.sources.http import redacted
from builder.workspace import Workspace

TO_ROOT = "../../"
"""From `simple/<name>/` and from `packages/<name>/` alike."""


@dataclass(frozen=True)
class VersionView:
    version: str
    license: str | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    links: dict[str, ReleasedFile]
    patches: dict[str, str | None]
    sources: dict[str, str]
    sources_withheld: dict[str, str]

    @property
    def is_yanked(self) -> bool:
        return bool(self.links) and all(file.yank_reason is not None for file in self.links.values())

    def best_for(self, python: str) -> str | None:
        """The link that an installer would follow: not yanked, and with the highest build tag."""
        ranked = [
            (file.yank_reason is None, parse_wheel_filename(file.filename)[2], href)
            for href, file in self.links.items()
            if not unserved([python], [file.filename])
        ]
        return max(ranked)[2] if ranked else None


@dataclass(frozen=True)
class PackageView:
    name: str
    license: str | None
    source_code: str | None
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
    def latest(self) -> VersionView | None:
        usable = [version for version in self.versions if version.links and not version.is_yanked]
        return min(usable, key=lambda version: Version(version.version).is_prerelease, default=None)

    @property
    def requirement(self) -> str:
        """Installers pass over a pre-release unless it is asked for."""
        if self.latest and Version(self.latest.version).is_prerelease:
            return f"'{self.name}=={self.latest.version}'"
        return self.name


def view_of(workspace: Workspace, name: str, ledger: Ledger, recipe: Recipe | None) -> PackageView:
    pins = {Version(version): recipe.at(version) for version in recipe.versions} if recipe else {}
    copies: dict[str, Path] = {}
    versions = tuple(
        _version_view(workspace, name, version, ledger.versions[version], pins.get(Version(version)), copies)
        for version in sorted(ledger.versions, key=Version, reverse=True)
    )
    licenses = [*(v.license for v in versions if v.links), recipe.license if recipe else None, ledger.license]
    source = ledger.source_code or (recipe.source.git if recipe else None) or ""
    return PackageView(
        name=name,
        license=next(filter(None, licenses), None),
        source_code=redacted(source) if re.match("https?://", source) else None,
        deprecated=recipe.deprecated if recipe else None,
        warning=ledger.warning,
        notes=_distinct(recipe.notes if recipe else None, ledger.comment),
        pythons=_columns(workspace, [file.filename for v in versions for file in v.links.values()]),
        versions=versions,
        copies=copies,
    )


def _version_view(
    workspace: Workspace,
    name: str,
    version: str,
    release: Release,
    pin: PinnedRecipe | None,
    copies: dict[str, Path],
) -> VersionView:
    return VersionView(
        version=version,
        license=release.license or (pin.license if pin else None),
        notes=_distinct(pin.notes if pin else None, release.comment),
        warnings=_distinct(pin.warning if pin else None, release.warning),
        links={_link(file, name, f"files/{name}", copies): file for file in release.files},
        patches={patch: _patch_link(workspace, name, version, patch, copies) for patch in release.patches},
        sources={f.filename: _link(f, name, f"sources/{name}/{version}", copies) for f in release.sources},
        sources_withheld=release.sources_withheld,
    )


def _distinct(*texts: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.strip() for text in texts if text and text.strip()))


def _columns(workspace: Workspace, filenames: list[str]) -> tuple[str, ...]:
    """The Pythons that wheels were built for, and those of the workspace that a wheel serves too."""
    named = [tag for name in filenames for tag in name.split("-")[-3:-1] if re.fullmatch(PYTHON_PATTERN, tag)]
    pythons = oldest_first(
        [*named, *(workspace.settings.pythons or default_pythons(workspace.settings.image))]
    )
    missing = unserved(pythons, filenames)
    return tuple(python for python in pythons if python not in missing)


def _link(file: ReleasedFile | SourceFile, name: str, folder: str, copies: dict[str, Path]) -> str:
    """No page on the web can link to a path, so the site takes such a file in."""
    path = local_path(file.url)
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
    for path in sorted((workspace.patches / name).glob("*/*.patch")):
        same = canonicalize_version(path.parent.name) == canonicalize_version(version) and path.name == patch
        # A link must not carry some other file of this machine into a public site.
        if same and path.is_file() and path.resolve().is_relative_to(workspace.patches.resolve()):
            copies[f"patches/{name}/{version}/{patch}.txt"] = path
            return TO_ROOT + quote(f"patches/{name}/{version}/{patch}.txt")
    return None
