"""Measuring the cache, and removing what was used longest ago. What a live run may be using stays."""

import json
import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from builder.cache import PARTS, RUNS, is_alive, lock_file_of
from builder.disk import is_given_up, listed, remove_abandoned, replacing, walked
from builder.record import record_path

_CLOCK_STEP = 1
"""Some file systems keep times in whole seconds."""


@dataclass(frozen=True)
class CacheEntry:
    part: str
    path: Path
    size: int
    used: float


def in_use_since(cache: Path, without: Path | None = None) -> float:
    """When the oldest live run started, `without` that run's folder. Infinite if none is alive."""
    since = math.inf
    for run in listed(cache / RUNS):
        with suppress(FileNotFoundError):
            if run != without and is_alive(run):
                since = min(since, (run / "lock").stat().st_mtime - _CLOCK_STEP)
    return since


class KnownSizes:
    """Sizes of folders from the last look, each valid until its folder's time changes.

    A run touches an entry before it adds to it. So nothing is noted that a run may still be filling,
    which is whatever was touched after `busy_since`.
    """

    def __init__(self, file: Path, busy_since: float) -> None:
        self._file = file
        self._busy_since = busy_since
        self._earlier: dict[str, int] = {}
        self._current: dict[str, int] = {}
        with suppress(OSError, ValueError, TypeError, AttributeError):
            self._earlier = {key: int(size) for key, size in json.loads(file.read_bytes()).items()}

    def size_of(self, path: Path, touched: float, suffix: str = "") -> int:
        key = f"{path.parent.name}/{path.name} {touched}"
        size = self._earlier[key] if key in self._earlier else size_of(path, suffix)
        if touched < self._busy_since:
            self._current[key] = size
        return size

    def save(self) -> None:
        if self._current != self._earlier:
            with replacing(self._file) as partial:
                partial.write_text(json.dumps(self._current))


def size_of(path: Path, suffix: str = "") -> int:
    """Of a file, or of the files in a folder whose names end with `suffix`."""
    if not path.is_dir() or path.is_symlink():
        return path.lstat().st_size
    size = 0
    for folder, _, names in walked(path):
        for name in names:
            if name.endswith(suffix):
                size += os.lstat(f"{folder}/{name}").st_size
    return size


def entries(
    cache: Path, parts: Iterable[str] = PARTS, known: KnownSizes | None = None
) -> Iterator[CacheEntry]:
    for part in parts:
        for path in listed(cache / part):
            try:
                if path.suffix == ".lock" or (path.name.startswith(".") and not is_given_up(path)):
                    continue
                used = path.lstat().st_mtime
                yield CacheEntry(part, path, known.size_of(path, used) if known else size_of(path), used)
            except FileNotFoundError:
                continue  # another run has just replaced it


def prune(cache: Path, max_bytes: int) -> list[CacheEntry]:
    """For `cache prune`: the user has asked, so cached wheels go like anything else."""
    for part in PARTS:
        remove_abandoned(cache / part)
    return _remove_oldest(cache, list(entries(cache)), max_bytes)


def bound_cache(cache: Path, max_bytes: int, own_run: Path) -> int:
    """Prune at the end of a run, sparing the last copy of every wheel that was built.

    Returns the size of those copies, or 0 if the cache fitted anyway.
    """
    known = KnownSizes(cache / ".sizes.json", in_use_since(cache, without=own_run))
    # A link may lead into another cache, whose live runs cannot be seen from here.
    found = list(entries(cache, [part for part in PARTS if not (cache / part).is_symlink()], known))
    known.save()
    if sum(entry.size for entry in found) <= max_bytes:
        return 0
    spared = _last_copies(found)
    spared_bytes = sum(entry.size for entry in spared)
    # Wheels that fill the cache must not cost every run its tools and compiled objects.
    room = max(max_bytes - spared_bytes, max_bytes // 2)
    _remove_oldest(cache, [entry for entry in found if entry not in spared], room)
    return spared_bytes


def _last_copies(found: Iterable[CacheEntry]) -> set[CacheEntry]:
    """The results that hold the latest wheel of a file name. No wheelhouse need still have that wheel.

    A wheel that has not passed, and so has no record beside it, does not stand in for one that has.
    """
    spared: set[CacheEntry] = set()
    seen: set[str] = set()
    seen_passed: set[str] = set()
    for entry in sorted(found, key=lambda entry: entry.used, reverse=True):
        if entry.part != "results":
            continue
        for wheel in entry.path.glob("*.whl"):
            has_passed = record_path(wheel).exists()
            if wheel.name not in (seen_passed if has_passed else seen):
                spared.add(entry)
            seen.add(wheel.name)
            if has_passed:
                seen_passed.add(wheel.name)
    return spared


def _remove_oldest(cache: Path, found: list[CacheEntry], max_bytes: int) -> list[CacheEntry]:
    excess, removed = sum(entry.size for entry in found) - max_bytes, []
    busy_since = in_use_since(cache)
    for entry in sorted(found, key=lambda entry: entry.used):
        if excess <= 0 or entry.used >= busy_since:
            break
        if _remove_if_unused(entry):
            excess -= entry.size
            removed.append(entry)
    return removed


def _remove_if_unused(entry: CacheEntry) -> bool:
    """Another run may have taken the entry up since it was measured."""
    path = entry.path
    try:
        with FileLock(lock_file_of(path), timeout=0):
            if path.lstat().st_mtime != entry.used:
                return False
            if path.is_dir() and not path.is_symlink():
                # Out of its name first: a half-removed entry must not be taken for a whole one.
                doomed = path.rename(path.with_name(f".{path.name[:80]}.removed.partial"))
                shutil.rmtree(doomed, ignore_errors=True)
            else:
                path.unlink()
    except Timeout:
        return False
    except FileNotFoundError:
        pass  # another run prunes too
    return True
