"""Keeping the index level with the records on disk, at the cost of one `stat` for each folder.

Records are written by renaming, which changes their folder's time. Paths are bytes and the calls are `os`'s,
because pathlib would take longer than the file system for 100,000 of them.
"""

import itertools
import os
import sqlite3
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from builder.errors import InputError
from builder.history.jobs import IndexedJob, job_of, one_line
from builder.history.store import open_store, put_jobs, writing
from builder.record import RECORD_SUFFIX, read_record
from builder.workspace import Workspace

_BATCH = 2000
_BATCHES_BEFORE_NOTICE = 5
# A file system's clock is coarse: within this many nanoseconds, a second change may leave the same time.
_TICK = 2_000_000_000


@dataclass(frozen=True)
class History:
    database: sqlite3.Connection
    root: Path
    unreadable: tuple[str, ...]
    """What is wrong with each file that is named like a record and is not counted."""


class _IndexedFile(NamedTuple):
    folder: bytes
    name: bytes
    stamp: str | None
    settled: bool
    """False while it is running: it may be copied over in place, unseen by its folder's time."""


class _IndexedFolder(NamedTuple):
    path: bytes
    stamp: int | None
    gone: list[bytes]


def index_file(workspace: Workspace) -> Path:
    return workspace.state / "history.sqlite"


def imported_folder(workspace: Workspace) -> Path:
    """Laid out like `runs`, with the records that came from elsewhere."""
    return workspace.state / "imported"


@contextmanager
def open_history(
    workspace: Workspace, create: bool = False, notify: Callable[[str], None] = lambda _message: None
) -> Iterator[History]:
    """The index, with all new records in it. A folder that never saw a build gets no file unasked."""
    on_disk = create or workspace.state.is_dir() or workspace.wheelhouse.is_dir()
    with open_store(index_file(workspace) if on_disk else None) as database:
        unreadable: list[str] = []
        changes = _changes(database, workspace, unreadable)
        for number, batch in enumerate(iter(lambda: list(itertools.islice(changes, _BATCH)), [])):
            if number == _BATCHES_BEFORE_NOTICE:
                notify("indexing many new records; the next command will be quicker")
            _save(database, batch)
        yield History(database, workspace.root, tuple(sorted(unreadable)))


def _changes(
    database: sqlite3.Connection, workspace: Workspace, unreadable: list[str]
) -> Iterator[IndexedJob | _IndexedFile | _IndexedFolder]:
    """A job comes before its file and a file before its folder, so an interrupted pass loses nothing."""
    known = dict(database.execute("SELECT path, stamp FROM folders"))
    root = os.fsencode(workspace.root) + b"/"
    wheelhouse = os.fsencode(workspace.wheelhouse).removeprefix(root)
    for folder, stamp in _folders(workspace, root):
        if known.get(folder) != stamp:
            try:
                yield from _scan(database, root, folder, stamp, folder == wheelhouse, unreadable)
            except FileNotFoundError:
                continue  # removed meanwhile
            except OSError as error:
                unreadable.append(one_line(f"{os.fsdecode(folder)}: cannot list it: {error.strerror}"))


def _folders(workspace: Workspace, root: bytes) -> Iterator[tuple[bytes, int]]:
    for parent in map(os.fsencode, (workspace.runs, imported_folder(workspace))):
        prefix = parent.removeprefix(root) + b"/"
        with suppress(FileNotFoundError), _opened(parent) as descriptor:
            for name in os.listdir(parent):  # noqa: PTH208
                try:
                    facts = os.stat(name, dir_fd=descriptor)
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(facts.st_mode):
                    yield prefix + name, facts.st_ctime_ns
    if workspace.wheelhouse.is_dir():
        yield os.fsencode(workspace.wheelhouse).removeprefix(root), workspace.wheelhouse.stat().st_ctime_ns


@contextmanager
def _opened(folder: bytes) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _scan(
    database: sqlite3.Connection, root: bytes, folder: bytes, stamp: int, is_copy: bool, unreadable: list[str]
) -> Iterator[IndexedJob | _IndexedFile | _IndexedFolder]:
    rows = database.execute("SELECT * FROM files WHERE folder = ?", (folder,))
    known = {file.name: file for file in map(_IndexedFile._make, rows)}
    old_enough = time.time_ns() - _TICK
    settled = stamp < old_enough
    with os.scandir(folder if folder.startswith(b"/") else root + folder) as listing:
        entries = [entry for entry in listing if entry.name.endswith(RECORD_SUFFIX.encode())]
    for entry in entries:
        if not entry.is_file():
            continue
        facts = entry.stat()
        file_stamp = f"{facts.st_ctime_ns} {facts.st_size}"
        file = known.pop(entry.name, None)
        if file is None or file.stamp != file_stamp:
            try:
                job = job_of(read_record(Path(os.fsdecode(entry.path))), folder + b"/" + entry.name, is_copy)
            except InputError as error:
                unreadable.append(one_line(error.message))
                settled = False
                continue
            trusted = file_stamp if facts.st_ctime_ns < old_enough else None
            file = _IndexedFile(folder, entry.name, trusted, job.status != "running")
            yield from (job, file)
        settled = settled and file.settled
    yield _IndexedFolder(folder, stamp if settled else None, list(known))


def _save(database: sqlite3.Connection, batch: list[IndexedJob | _IndexedFile | _IndexedFolder]) -> None:
    folders = [change for change in batch if isinstance(change, _IndexedFolder)]
    with writing(database):
        put_jobs(database, (change for change in batch if isinstance(change, IndexedJob)))
        files = (change for change in batch if isinstance(change, _IndexedFile))
        database.executemany("REPLACE INTO files VALUES (?, ?, ?, ?)", files)
        gone = ((folder.path, name) for folder in folders for name in folder.gone)
        database.executemany("DELETE FROM files WHERE folder = ? AND name = ?", gone)
        database.executemany("REPLACE INTO folders VALUES (?, ?)", (folder[:2] for folder in folders))
