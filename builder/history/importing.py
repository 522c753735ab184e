"""Taking in records from elsewhere. They are copied, so that the index can be rebuilt from the workspace."""

import hashlib
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from filelock import FileLock

from builder.disk import replacing
from builder.errors import InputError, NotReadyError
from builder.history.indexing import imported_folder, index_file, open_history
from builder.history.jobs import RECORDS, job_of, log_beside
from builder.history.store import is_writable
from builder.record import RECORD_SUFFIX, Record, read_record
from builder.workspace import Workspace

_LARGEST_RECORD = 16 << 20
_LARGEST_LOG = 256 << 20
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError, OSError)


@dataclass(frozen=True)
class ImportedRecords:
    new: int
    known: int
    problems: tuple[str, ...]


def import_records(workspace: Workspace, places: Sequence[Path]) -> ImportedRecords:
    """Each place is a record, a zip archive, or a folder that holds either at any depth."""
    for place in places:
        if not (place.is_file() or place.is_dir()):
            raise InputError(f"{place}: no such file or folder to import")
    if not is_writable(index_file(workspace)):
        raise NotReadyError(
            f"{workspace.state}: cannot be written, and imported records are kept there",
            "import them into another folder, with -C FOLDER",
        )
    new = known = 0
    problems: list[str] = []
    with open_history(workspace, create=True) as history, FileLock(workspace.state / "imported.lock"):
        for place in places:
            seen, problems_before = new + known, len(problems)
            for record, file in _records_in(place, problems):
                job = job_of(record)
                query = "SELECT status != 'running', at FROM jobs WHERE id = ? AND source = ?"
                indexed = history.database.execute(query, (job.id, RECORDS)).fetchone()
                target = imported_folder(workspace) / _hashed(job.run) / (_hashed(job.id) + RECORD_SUFFIX)
                if _rank(record) > max(indexed or (False, -1.0), _rank_of_file(target)):
                    if record.failure:
                        _copy_log(file, target, problems)
                    with replacing(target) as partial:
                        partial.write_text(record.model_dump_json(), encoding="utf-8")
                    new += 1
                else:
                    known += 1
            if new + known == seen:
                found = problems[problems_before:] or [f"{place}: holds no *{RECORD_SUFFIX} file"]
                raise InputError(found[0], "name a folder, a zip archive or a record")
    return ImportedRecords(new, known, tuple(problems))


def _copy_log(record: Path, target: Path, problems: list[str]) -> None:
    """So that a report can link to it. The path inside the record is another machine's."""
    log = log_beside(record)
    # zipfile's Path has no `is_symlink` before Python 3.13, and never follows a link.
    if not log.is_file() or (isinstance(log, Path) and log.is_symlink()):
        return
    try:
        with log.open("rb") as source, replacing(log_beside(target)) as partial, partial.open("wb") as copy:
            while (chunk := source.read(1 << 20)) and copy.tell() < _LARGEST_LOG:
                copy.write(chunk)
    except _ZIP_DAMAGE as error:
        problems.append(f"{log}: cannot copy the log: {error}")


def _rank(record: Record) -> tuple[bool, float]:
    return record.status != "running", job_of(record).at


def _rank_of_file(path: Path) -> tuple[bool, float]:
    try:
        return _rank(read_record(path))
    except InputError:
        return False, -1.0


def _hashed(text: str) -> str:
    """Another machine's ids are not trusted to be file names."""
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _records_in(place: Path, problems: list[str]) -> Iterator[tuple[Record, Path]]:
    for file in _files_in(place, problems) if place.is_dir() else [place]:
        try:
            if file.suffix == ".zip" or (file == place and zipfile.is_zipfile(file)):
                yield from _zipped(file, problems)
            else:
                yield _read(file, file.stat().st_size), file
        except InputError as error:
            problems.append(error.message)


def _files_in(folder: Path, problems: list[str]) -> Iterator[Path]:
    def complain(error: OSError) -> None:
        problems.append(f"{error.filename}: cannot list it: {error.strerror}")

    for parent, _folders, names in os.walk(folder, onerror=complain):
        files = (Path(parent, name) for name in sorted(names) if name.endswith((RECORD_SUFFIX, ".zip")))
        yield from filter(Path.is_file, files)


def _zipped(file: Path, problems: list[str]) -> Iterator[tuple[Record, Path]]:
    try:
        archive = zipfile.ZipFile(file)
    except _ZIP_DAMAGE as error:
        raise InputError(f"{file}: cannot read the archive: {error}") from error
    with archive:
        for entry in archive.infolist():
            if entry.filename.endswith(RECORD_SUFFIX):
                try:
                    # zipfile's Path has all that read_record uses, and names the archive in messages.
                    member = cast(Path, zipfile.Path(archive, entry.filename))
                    yield _read(member, entry.file_size), member
                except InputError as error:
                    problems.append(error.message)
                except _ZIP_DAMAGE as error:
                    problems.append(f"{file}: cannot read {entry.filename}: {error}")


def _read(file: Path, size: int) -> Record:
    if size > _LARGEST_RECORD:
        raise InputError(f"{file}: not a record: larger than {_LARGEST_RECORD >> 20} MiB")
    record = read_record(file)
    try:
        record.model_dump_json()
    except ValueError as error:
        raise InputError(f"{file}: not a record: {error}") from error
    return record
