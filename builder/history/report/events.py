"""The few jobs that a report shows in full, from the index and from what is left of their files."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from builder.errors import InputError
from builder.history.indexing import History
from builder.history.jobs import log_beside, one_line
from builder.record import read_record

_COMMAND_STEPS = ("before-all", "build", "test")
_COMMAND_FAILED = re.compile(r"exited with code \d+")
_SOUNDS_WRONG = re.compile(
    r"(?i)error|exception|fail|fatal|crash|assert|cannot|could not|not found|no such|^E "
)


@dataclass(frozen=True)
class JobEvent:
    time: str
    run: str
    step: str | None
    cause: str | None
    message: str | None
    branch: str | None
    commit: str | None
    author: str | None
    pull_request: int | None
    url: str | None
    log: str | None
    """Where it is now. If it is not here, where it was written."""
    has_log: bool
    error: str | None
    """The log's first real error, or else the message."""


def time_text(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def job_event(history: History, number: int) -> JobEvent:
    query = """
        SELECT at, run, step, cause, message, branch, revision, author, pull_request, url, log, file
        FROM jobs WHERE rowid = ?
    """
    at, *facts, pull, url, written, file = history.database.execute(query, (number,)).fetchone()
    run, step, cause, message, branch, commit, author = facts
    record = history.root / os.fsdecode(file) if file else None
    log = _find_log(history, record, written)
    return JobEvent(
        time_text(at),
        run,
        step,
        cause,
        message,
        branch,
        commit,
        author,
        pull_request=int(pull) if pull else None,
        url=url,
        log=str(log) if log else written,
        has_log=log is not None,
        error=(step and record and _error_line(record, log)) or message,
    )


def _find_log(history: History, record: Path | None, written: str | None) -> Path | None:
    """The workspace may have moved. And a record from elsewhere must not point a report at any file here."""
    places = [log_beside(record)] if record else []
    if written and Path(os.path.realpath(written)).is_relative_to(history.root / ".rvwheels"):
        places.append(Path(written))
    return next(filter(os.path.isfile, places), None)


def _error_line(record: Path, log: Path | None) -> str | None:
    """None where the record's message says it all, as it does unless a command has failed."""
    with suppress(InputError):
        failure = read_record(record).failure
        if not failure:
            return None
        line = failure.line
        if not line and log and failure.step in _COMMAND_STEPS and _COMMAND_FAILED.search(failure.message):
            from builder.diagnosis.explain import explain_log

            line = explain_log(log).line  # older records lack it
        if line and not _SOUNDS_WRONG.search(line):
            line = f"{failure.message}; it last said: {line}"
        return one_line(line) if line else None
    return None
