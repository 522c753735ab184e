"""The cache folder. Entries are named by their inputs, made once, never seen half-made, and pruned by age."""

import fcntl
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from builder.disk import is_given_up, listed, remove_abandoned, replacing, walked

_PACKAGE = Path(__file__).parent
PARTS = {
    "results": "finished wheels with their records",
    "ccache": "compiled objects, by package",
    "downloads": "sdists, archives and wheels",
    "git": "mirrors of repositories",
    "epochs": "the newest file time of each archive",
    "environments": "installed, byte-compiled requirements",
    "copyleft": "sources of bundled GPL and LGPL libraries, and licences that an image lacks",
    "images": "what each image was found to hold",
    "twins": "tools for the host's CPU",
    "pythons": "interpreters compiled from source",
    "rustup": "Rust toolchains",
    "apt": "Debian's package lists and packages",
}
RUNS = "runs"
"""The scratch folders of runs. They are not entries: each run removes its own, and those of dead runs."""


def key_of(*inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=str).encode()).hexdigest()


@functools.cache
def code_key(*patterns: str) -> str:
    """A hash of rvwheels' own files, so that what they made is made again when they change."""
    digest = hashlib.sha256()
    for file in sorted(file for pattern in patterns for file in _own_files(pattern)):
        digest.update(f"{file.relative_to(_PACKAGE)}\0".encode() + file.read_bytes())
    return digest.hexdigest()


def _own_files(pattern: str) -> list[Path]:
    found = (file for file in _PACKAGE.glob(pattern) if "__pycache__" not in file.parts)
    if files := [file for file in found if file.is_file()]:
        return files
    # After a rename the key would stay the same for ever, and stale entries would be used.
    raise LookupError(f'no file of rvwheels matches "{pattern}"')


def rvwheels_key() -> str:
    """Tells any two states of rvwheels apart, which its version number does not."""
    return code_key("**/*")


def lock_for(entry: Path) -> FileLock:
    entry.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(entry.with_name(f".{entry.name}.lock"))


def folder_once(entry: Path, fill: Callable[[Path], None]) -> Path:
    """Return `entry`, calling `fill` on an empty folder first if it is missing or has been damaged."""
    seal = entry / ".seal"
    with lock_for(entry):
        if not (seal.is_file() and seal.read_bytes() == _listing_hash(entry)):
            for leftover in (entry, *entry.parent.glob(f".{entry.name}.*.partial")):
                shutil.rmtree(leftover, ignore_errors=True)
            with replacing(entry) as partial:
                partial.mkdir()
                fill(partial)
                (partial / seal.name).write_bytes(_listing_hash(partial))
        entry.touch()  # `cache prune` goes by last use
    return entry


def _listing_hash(folder: Path) -> bytes:
    """Names, sizes and times: enough to notice a lost, cut or rewritten file without reading any."""
    digest = hashlib.sha256()
    pending = [""]
    while pending:
        parent = pending.pop()
        for item in sorted(os.scandir(f"{folder}/{parent}"), key=lambda item: item.name):
            if item.is_dir(follow_symlinks=False):
                pending.append(f"{parent}{item.name}/")
            elif item.name != ".seal":
                status = item.stat(follow_symlinks=False)
                digest.update(os.fsencode(f"{parent}{item.name} {status.st_size} {int(status.st_mtime)}\0"))
    return digest.hexdigest().encode()


@dataclass(frozen=True)
class CacheEntry:
    part: str
    path: Path
    size: int
    used: float


def is_alive(run_folder: Path) -> bool:
    try:
        with (run_folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


def entries(cache: Path) -> Iterator[CacheEntry]:
    for part in PARTS:
        for path in listed(cache / part):
            try:
                used = path.lstat().st_mtime
                is_being_written = path.name.startswith(".") and not is_given_up(path)
                if path.suffix != ".lock" and not is_being_written:
                    yield CacheEntry(part, path, _size(path), used)
            except FileNotFoundError:
                continue  # another run has just replaced it


def _size(path: Path) -> int:
    if not path.is_dir() or path.is_symlink():
        return path.lstat().st_size
    return sum(os.lstat(f"{folder}/{name}").st_size for folder, _, names in walked(path) for name in names)


def prune(cache: Path, max_bytes: int) -> list[CacheEntry]:
    """Remove what was used longest ago until the rest fits. What a live run may be using stays."""
    starts = [(run / "lock").stat().st_mtime for run in listed(cache / RUNS) if is_alive(run)]
    for part in PARTS:
        remove_abandoned(cache / part)
    oldest_first = sorted(entries(cache), key=lambda entry: entry.used)
    excess, removed = sum(entry.size for entry in oldest_first) - max_bytes, []
    for entry in oldest_first:
        if excess <= 0 or (starts and entry.used >= min(starts) - 1):
            break
        with lock_for(entry.path):
            if entry.path.is_dir() and not entry.path.is_symlink():
                # Out of its name first: a half-removed entry must not be taken for a whole one.
                doomed = entry.path.rename(entry.path.with_name(f".{entry.path.name[:80]}.removed.partial"))
                shutil.rmtree(doomed, ignore_errors=True)
            else:
                entry.path.unlink(missing_ok=True)
        excess -= entry.size
        removed.append(entry)
    return removed
