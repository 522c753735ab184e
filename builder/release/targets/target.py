"""What `publish` hands to a target, and what a target answers."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Protocol

from packaging.version import Version

from builder.errors import FailedError
from builder.sources.index.listing import version_in

METADATA_SUFFIX = ".metadata"
REPLACEMENT_HINT = "a published file never changes; replace a wheel with `rvwheels build --build-tag N`"


@dataclass(frozen=True)
class LocalFile:
    """A wheel or a source archive, with the hash that was checked."""

    path: Path
    sha256: str
    size: int
    metadata: bytes | None = None
    """A wheel's METADATA. A source has none."""
    yank_reason: str | None = None

    @property
    def filename(self) -> str:
        return self.path.name

    @property
    def metadata_sha256(self) -> str | None:
        return None if self.metadata is None else hashlib.sha256(self.metadata).hexdigest()


@dataclass(frozen=True)
class VersionFiles:
    """The files of one version. Sources come first: no wheel is ever public without them."""

    name: str
    version: str
    items: tuple[LocalFile, ...]

    def of_this_version(self, filenames: Iterable[str]) -> list[str]:
        """The wheels among a package's files. A build may have added to the version: 2.0 gives 2.0+cpu."""
        own = {Version(self.version), *(version_in(item.filename, self.name) for item in self.items)} - {None}
        return [name for name in filenames if name.endswith(".whl") and version_in(name, self.name) in own]


@dataclass(frozen=True)
class PublicFile:
    """A file as the public finds it."""

    url: str
    sha256: str
    time: datetime | None = None
    metadata_sha256: str | None = None


class Target(Protocol):
    label: str
    """Safe to show."""
    holds_sources: bool

    def find(self, batch: VersionFiles) -> dict[str, PublicFile]:
        """Those of these file names that are public already. Refuses what it could never hold."""

    def wheel_names(self, batch: VersionFiles) -> list[str]:
        """All public wheels of this version that the target does not know to be yanked."""

    def check_credentials(self) -> None:
        """Called before the first upload to any target."""

    def put(self, batch: VersionFiles) -> dict[str, PublicFile]:
        """Make every file public and verify it, from whatever state an earlier run left."""

    def close(self) -> None: ...


def refuse_other_bytes(batch: VersionFiles, published: Mapping[str, PublicFile], where: str) -> None:
    clashes = [
        f"{item.filename} is in {where} already, with other bytes (sha256 {found.sha256}, here {item.sha256})"
        for item in batch.items
        if (found := published.get(item.filename)) and found.sha256 != item.sha256
    ]
    if clashes:
        raise FailedError("\n".join(clashes), REPLACEMENT_HINT)
