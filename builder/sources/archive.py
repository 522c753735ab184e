"""Tar and zip archives, unpacked so that nothing in them can reach outside their folder."""

import calendar
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from builder.disk import scratch_in, write_atomically
from builder.errors import InputError
from builder.sources.layout import (
    EARLIEST,
    LATEST,
    leaves,
    plain_mode,
    set_time,
    settle_folders,
    usable_epoch,
)

Kind = Literal["file", "folder", "symlink", "hardlink", "special"]

_TAR_KINDS: dict[bytes, Kind] = {
    tarfile.DIRTYPE: "folder",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}
_ARCHIVE_NAME = re.compile(r"\.(zip|tar|tar\.\w+|tgz|tbz2?|txz)$", re.I)
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,
    ValueError,
)
_CLASHES = (FileExistsError, NotADirectoryError, IsADirectoryError)


@dataclass(frozen=True)
class ArchiveMember:
    name: str
    kind: Kind
    mode: int
    time: float
    target: str
    open: Callable[[], IO[bytes] | None]


@dataclass(frozen=True)
class Archive:
    """A verified download, under the name that its address gives it."""

    path: Path
    filename: str
    drops_outside_links: bool = False
    """Otherwise a link that leaves the archive is an error."""

    def is_archive(self) -> bool:
        """False for a single file. A zip with a suffix of its own, such as .jar, counts as one."""
        if _ARCHIVE_NAME.search(self.filename):
            return True
        if self._is_zip():
            return not PurePosixPath(self.filename).suffix[1:].isalpha()
        with suppress(*_DAMAGE), tarfile.open(self.path) as tar:
            return tar.next() is not None
        return False

    def epoch(self, note: Path) -> int:
        """The time of the newest file. Finding it takes a whole pass, so it is kept in `note`."""
        with suppress(OSError, ValueError):
            return int(note.read_text())
        with self._members() as members:
            epoch = usable_epoch(max((each.time for each in members if each.kind == "file"), default=0))
        write_atomically(note, f"{epoch}\n")
        return epoch

    def read(self, filename: str, limit: int = 1_000_000) -> bytes | None:
        """The start of a file that lies directly in the archive's top folder."""
        with self._members() as members:
            for member in members:
                parts = PurePosixPath(member.name).parts
                if parts[1:] == (filename,) and member.kind == "file" and (content := member.open()):
                    with content:
                        return content.read(limit)
        return None

    def unpack(self, target: Path) -> None:
        with scratch_in(target.parent) as scratch:
            root = scratch / "tree"
            root.mkdir()
            if self.is_archive():
                root, newest = self._extract(root)
            else:
                _write(root / self.filename, self.path.open("rb"), 0o644, newest := EARLIEST)
            settle_folders(root, newest)
            root.replace(target)
        set_time(target, newest)

    def _extract(self, root: Path) -> tuple[Path, float]:
        """Links are made last, so no member is ever written through one. Returns the top and its time."""
        links: dict[Path, ArchiveMember] = {}
        newest = 0.0
        with self._members() as members:
            for member in members:
                path = root / self._inside(member.name)
                (path if member.kind == "folder" else path.parent).mkdir(parents=True, exist_ok=True)
                if member.kind == "symlink":
                    links[path] = member
                elif member.kind == "hardlink":
                    original = root / self._inside(member.target)
                    if original in links:
                        links[path] = links[original]
                    elif not original.is_file():
                        raise self._refused(f'"{member.name}" is a link to the missing "{member.target}"')
                    elif original != path:
                        shutil.copy2(original, path)
                elif member.kind == "file" and (content := member.open()):
                    _write(path, content, member.mode, member.time)
                    newest = max(newest, member.time)
            for path, member in links.items():
                path.symlink_to(member.target)
                set_time(path, member.time)
        top = [path for path in root.iterdir() if path.name != "__MACOSX"]
        if len(top) == 1 and top[0].is_dir() and not top[0].is_symlink():
            root = top[0]
        for path, member in links.items():
            if path.is_relative_to(root) and leaves(path, root):
                if not self.drops_outside_links:
                    problem = f'"{member.name}" is a link to "{member.target}", outside the archive'
                    raise self._refused(problem)
                path.unlink()
        return root, newest

    def _inside(self, name: str) -> PurePosixPath:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts:
            raise self._refused(f'"{name}" lies outside the archive')
        return path

    def _is_zip(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(4) in (b"PK\x03\x04", b"PK\x05\x06")

    @contextmanager
    def _members(self) -> Iterator[Iterator[ArchiveMember]]:
        read = _zip_members if self._is_zip() else _tar_members
        try:
            with closing(read(self.path)) as members:
                yield members
        except _CLASHES as error:
            name = PurePosixPath(error.filename2 or error.filename).name
            raise self._refused(f'"{name}" is in it both as a folder and as a file or link') from error
        except (*_DAMAGE, OSError) as error:
            if (
                isinstance(error, OSError) and error.errno
            ):  # the disk's fault; gzip's and bz2's have no number
                raise
            cause = str(error).partition(":\n")[0]
            raise self._refused(f"it is not a whole zip or tar (gz, bz2, xz) archive: {cause}") from error

    def _refused(self, problem: str) -> InputError:
        return InputError(f"{self.filename} cannot be unpacked: {problem}")


def _write(path: Path, content: IO[bytes], mode: int, time: float) -> None:
    with content, path.open("wb") as file:
        shutil.copyfileobj(content, file, 1 << 20)
    path.chmod(plain_mode(mode))
    set_time(path, time)


def _tar_members(path: Path) -> Generator[ArchiveMember, None, None]:
    with tarfile.open(path) as tar:
        for info in tar:
            kind: Kind = "file" if info.isreg() else _TAR_KINDS.get(info.type, "special")
            time = min(max(info.mtime, 0), LATEST)
            yield ArchiveMember(
                info.name, kind, info.mode, time, info.linkname, partial(tar.extractfile, info)
            )


def _zip_members(path: Path) -> Generator[ArchiveMember, None, None]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            mode = info.external_attr >> 16
            kind: Kind = "folder" if info.is_dir() else "symlink" if stat.S_ISLNK(mode) else "file"
            year, month, *rest = info.date_time
            # A zip's times have no zone. Reading them as UTC is the same on every machine.
            time = calendar.timegm((year, min(max(month, 1), 12), *rest))
            target = os.fsdecode(archive.read(info)) if kind == "symlink" else ""
            yield ArchiveMember(info.filename, kind, mode, time, target, partial(archive.open, info))
