"""What upstream has released since a recipe's newest version: on the index, as git tags, or in Debian."""

from dataclasses import dataclass

from packaging.version import Version

from builder.errors import InputError
from builder.recipe.model import Pinned
from builder.sources.carrying import tagged_releases
from builder.sources.debian_source import SUITES, DebianSource, sources_in
from builder.sources.download import download, hash_of_download
from builder.sources.index.listing import IndexFile
from builder.sources.index.sdist import pin_of
from builder.sources.index.upstream import UpstreamRelease
from builder.sources.tree import download_url
from builder.workspace import Workspace


@dataclass(frozen=True)
class NewVersion:
    version: str
    yanked: bool = False
    commit: str | None = None
    sdist: IndexFile | None = None
    url: str | None = None
    sha256: str | None = None

    def pin(self, workspace: Workspace) -> dict[str, str]:
        """The field that pins it in a recipe. Finding a hash can take a download."""
        if self.commit:
            return {"commit": self.commit}
        if self.sha256:
            return {"sha256": self.sha256}
        if self.sdist:
            return {"sha256": pin_of(self.sdist)}
        assert self.url is not None
        return {"sha256": hash_of_download(download(workspace.cache, download_url(self.url, workspace)))}


def versions_after(newest: Pinned, listed: list[UpstreamRelease], workspace: Workspace) -> list[NewVersion]:
    """Later versions from the same kind of source, oldest first. `listed` is what the index has."""
    source = newest.source
    yanked = {release.version for release in listed if not release.offered}
    found: dict[Version, NewVersion] = {}
    if source.git:
        for tagged, commit in tagged_releases(newest, workspace).items():
            found[Version(tagged)] = NewVersion(tagged, Version(tagged) in yanked, commit=commit)
    elif source.debian:
        for debians in _nearest_suite(source.debian, newest, workspace):
            found.setdefault(Version(debians.version), NewVersion(debians.version, sha256=debians.sha256))
    else:
        for release in listed:
            text = str(release.version)
            if source.url:
                url = source.url.replace("{version}", text)
                found[release.version] = NewVersion(text, release.version in yanked, url=url)
            elif release.sdist:
                found[release.version] = NewVersion(text, release.sdist.yanked, sdist=release.sdist)
    return [found[version] for version in sorted(found) if version > Version(newest.version)]


def _nearest_suite(name: str, newest: Pinned, workspace: Workspace) -> list[DebianSource]:
    """The first suite that has this version or a later one. A recipe of the stable release stays there."""
    for suite in SUITES:
        offered = sources_in(workspace.cache, suite, name)
        if any(Version(source.version) >= Version(newest.version) for source in offered):
            return offered
    raise InputError(f"Debian's archive has neither {name} {newest.version} nor a later version")
