"""Listing folders, hashing files, and writing them so that nobody ever sees half of one."""

import errno
import fnmatch
import functools
import hashlib
import os
import re
import secrets
import shutil
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ABANDONED_AFTER = 24 * 3600
"""Seconds after which a partial file is given up, whoever was writing it."""

_PARTIAL = re.compile(r"\.(?:.*\.)?(?:(?P<machine>[0-9a-f]{8})-(?P<process>\d{1,9})-)?\w{7,8}\.partial", re.S)


def listed(folder: Path, pattern: str = "*") -> list[Path]:
    """The entries that match, sorted. Only a missing folder is empty: `glob` also hides an unreadable one."""
    try:
        names = os.listdir(folder)  # noqa: PTH208
    except FileNotFoundError:
        if folder.is_symlink():  # to a disk that is not mounted, say
            raise
        return []
    return [folder / name for name in sorted(fnmatch.filter(names, pattern))]


def walked(root: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """`os.walk`, which by itself passes over a folder that it cannot read."""

    def fail(error: OSError) -> None:
        raise error

    return os.walk(root, onerror=fail)


def parse_toml(content: bytes) -> dict[str, Any]:
    """Editors on Windows put a byte order mark first, which tomllib refuses."""
    return tomllib.loads(content.decode("utf-8-sig"))


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to fill, file or folder; it takes the name only on success."""
    with partial_in(path.parent, path.name) as partial:
        yield partial
        partial.replace(path)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A temporary folder on the disk of `folder`. Should this process be killed, a later one removes it."""
    with partial_in(folder, "scratch") as partial:
        partial.mkdir()
        yield partial


def write_atomically(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        os.fsync(file.fileno())


def remove_abandoned(folder: Path) -> None:
    """Remove the partial files of killed processes. Another machine's may still grow, so they go by age."""
    with suppress(OSError):
        for path in listed(folder, ".*.partial"):
            if (name := _PARTIAL.fullmatch(path.name)) is None:
                continue
            is_dead = name["machine"] == _machine() and not _is_running(int(name["process"]))
            with suppress(OSError):
                if is_dead or is_given_up(path):
                    _remove(path)


def is_given_up(partial: Path) -> bool:
    """Not by the time of modification: unpacking an archive dates its folder back."""
    return time.time() - partial.lstat().st_ctime > ABANDONED_AFTER


_remove_abandoned_once = functools.lru_cache(256)(remove_abandoned)


@contextmanager
def partial_in(folder: Path, name: str) -> Iterator[Path]:
    """A hidden path in `folder` to fill and then move. What is left there is removed."""
    folder.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_once(folder)
    partial = folder / f".{name[:80]}.{_machine()}-{os.getpid()}-{secrets.token_hex(4)}.partial"
    try:
        yield partial
    except OSError as error:
        # A failed write names no file, and a failed open one that the user has never heard of.
        is_nameless = error.filename is None and error.errno in (errno.ENOSPC, errno.EDQUOT)
        if is_nameless or str(error.filename) == str(partial):
            error.filename = str(folder / name)
        raise
    finally:
        _remove(partial)


def _remove(path: Path) -> None:
    if not os.path.lexists(path):  # on a read-only disk, `unlink` fails even for what is not there
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@functools.cache
def _machine() -> str:
    """Equal for two processes exactly when they can see each other's ids, which two containers cannot."""
    place = f"{os.uname().nodename} {os.path.realpath('/proc/self/ns/pid').rpartition('/')[2]}"
    return hashlib.sha256(os.fsencode(place)).hexdigest()[:8]


def _is_running(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return error.errno != errno.ESRCH
    return True
