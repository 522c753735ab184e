"""`github:OWNER/REPO`: one release per version, tagged `<name>-v<version>`.

A release is drafted, filled, verified and only then published. An immutable release takes no more files, so
later ones go to a follow-up, `<name>-v<version>-r2`, as they do when the tag itself can never be used again.
"""

import hashlib
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.version import Version

from builder.errors import FailedError, InputError, NotReadyError
from builder.release.targets.target import (
    METADATA_SUFFIX,
    LocalFile,
    PublicFile,
    VersionFiles,
    refuse_other_bytes,
)
from builder.sources.github import ATTEMPTS, GitHub, GitHubError, backoff

MARKER = "<!-- published by rvwheels -->"
LISTED_RELEASES = 100
LOST_TAGS = 2
"""How many tags in a row may be missing from a version's series, since their releases were deleted."""
MAX_ASSETS = 1000
MAX_ASSET_BYTES = 2**31 - 1

Json = dict[str, Any]


@dataclass(frozen=True)
class _Asset:
    name: str
    content: Path | bytes
    sha256: str
    size: int


class _ClosedError(Exception):
    """The release is immutable, or its tag was once that of an immutable release."""


class GitHubTarget:
    holds_sources = True

    def __init__(self, repository: str, client: GitHub) -> None:
        self.label = f"github:{repository}"
        self._client = client
        self._path = f"/repos/{repository}/releases"
        self._listing: dict[int, Json] | None = None
        self._unused_tags: set[str] | None = None
        """Those asked for in vain. None if the listing is whole, so that there is no need to ask."""
        self._hashes: dict[int, str] = {}

    def find(self, batch: VersionFiles) -> dict[str, PublicFile]:
        _check_limits(batch)
        found: dict[str, PublicFile] = {}
        for release in self._releases(batch):
            if release["draft"]:
                continue
            assets = {name: a for name, a in self._assets(release).items() if a["state"] == "uploaded"}
            for item in batch.items:
                name = _asset_name(item.filename)
                if name in assets and item.filename not in found:
                    found[item.filename] = self._stored(assets[name], assets.get(name + METADATA_SUFFIX))
        return found

    def wheel_names(self, batch: VersionFiles) -> list[str]:
        assets = [a for r in self._releases(batch) if not r["draft"] for a in self._assets(r).values()]
        return batch.of_this_version(asset["name"] for asset in assets if asset["state"] == "uploaded")

    def check_credentials(self) -> None:
        if not self._client.has_token:
            raise NotReadyError(
                f"publishing to {self.label} needs a token", "set GITHUB_TOKEN to one that may write contents"
            )

    def put(self, batch: VersionFiles) -> dict[str, PublicFile]:
        closed: set[str] = set()
        for _ in range(4 * ATTEMPTS):
            present = self.find(batch)
            refuse_other_bytes(batch, present, self.label)
            missing = [item for item in batch.items if item.filename not in present]
            if not missing:
                return present
            release = self._open_release(batch, closed)
            try:
                self._fill(release, replace(batch, items=tuple(missing)))
                if release["draft"]:
                    self._publish(batch, release)
            except _ClosedError:
                closed.add(release["tag_name"])
        raise FailedError(f"{self.label} does not list the files of {batch.name} after they were uploaded")

    def close(self) -> None:
        self._client.close()

    def _all_releases(self) -> dict[int, Json]:
        """The newest releases, and those that were asked for by tag. It follows our own changes.

        Only the listing shows drafts, but GitHub refuses its later pages once there are many releases.
        """
        if self._listing is None:
            newest = itertools.islice(self._client.pages(self._path), LISTED_RELEASES)
            self._listing = {release["id"]: release | {"assets": None} for release in newest}
            self._unused_tags = set() if len(self._listing) == LISTED_RELEASES else None
        return self._listing

    def _releases(self, batch: VersionFiles) -> list[Json]:
        misses = 0
        for number in itertools.count(1):
            misses = 0 if self._is_published(_tag(batch, number)) else misses + 1
            if misses > LOST_TAGS:
                break
        pattern = re.compile(re.escape(_tag(batch, 1)) + r"(-r\d+)?")
        return [r for _id, r in sorted(self._all_releases().items()) if pattern.fullmatch(r["tag_name"])]

    def _is_published(self, tag: str) -> bool:
        known = self._all_releases()
        if any(release["tag_name"] == tag and not release["draft"] for release in known.values()):
            return True
        if self._unused_tags is None or tag in self._unused_tags:
            return False
        try:
            release = self._client.get(f"{self._path}/tags/{quote(tag, safe='')}")
        except GitHubError as error:
            if error.status != 404:
                raise
            self._unused_tags.add(tag)
            return False
        known[release["id"]] = release | {"assets": None}
        return True

    def _assets(self, release: Json) -> dict[str, Json]:
        return {asset["name"]: asset for asset in self._client.pages(f"{self._path}/{release['id']}/assets")}

    def _sha256(self, asset: Json) -> str:
        if (digest := asset.get("digest") or "").startswith("sha256:"):
            return digest.removeprefix("sha256:")
        if asset["id"] not in self._hashes:
            hasher = hashlib.sha256()
            for chunk in self._client.chunks(
                f"{self._path}/assets/{asset['id']}", "application/octet-stream"
            ):
                hasher.update(chunk)
            self._hashes[asset["id"]] = hasher.hexdigest()
        return self._hashes[asset["id"]]

    def _stored(self, asset: Json, metadata: Json | None) -> PublicFile:
        return PublicFile(
            asset["browser_download_url"],
            self._sha256(asset),
            datetime.fromisoformat(asset["created_at"]) if asset.get("created_at") else None,
            self._sha256(metadata) if metadata and metadata["state"] == "uploaded" else None,
        )

    def _open_release(self, batch: VersionFiles, closed: set[str]) -> Json:
        """The first release in the series that takes files: a published one, our draft, or a new draft."""
        releases = self._releases(batch)
        closed = closed | {release["tag_name"] for release in releases if release.get("immutable")}
        tag = next(tag for n in range(1, len(closed) + 2) if (tag := _tag(batch, n)) not in closed)
        published = [release for release in releases if release["tag_name"] == tag and not release["draft"]]
        return published[0] if published else self._retrying(lambda: self._draft(batch, tag))

    def _own_drafts(self, batch: VersionFiles) -> list[Json]:
        return [r for r in self._releases(batch) if r["draft"] and MARKER in (r.get("body") or "")]

    def _draft(self, batch: VersionFiles, tag: str) -> Json:
        for draft in self._own_drafts(batch):
            if draft["tag_name"] == tag:
                return draft
        wanted = {
            "tag_name": tag,
            "name": f"{batch.name} {batch.version}",
            "body": f"riscv64 wheels of `{batch.name}` {batch.version}.\n\n{MARKER}",
            "draft": True,
        }
        try:
            release: Json = self._client.call("POST", self._path, json=wanted)
        except GitHubError:
            self._listing = None  # the draft may exist all the same
            raise
        self._all_releases()[release["id"]] = release
        return release

    def _fill(self, release: Json, batch: VersionFiles) -> None:
        uploads = {upload.name: upload for item in batch.items for upload in _uploads(item)}
        assets = self._assets(release)
        if release["draft"]:
            # What an earlier run left here was not checked by this one, and must not become public.
            for name in assets.keys() - uploads.keys():
                self._delete(f"assets/{assets[name]['id']}")
        for upload in uploads.values():
            self._upload(release, upload, assets.get(upload.name))

    def _upload(self, release: Json, upload: _Asset, asset: Json | None) -> None:
        url = release["upload_url"].partition("{")[0]
        problem = "it arrived with other bytes"
        ours = release["draft"] or upload.name.endswith(METADATA_SUFFIX)
        for attempt in range(ATTEMPTS + 1):
            if asset and self._matches(asset, upload):
                return
            if asset and asset["state"] == "uploaded" and not ours:
                raise FailedError(f"{upload.name} appeared in {self.label} meanwhile, with other bytes")
            if asset:
                self._delete(f"assets/{asset['id']}")
            if attempt == ATTEMPTS:
                break
            try:
                asset = self._client.call("POST", url, params={"name": upload.name}, upload=upload.content)
                ours = True
            except GitHubError as error:
                _raise_if_closed(error)
                if not (error.is_transient or error.status == 422):
                    raise
                problem = error.message
                self._client.sleep(backoff(attempt + 1) if attempt + 1 < ATTEMPTS else 0)
                asset = self._assets(release).get(upload.name)
                if asset is None and not error.is_transient:
                    raise
        raise FailedError(f"cannot upload {upload.name}: {problem}", "run the command again: it resumes")

    def _matches(self, asset: Json, upload: _Asset) -> bool:
        described = (asset["name"], asset["state"], asset["size"]) == (upload.name, "uploaded", upload.size)
        return described and self._sha256(asset) == upload.sha256

    def _publish(self, batch: VersionFiles, release: Json) -> None:
        # Drafts can share a tag. Once this one is public, no later run would come back for the others.
        for other in self._own_drafts(batch):
            if other["id"] != release["id"]:
                self._delete(str(other["id"]))
                del self._all_releases()[other["id"]]
        wanted = {"draft": False, "make_latest": "false", "prerelease": Version(batch.version).is_prerelease}
        try:
            answer = self._client.call("PATCH", f"{self._path}/{release['id']}", json=wanted)
            self._all_releases()[release["id"]] = answer
        except GitHubError as error:
            if error.status != 422:
                raise
            # A repeat of our own request, another run that was faster, or a tag that is used up.
            self._listing = None
            same = [r for r in self._releases(batch) if r["tag_name"] == release["tag_name"]]
            if all(other["draft"] for other in same):
                _raise_if_closed(error)
                raise
            if any(other["draft"] and other["id"] == release["id"] for other in same):
                self._delete(str(release["id"]))
                del self._all_releases()[release["id"]]

    def _delete(self, path: str) -> None:
        try:
            self._client.call("DELETE", f"{self._path}/{path}")
        except GitHubError as error:
            _raise_if_closed(error)
            if error.status != 404:
                raise

    def _retrying(self, action: Callable[[], Json]) -> Json:
        for failures in range(1, ATTEMPTS):
            try:
                return action()
            except GitHubError as error:
                if not error.is_transient:
                    raise
                self._client.sleep(backoff(failures))
        return action()


def _raise_if_closed(error: GitHubError) -> None:
    if error.status == 422 and "immutable" in error.message.rpartition(": 422")[2].lower():
        raise _ClosedError from error


def _tag(batch: VersionFiles, number: int) -> str:
    """A normalised version holds no hyphen, so a follow-up's tag is never that of another version."""
    return f"{batch.name}-v{Version(batch.version)}" + (f"-r{number}" if number > 1 else "")


def _asset_name(filename: str) -> str:
    """GitHub would rename the file itself, by rules that it does not document."""
    return re.sub(r"[^A-Za-z0-9_+-]+", ".", filename).strip(".")


def _uploads(item: LocalFile) -> Sequence[_Asset]:
    """METADATA goes first, so that a wheel that is there is known to have it."""
    file = _Asset(_asset_name(item.filename), item.path, item.sha256, item.size)
    if item.metadata is None or item.metadata_sha256 is None:
        return [file]
    return [
        _Asset(file.name + METADATA_SUFFIX, item.metadata, item.metadata_sha256, len(item.metadata)),
        file,
    ]


def _check_limits(batch: VersionFiles) -> None:
    names = [upload.name for item in batch.items for upload in _uploads(item)]
    if len(names) > MAX_ASSETS:
        raise InputError(f"{batch.name} {batch.version} has more than the {MAX_ASSETS} files of a release")
    for item in batch.items:
        name = _asset_name(item.filename)
        if item.size > MAX_ASSET_BYTES:
            raise InputError(f"{item.path}: GitHub takes only files under 2 GiB", "use another target")
        if names.count(name) > 1 or (item.metadata is not None and name != item.filename):
            raise InputError(f"{item.path}: GitHub would rename it to {name}", "use another target")
