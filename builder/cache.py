"""Entries of the cache folder: named by their inputs, made once, and never seen half-made."""

import functools
import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from builder.disk import replacing

_PACKAGE = Path(__file__).parent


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
