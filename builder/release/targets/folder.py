"""`dir:PATH`: files, and a simple index with relative links, ready for any web server.

The pages are made from the folder's own content, so they stay whole whichever workspace publishes to it.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from builder.disk import listed, replacing, sha256_of, write_atomically
from builder.errors import FailedError, InputError
from builder.release.ledger import ReleasedFile
from builder.release.site.simple_index import project_page, root_page
from builder.release.targets.target import (
    METADATA_SUFFIX,
    LocalFile,
    PublicFile,
    VersionFiles,
    refuse_other_bytes,
)
from builder.wheel.metadata import metadata_field

YANK_SUFFIX = ".yanked"


class FolderTarget:
    holds_sources = True

    def __init__(self, path: Path, base_url: str | None = None) -> None:
        self.root = path.expanduser().resolve()
        self.label = f"dir:{self.root}"
        self._base_url = (base_url or self.root.as_uri()).rstrip("/")
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"{self.label}: not a folder")

    def find(self, batch: VersionFiles) -> dict[str, PublicFile]:
        paths = [self._path_of(batch, item) for item in batch.items]
        present = {file for folder in {path.parent for path in paths} for file in listed(folder)}
        return {path.name: self._stored(path) for path in paths if path in present}

    def wheel_names(self, batch: VersionFiles) -> list[str]:
        names = {path.name for path in listed(self.root / "files" / batch.name)}
        return batch.of_this_version(name for name in names if name + YANK_SUFFIX not in names)

    def check_credentials(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)

    def put(self, batch: VersionFiles) -> dict[str, PublicFile]:
        with self._locked():
            present = self.find(batch)
            refuse_other_bytes(batch, present, self.label)
            for item in batch.items:
                path = self._path_of(batch, item)
                _sweep(path.parent)
                if item.metadata is not None:
                    _write_if_different(_beside(path, METADATA_SUFFIX), item.metadata)
                if item.yank_reason is not None:
                    _write_if_different(_beside(path, YANK_SUFFIX), item.yank_reason.encode())
                if item.filename not in present:
                    _copy(item, path)
            self._write_pages(batch.name)
            return self.find(batch)

    def close(self) -> None:
        """Nothing stays open."""

    def holds(self, name: str, filename: str) -> bool:
        return (self.root / "files" / name / filename).is_file()

    def yank(self, name: str, reasons: Mapping[str, str | None]) -> None:
        """Set each file's reason. None takes the yank back."""
        with self._locked():
            for filename, reason in reasons.items():
                marker = self.root / "files" / name / (filename + YANK_SUFFIX)
                if reason is None:
                    marker.unlink(missing_ok=True)
                elif self.holds(name, filename):
                    _write_if_different(marker, reason.encode())
            self._write_pages(name)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".rvwheels.lock"):
            yield

    def _path_of(self, batch: VersionFiles, item: LocalFile) -> Path:
        if item.metadata is None:
            return self.root / "sources" / batch.name / batch.version / item.filename
        return self.root / "files" / batch.name / item.filename

    def _stored(self, path: Path) -> PublicFile:
        metadata = _beside(path, METADATA_SUFFIX)
        return PublicFile(
            f"{self._base_url}/{quote(str(path.relative_to(self.root)))}",
            sha256_of(path),
            datetime.fromtimestamp(path.stat().st_mtime, UTC),
            sha256_of(metadata) if metadata.exists() else None,
        )

    def _write_pages(self, name: str) -> None:
        wheels = listed(self.root / "files" / name, "[!.]*.whl")
        if not wheels:
            return
        simple = self.root / "simple"
        _sweep(simple)
        _sweep(simple / name)
        links = {f"../../files/{name}/{quote(path.name)}": self._described(path) for path in wheels}
        _write_if_different(simple / name / "index.html", project_page(name, links))
        names = [page.name for page in listed(simple) if page.is_dir() and listed(page, "index.html")]
        _write_if_different(simple / "index.html", root_page(names))

    def _described(self, path: Path) -> ReleasedFile:
        stored = self._stored(path)
        metadata, marker = _beside(path, METADATA_SUFFIX), _beside(path, YANK_SUFFIX)
        headers = metadata.read_bytes() if metadata.exists() else None
        return ReleasedFile(
            filename=path.name,
            url=stored.url,
            sha256=stored.sha256,
            size=path.stat().st_size,
            requires_python=metadata_field(headers, "Requires-Python"),
            upload_time=stored.time,
            metadata_sha256=stored.metadata_sha256,
            yank_reason=marker.read_text(encoding="utf-8", errors="replace") if marker.exists() else None,
        )


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _sweep(folder: Path) -> None:
    """What a killed run left. The lock is held, so no other run is writing these."""
    for partial in listed(folder, ".*.partial"):
        partial.unlink()


def _write_if_different(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        write_atomically(path, content)


def _copy(item: LocalFile, path: Path) -> None:
    with replacing(path) as partial:
        shutil.copyfile(item.path, partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        if sha256_of(partial) != item.sha256:
            raise FailedError(f"{item.path} changed while it was being published", "run the command again")
