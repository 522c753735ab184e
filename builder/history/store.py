"""The SQLite file that indexes a workspace's records. All that it holds can be read or fetched again."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib import resources
from pathlib import Path

from builder.errors import NotReadyError
from builder.history.jobs import IndexedJob

SCHEMA_VERSION = 1
LOCK_WAIT = 120

_COLUMNS = IndexedJob._fields
# An ended job outranks a running one with its id, a later one an earlier, and the original its copy.
_PUT = f"""
    INSERT INTO jobs ({", ".join(_COLUMNS)}) VALUES ({", ".join("?" * len(_COLUMNS))})
    ON CONFLICT (id, source) DO UPDATE SET {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS)}
    WHERE (excluded.status != 'running', excluded.at, NOT excluded.is_copy)
        >= (status != 'running', at, NOT is_copy)
"""


@contextmanager
def open_store(path: Path | None) -> Iterator[sqlite3.Connection]:
    """None gives an empty store in memory, and a file that cannot be written a copy in memory.

    The journal is the classic one, since WAL fails on NFS.
    """
    try:
        with closing(_connect(path) if path is None or is_writable(path) else _copy_of(path)) as database:
            yield database
    except sqlite3.Error as error:
        if path and _is_damage(error) and is_writable(path):
            path.unlink(missing_ok=True)
            raise NotReadyError(f"{path} was damaged, and is removed", "run the command again") from error
        hint = "check the folder's permissions and free space; the file may be deleted at any time"
        raise NotReadyError(f"{path}: cannot use the history's index: {error}", hint) from error


@contextmanager
def writing(database: sqlite3.Connection) -> Iterator[None]:
    """A transaction that waits for other writers at its start, where waiting cannot deadlock."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def put_jobs(database: sqlite3.Connection, jobs: Iterable[IndexedJob]) -> None:
    database.executemany(_PUT, jobs)


def sql_file(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def is_writable(path: Path) -> bool:
    """SQLite also writes a journal beside the file."""
    folder = next(folder for folder in path.parents if os.path.lexists(folder))
    return os.access(folder, os.W_OK) and (os.access(path, os.W_OK) or not os.path.lexists(path))


def _copy_of(path: Path) -> sqlite3.Connection:
    copy = _connect(None)
    try:
        if path.exists():
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=LOCK_WAIT, uri=True)) as stored:
                if _version(stored) == SCHEMA_VERSION:
                    stored.backup(copy)
    except BaseException as error:
        if not (isinstance(error, sqlite3.Error) and _is_damage(error)):
            copy.close()
            raise
    return copy


def _connect(path: Path | None, may_start_again: bool = True) -> sqlite3.Connection:
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path or ":memory:", timeout=LOCK_WAIT, isolation_level=None)
    try:
        database.execute("PRAGMA cache_size = -32000")
        database.execute("PRAGMA temp_store = MEMORY")
        if _version(database) != SCHEMA_VERSION:
            _create_schema(database)
    except sqlite3.Error as error:
        database.close()
        if not (path and may_start_again and _is_damage(error)):
            raise
        path.unlink(missing_ok=True)
        return _connect(path, may_start_again=False)
    return database


def _create_schema(database: sqlite3.Connection) -> None:
    """Another release's index, older or newer, is emptied and filled again from the records."""
    with writing(database):
        if _version(database) == SCHEMA_VERSION:
            return  # another process was quicker
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        for (table,) in tables:
            if not table.startswith("sqlite_"):
                database.execute('DROP TABLE "{}"'.format(table.replace('"', '""')))
        for statement in sql_file("schema.sql").split(";\n"):  # executescript would end the transaction
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
