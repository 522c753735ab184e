"""Writing a changed copy of a wheel, with a fresh RECORD."""

import base64
import csv
import hashlib
import io
import stat
import zipfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from builder.disk import replacing
from builder.errors import FailedError
from builder.wheel.audit.elf import ELF_MAGIC
from builder.wheel.reader import OpenWheel, WheelName, open_wheel

Timestamp = tuple[int, int, int, int, int, int]


_UNIX = 3


def write_wheel(
    target: Path,
    source: OpenWheel,
    files: Mapping[str, zipfile.ZipInfo | bytes],
    *,
    timestamp: Timestamp,
    compression: int,
    dist_info: str | None = None,
    executables: Collection[str] = (),
) -> Path:
    """Write `files`, each an entry of `source` or new content, in an order that their names alone decide."""
    WheelName.parse(target.name)
    dist_info = dist_info or source.dist_info
    record_name = f"{dist_info}/RECORD"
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
        for name in sorted(files, key=lambda name: (name.startswith(f"{dist_info}/"), name)):
            content = files[name]
            if isinstance(content, bytes):
                rows.writerow(_add(archive, entry_for(name, len(content), name in executables), [content]))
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


def retag(
    wheel: Path,
    out_dir: Path,
    *,
    python: str | None = None,
    abi: str | None = None,
    platform: str | None = None,
    added: Mapping[str, bytes] | None = None,
) -> Path:
    """Write an uncompressed copy to `out_dir`. One for a platform is all platlib, as auditwheel demands."""
    with open_wheel(wheel) as source:
        old = source.name
        name = replace(
            old, python=python or old.python, abi=abi or old.abi, platform=platform or old.platform
        )
        wheel_file = name.stated_in(source.headers("WHEEL"))
        purelib = ""
        if name.platform != "any":
            wheel_file = wheel_file.replacing("Root-Is-Purelib", ["false"])
            purelib = source.dist_info.removesuffix(".dist-info") + ".data/purelib/"
        files: dict[str, zipfile.ZipInfo | bytes] = {}
        for path, entry in source.files.items():
            if files.setdefault(path.removeprefix(purelib), entry) is not entry:
                raise FailedError(f"{wheel.name} installs {path.removeprefix(purelib)} twice")
        files |= {**(added or {}), f"{source.dist_info}/WHEEL": bytes(wheel_file)}
        return write_wheel(
            out_dir / name.filename,
            source,
            files,
            timestamp=(1980, 1, 1, 0, 0, 0),
            compression=zipfile.ZIP_STORED,
            executables=[path for path, content in (added or {}).items() if content.startswith(ELF_MAGIC)],
        )
