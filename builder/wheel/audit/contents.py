"""Reading a wheel once: every file is hashed, and native code is set aside for the rules."""

import base64
import csv
import hashlib
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.errors import InputError
from builder.wheel.audit.binaries import ARCHIVE_MAGIC, Binary, binaries_in
from builder.wheel.audit.elf import ELF_MAGIC, Elf, Window
from builder.wheel.audit.policy import Policy, policy_of
from builder.wheel.metadata import MAX_METADATA, dist_info_file, dist_infos

MAX_UNPACKED = 32 << 30
MAX_FILES = 500_000
MAX_RATIO = 100
RATIO_COUNTS_FROM = 512 << 20
STRONG_HASHES = ("sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s")

_FOLDERS_OF_A_BUILD = (
    rb"/job/(?:src|prefix|venv|before-all|resources|wheels)",
    rb"(?<![\w./-])/project",  # cibuildwheel's name for the source
    rb"/tmp/\.?(?:tmp|pip-|build-)[\w.-]*",  # a build backend's
)
BUILD_PATH = re.compile(rb"(?:%b)/[\w./+-]{1,1000}" % b"|".join(_FOLDERS_OF_A_BUILD))
_QUOTED_BUILD_PATH = re.compile(rb"(?<=[\"'])" + BUILD_PATH.pattern)
"""In Python, any other is in a comment or a compiler's flag."""

_CHUNK = 1 << 20
_LFS_POINTER = re.compile(
    rb"version https://\S+/spec/v1\r?\n(ext-.*\n)*oid sha256:[0-9a-f]{64}\r?\nsize \d+\s*"
)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OverflowError)


@dataclass(frozen=True)
class WheelMember:
    path: str
    size: int
    mode: int
    hash: str
    """As RECORD should state it, by the algorithm that RECORD names for this file."""
    is_script: bool
    is_lfs_pointer: bool
    interpreter: str | None = None
    """What a script's first line names."""
    build_paths: frozenset[str] = frozenset()
    """Those that Python code or a script holds."""


@dataclass(frozen=True)
class Contents:
    name: str
    version: Version
    tags: frozenset[Tag]
    members: tuple[WheelMember, ...]
    binaries: tuple[Binary, ...]
    dist_infos: tuple[str, ...]
    """A sound wheel has one. The one that bears the wheel's name comes first, and is read."""
    metadata: bytes | None
    record: tuple[tuple[str, ...], ...] | None
    """None if it is missing, empty if it cannot be parsed."""

    @property
    def platforms(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})

    @property
    def policies(self) -> list[Policy]:
        """Oldest first."""
        return sorted(filter(None, map(policy_of, self.platforms)), key=lambda policy: policy.libc_version)

    def riscv64(self) -> Iterator[tuple[Binary, Elf]]:
        return ((binary, binary.elf) for binary in self.binaries if binary.elf)

    def linked(self) -> Iterator[tuple[Binary, Elf]]:
        """The riscv64 programs and shared objects."""
        return ((binary, elf) for binary, elf in self.riscv64() if binary.is_linked)


@contextmanager
def read_contents(path: Path) -> Iterator[Contents]:
    if not path.is_file():
        raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}")
    try:
        name, version, _, tags = parse_wheel_filename(path.name)
    except ValueError as error:
        raise InputError(
            f"{path}: not the name of a wheel", "a wheel is named NAME-VERSION-PYTHON-ABI-PLATFORM.whl"
        ) from error
    with tempfile.TemporaryFile() as spool:
        try:
            with zipfile.ZipFile(path) as archive:
                _check_limits(path, archive.infolist())
                contents = _read(archive, spool, name, version, tags)
        except PermissionError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except _ZIP_ERRORS as error:
            raise InputError(
                f"{path}: the wheel is truncated or corrupt: {str(error) or 'its data ends early'}",
                "download or build it again",
            ) from error
        yield contents


def _check_limits(path: Path, entries: list[zipfile.ZipInfo]) -> None:
    """By the stated sizes, which is enough: zipfile inflates no more than an entry states."""
    packed, unpacked = path.stat().st_size, sum(entry.file_size for entry in entries)
    excess = None
    if len(entries) > MAX_FILES:
        excess = f"it holds {len(entries):,} files, and the limit is {MAX_FILES:,}"
    elif unpacked > MAX_UNPACKED:
        excess = f"it unpacks to {unpacked / (1 << 30):,.1f} GiB, and the limit is {MAX_UNPACKED >> 30} GiB"
    elif unpacked > max(RATIO_COUNTS_FROM, MAX_RATIO * packed):
        excess = (
            f"it unpacks to {unpacked >> 20:,} MiB, {unpacked // packed:,} times its size, "
            f"and above {RATIO_COUNTS_FROM >> 20} MiB the limit is {MAX_RATIO} times"
        )
    for entry in entries:
        if entry.file_size > MAX_METADATA and entry.filename.endswith(("-info/RECORD", "-info/METADATA")):
            excess = excess or f"{entry.filename} is larger than the limit of {MAX_METADATA >> 20} MiB"
    if excess:
        raise InputError(f"{path}: refused as a zip bomb: {excess}")
    for entry in entries:
        if not 0 <= entry.header_offset < packed or not entry.filename:
            raise zipfile.BadZipFile(f"the directory's entry for {entry.filename!r} is invalid")
        # zipfile puts no bound on what one read of bzip2 or LZMA data expands to.
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InputError(
                f"{path}: {entry.filename} is encrypted, or compressed by another method than deflate",
                "pack the wheel again with `wheel pack`",
            )


def _read(
    archive: zipfile.ZipFile, spool: IO[bytes], name: str, version: Version, tags: frozenset[Tag]
) -> Contents:
    entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    folders = tuple(dist_infos(archive.namelist(), name))
    record = _rows(dist_info_file(archive, name, "RECORD"))
    metadata = dist_info_file(archive, name, "METADATA")
    algorithms = {row[0]: row[1].partition("=")[0] for row in record or () if len(row) > 1}
    members, binaries = [], list[Binary]()
    for entry in entries:
        start = spool.tell()
        members.append(_member(archive, entry, algorithms, spool))
        if size := spool.tell() - start:
            spool.flush()
            binaries += binaries_in(entry.filename, Window(spool.fileno(), start, size))
    return Contents(name, version, tags, tuple(members), tuple(binaries), folders, metadata, record)


def _rows(record: bytes | None) -> tuple[tuple[str, ...], ...] | None:
    if record is None:
        return None
    try:
        rows = csv.reader(io.TextIOWrapper(io.BytesIO(record), encoding="utf-8", newline=""))
        return tuple(map(tuple, islice(filter(None, rows), 2 * MAX_FILES)))
    except (csv.Error, UnicodeError):
        return ()


def _member(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, algorithms: Mapping[str, str], spool: IO[bytes]
) -> WheelMember:
    """Hash the file, and append it to `spool` if it is native code."""
    algorithm = algorithms.get(entry.filename, "")
    algorithm = algorithm if algorithm in STRONG_HASHES else "sha256"
    digest, size = hashlib.new(algorithm), 0
    with archive.open(entry) as file:
        chunk = file.read(_CHUNK)
        is_native, is_script = chunk.startswith((ELF_MAGIC, ARCHIVE_MAGIC)), chunk.startswith(b"#!")
        is_pointer = len(chunk) < 1024 and _LFS_POINTER.fullmatch(chunk) is not None
        interpreter = re.match(rb"#! ?([!-~]+)", chunk)
        paths = []
        if entry.filename.endswith(".py"):
            paths = _QUOTED_BUILD_PATH.findall(chunk)
        elif is_script:
            paths = BUILD_PATH.findall(chunk)
        while chunk:
            digest.update(chunk)
            size += len(chunk)
            if is_native:
                spool.write(chunk)
            chunk = file.read(_CHUNK)
    encoded = base64.urlsafe_b64encode(digest.digest()).rstrip(b"=").decode()
    mode = entry.external_attr >> 16
    return WheelMember(
        entry.filename,
        size,
        mode,
        f"{algorithm}={encoded}",
        is_script,
        is_pointer,
        interpreter[1].decode() if interpreter else None,
        frozenset(map(bytes.decode, paths)),
    )
