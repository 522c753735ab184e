"""The cache folder. Entries are named by their inputs, made once, and never seen half-made."""

import fcntl
import functools
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from builder.disk import replacing
from builder.waiting import POLL_SECONDS, raise_if_interrupted

_PACKAGE = Path(__file__).parent
PARTS = {
    "results": "built wheels, and what was learnt while building them",
    "libraries": "built libraries, and what Debian's archive said of their sources",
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
    "go": "Go modules, by package",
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


def lock_file_of(entry: Path) -> Path:
    return entry.with_name(f".{entry.name}.lock")


def lock_for(entry: Path) -> AbstractContextManager[None]:
    entry.parent.mkdir(parents=True, exist_ok=True)
    return locked(lock_file_of(entry))


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Hold a lock. Its holder may be another run that waits for a server, so an interrupt ends the wait."""
    from filelock import FileLock, Timeout  # imported late: a cached build takes no lock on its sources

    lock = FileLock(file)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=POLL_SECONDS)
        except Timeout:
            raise_if_interrupted()
    try:
        yield
    finally:
        lock.release()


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


def is_alive(run_folder: Path) -> bool:
    try:
        with (run_folder / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass
    return False


@contextmanager
def live_run(cache: Path) -> Iterator[Path]:
    """Yield a new scratch folder. While it is there, nothing that has been used since is pruned."""
    folder = cache / RUNS / secrets.token_hex(6)
    with ExitStack() as stack:
        with lock_for(folder.parent):
            folder.mkdir(mode=0o700, parents=True)
            lock = stack.enter_context((folder / "lock").open("w"))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder
