"""What the cache holds, and keeping it within a size."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from builder.cache import lock_for

PARTS = {
    "results": "finished wheels with their records",
    "ccache": "compiled objects, by package",
    "downloads": "sdists, archives and wheels",
    "git": "mirrors of repositories",
    "epochs": "the newest file time of each archive",
    "environments": "installed, byte-compiled requirements",
    "copyleft": "sources of bundled GPL and LGPL libraries",
    "images": "what each image was found to hold",
    "twins": "tools for the host's CPU",
    "pythons": "interpreters compiled from source",
    "rustup": "Rust toolchains",
    "apt": "Debian's package lists and packages",
}
RUNS = "runs"
"""The scratch folders of runs. They are not entries: each run removes its own, and those of dead runs."""

_ABANDONED_AFTER = 24 * 3600


@dataclass(frozen=True)
class Entry:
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


def entries(cache: Path) -> Iterator[Entry]:
    for part in PARTS:
        for path in sorted((cache / part).glob("*")):
            try:
                used = path.lstat().st_mtime
                is_being_written = path.name.startswith(".") and time.time() - used < _ABANDONED_AFTER
                if path.suffix != ".lock" and not is_being_written:
                    yield Entry(part, path, _size(path), used)
            except FileNotFoundError:
                continue  # another run has just replaced it


def _size(path: Path) -> int:
    if not path.is_dir() or path.is_symlink():
        return path.lstat().st_size
    return sum(os.lstat(f"{folder}/{name}").st_size for folder, _, names in os.walk(path) for name in names)


def prune(cache: Path, max_bytes: int) -> list[Entry]:
    """Remove what was used longest ago until the rest fits. What a live run may be using stays."""
    starts = [(run / "lock").stat().st_mtime for run in (cache / RUNS).glob("*") if is_alive(run)]
    listed = sorted(entries(cache), key=lambda entry: entry.used)
    excess, removed = sum(entry.size for entry in listed) - max_bytes, []
    for entry in listed:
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
