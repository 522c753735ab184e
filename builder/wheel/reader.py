"""Reading an untrusted wheel: its name, its files, its native code and its modules."""

import lzma
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder.errors import FailedError, InputError
from builder.wheel.metadata import Headers, dist_infos, is_dist_info_of
from builder.wheel.schemes import destination_of

_CHUNK = 1 << 20
_LARGEST_METADATA = 64 << 20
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

    @property
    def normalized(self) -> "WheelName":
        """Older backends keep a name's capitals and dots, which PyPI refuses."""
        distribution = canonicalize_name(self.distribution).replace("-", "_")
        return replace(self, distribution=distribution, version=str(Version(self.version)))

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
        found = dist_infos(self.files, self.name.distribution)
        if len(found) != 1:
            raise self._refusal(f"it must have one .dist-info folder, and has {', '.join(found) or 'none'}")
        if not is_dist_info_of(found[0], self.name.distribution):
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


@contextmanager
def _opened(wheel: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise FailedError(f"{wheel.name} is not a sound zip file: {error}") from error


def elf_files(wheel: Path) -> list[str]:
    def is_elf(entry: zipfile.ZipInfo) -> bool:
        with archive.open(entry) as file:
            return file.read(4) == b"\x7fELF"

    with _opened(wheel) as archive:
        return sorted(entry.filename for entry in archive.infolist() if is_elf(entry))


def has_purelib(wheel: Path) -> bool:
    with _opened(wheel) as archive:
        return any(destination_of(name).scheme == "purelib" for name in archive.namelist())


def check_zip(wheel: Path) -> None:
    """For a wheel that the user names."""
    if not zipfile.is_zipfile(wheel):
        raise InputError(f"{wheel}: not a zip file; it may be truncated")
