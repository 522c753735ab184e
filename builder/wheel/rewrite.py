"""Reading an untrusted wheel, and writing a changed copy of it with a fresh RECORD."""

import base64
import csv
import hashlib
import io
import lzma
import re
import stat
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from builder.disk import replacing
from builder.errors import FailedError
from builder.wheel.headers import Headers

Timestamp = tuple[int, int, int, int, int, int]

_CHUNK = 1 << 20
_LARGEST_METADATA = 64 << 20
_UNIX = 3
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)


@dataclass(frozen=True)
class WheelName:
    """The parts of a wheel's file name, spelt as its build backend spelt them."""

    distribution: str
    version: str
    build: str | None
    python: str
    abi: str
    platform: str

    @classmethod
    def parse(cls, filename: str) -> "WheelName":
        try:
            parse_wheel_filename(filename)
        except InvalidWheelFilename as error:
            raise FailedError(f"{filename}: not the name of a wheel: {error}") from error
        if not re.fullmatch(r"[\w.+!-]+", filename, re.ASCII):
            raise FailedError(f"{filename!r}: not the name of a wheel")
        distribution, version, *build, python, abi, platform = filename.removesuffix(".whl").split("-")
        return cls(distribution, version, build[0] if build else None, python, abi, platform)

    @property
    def filename(self) -> str:
        parts = (self.distribution, self.version, self.build, self.python, self.abi, self.platform)
        return "-".join(filter(None, parts)) + ".whl"

    def stated_in(self, wheel_file: Headers) -> Headers:
        """The WHEEL file, made to agree with this name."""
        tags = [
            f"{python}-{abi}-{platform}"
            for python in self.python.split(".")
            for abi in self.abi.split(".")
            for platform in self.platform.split(".")
        ]
        return wheel_file.replacing("Tag", tags).replacing("Build", [self.build] if self.build else [])


class OpenWheel:
    def __init__(self, filename: str, archive: zipfile.ZipFile) -> None:
        self.name = WheelName.parse(filename)
        self._archive = archive
        self.files: dict[str, zipfile.ZipInfo] = {}
        """All but folders, RECORD and its signatures, which no longer hold once the wheel changes."""
        for entry in archive.infolist():
            self._admit(entry)
        self.dist_info = self._find_dist_info()
        for name in ("RECORD", "RECORD.jws", "RECORD.p7s"):
            self.files.pop(f"{self.dist_info}/{name}", None)

    def chunks(self, entry: zipfile.ZipInfo, size: int = _CHUNK) -> Iterator[bytes]:
        try:
            with self._archive.open(entry) as file:
                while chunk := file.read(size):
                    yield chunk
        except _DAMAGE as error:
            raise self._refusal(f"cannot read {entry.filename}: {error}") from error

    def read(self, name: str) -> bytes:
        if name not in self.files:
            raise self._refusal(f"it has no {name}")
        if self.files[name].file_size > _LARGEST_METADATA:
            raise self._refusal(f"{name} is larger than {_LARGEST_METADATA >> 20} MiB")
        return b"".join(self.chunks(self.files[name]))

    def headers(self, name: str) -> Headers:
        return Headers.parse(self.read(f"{self.dist_info}/{name}"))

    def _admit(self, entry: zipfile.ZipInfo) -> None:
        name = entry.orig_filename
        if name.endswith("/"):
            return
        if re.search(r"[\x00-\x1f\\]", name) or {"", ".", ".."} & set(name.split("/")):
            raise self._refusal(f"{name!r} is not a plain relative path")
        if name in self.files:
            raise self._refusal(f"it holds {name} twice")
        if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
            raise self._refusal(f"{name} is not a regular file")
        self.files[name] = entry

    def _find_dist_info(self) -> str:
        tops = {name.partition("/")[0] for name in self.files if "/" in name}
        found = sorted(top for top in tops if top.endswith(".dist-info"))
        if len(found) != 1:
            raise self._refusal(f"it must have one .dist-info folder, and has {', '.join(found) or 'none'}")
        owner = found[0].removesuffix(".dist-info").rpartition("-")[0]
        if canonicalize_name(owner) != canonicalize_name(self.name.distribution):
            raise self._refusal(f"{found[0]} belongs to another package")
        return found[0]

    def _refusal(self, problem: str) -> FailedError:
        return FailedError(f"{self.name.filename} is not a valid wheel: {problem}")


@contextmanager
def open_wheel(path: Path) -> Iterator[OpenWheel]:
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
        except _DAMAGE as error:
            raise FailedError(f"{path.name} is not a valid wheel: {error}") from error
        with archive:
            yield OpenWheel(path.name, archive)


def write_wheel(
    target: Path,
    source: OpenWheel,
    files: Mapping[str, zipfile.ZipInfo | bytes],
    *,
    timestamp: Timestamp,
    compression: int,
) -> Path:
    """Write `files`, each an entry of `source` or new content, in an order that their names alone decide."""
    WheelName.parse(target.name)
    record_name = f"{source.dist_info}/RECORD"
    folders = {str(folder) for name in (*files, record_name) for folder in PurePosixPath(name).parents}
    if clashes := sorted(folders & files.keys()):
        raise FailedError(f"{target.name}: {clashes[0]} would be both a file and a folder")
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")

    def entry_for(name: str, size: int, executable: bool = False) -> zipfile.ZipInfo:
        entry = zipfile.ZipInfo(name, timestamp)
        entry.create_system = _UNIX
        entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
        entry.compress_type = compression
        entry.file_size = size  # lets zipfile choose ZIP64 before the data is there
        return entry

    # The output can seek, so zipfile writes no data descriptors, which PyPI refuses.
    with replacing(target) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name in sorted(files, key=lambda name: (name.startswith(f"{source.dist_info}/"), name)):
            content = files[name]
            if isinstance(content, bytes):
                rows.writerow(_add(archive, entry_for(name, len(content)), [content]))
            else:
                entry = entry_for(name, content.file_size, bool(content.external_attr >> 16 & 0o111))
                rows.writerow(_add(archive, entry, source.chunks(content)))
        rows.writerow((record_name, "", ""))
        listing = record.getvalue().encode()
        _add(archive, entry_for(record_name, len(listing)), [listing])
    return target


def _add(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, chunks: Iterable[bytes]) -> tuple[str, str, int]:
    digest = hashlib.sha256()
    with archive.open(entry, "w") as file:
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
    encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    return entry.filename, f"sha256={encoded}", entry.file_size
