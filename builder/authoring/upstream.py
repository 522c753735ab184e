"""What upstream has released since a recipe's newest version: on the index, or as git tags."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import Version

from builder.recipe.model import PinnedRecipe
from builder.sources.carrying import tagged_releases
from builder.sources.download import download
from builder.sources.index.listing import IndexFile
from builder.sources.index.sdist import pin_of, sdists_by_version
from builder.sources.tree import download_url
from builder.workspace import Workspace


@dataclass(frozen=True)
class UpstreamRelease:
    version: str
    yanked: bool = False
    commit: str | None = None
    sdist: IndexFile | None = None
    url: str | None = None

    def pin(self, workspace: Workspace) -> dict[str, str]:
        """The field that pins it in a recipe. Finding a hash can take a download."""
        if self.commit:
            return {"commit": self.commit}
        if self.sdist:
            return {"sha256": pin_of(self.sdist)}
        assert self.url is not None
        return {"sha256": download(workspace.cache, download_url(self.url, workspace)).parent.name}


def releases_after(
    newest: PinnedRecipe, files: tuple[IndexFile, ...], workspace: Workspace
) -> list[UpstreamRelease]:
    """Later releases of the same kind of source, oldest first. `files` is what the index lists."""
    source = newest.source
    listed = {file.version for file in files}
    yanked = listed - {file.version for file in files if not file.yanked}
    if source.git:
        found = [
            UpstreamRelease(version, Version(version) in yanked, commit=commit)
            for version, commit in tagged_releases(newest, workspace).items()
        ]
    elif source.url:
        found = [
            UpstreamRelease(
                str(version), version in yanked, url=source.url.replace("{version}", str(version))
            )
            for version in listed
        ]
    else:
        found = [
            UpstreamRelease(str(version), sdist.yanked, sdist=sdist)
            for version, sdist in sdists_by_version(files).items()
        ]
    by_version = {Version(release.version): release for release in found}
    return [by_version[version] for version in sorted(by_version) if version > Version(newest.version)]


def riscv64_since(files: Iterable[IndexFile]) -> str | None:
    """The release from which on every one has a manylinux riscv64 wheel; None if the newest has none."""
    ships: dict[Version, bool] = {}
    for file in files:
        if not file.yanked and not file.version.is_prerelease:
            fits = "riscv64" in file.filename and any(
                name.startswith("manylinux") and name.endswith("_riscv64") for name in file.platforms
            )
            ships[file.version] = ships.get(file.version, False) or fits
    since = None
    for version in sorted(ships, reverse=True):
        if not ships[version]:
            break
        since = str(version)
    return since
