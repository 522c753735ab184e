"""What other commands ask of the history: how long a build takes, and when a package broke."""

import os
import statistics
from collections import defaultdict
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from builder.errors import InputError
from builder.history.indexing import History
from builder.history.jobs import RECORDS, one_line
from builder.record import Record, read_record

_RECENT_BUILDS = 5


@dataclass(frozen=True)
class Breakage:
    last_passing: Record
    first_failing: Record


def expected_seconds(history: History, name: str) -> float | None:
    """The median time of the package's last builds, each the sum of its jobs. None if it was never built."""
    query = """
        SELECT sum(seconds) FROM jobs
        WHERE package = ? AND source = ? AND status = 'built' AND seconds IS NOT NULL
        GROUP BY run, version ORDER BY max(at) DESC LIMIT ?
    """
    rows = history.database.execute(query, (canonicalize_name(name), RECORDS, _RECENT_BUILDS))
    builds: list[float] = [seconds for (seconds,) in rows]
    return statistics.median(builds) if builds else None


def usual_seconds(history: History) -> dict[tuple[str, str], float]:
    """By package and Python: the median time of its last jobs that were really built."""
    query = """
        SELECT package, python, seconds FROM (
            SELECT package, python, seconds,
                row_number() OVER (PARTITION BY package, python ORDER BY at DESC) AS age
            FROM jobs WHERE source = ? AND status = 'built' AND seconds IS NOT NULL
        ) WHERE age <= ?
    """
    times = defaultdict(list)
    for package, python, seconds in history.database.execute(query, (RECORDS, _RECENT_BUILDS)):
        times[package, python].append(seconds)
    return {job: statistics.median(seconds) for job, seconds in times.items()}


def find_breakage(
    history: History, name: str, version: str | None = None, python: str | None = None
) -> Breakage | None:
    """For a Python that passed once and fails now: its last passing record, and the first failing one after.

    Of several such Pythons, the one that failed most recently. Trials, infrastructure failures and records
    whose files are gone do not count. A cached job counts, since its inputs are those of a passing build.
    """
    query = """
        SELECT python, status, id, file FROM jobs
        WHERE package = :name AND source = :source AND NOT trial AND NOT infrastructure
            AND status IN ('built', 'cached', 'failed')
            AND version = coalesce(:version, version) AND python = coalesce(:python, python)
        ORDER BY at DESC
    """
    wanted = {"name": canonicalize_name(name), "source": RECORDS, "version": version, "python": python}
    by_python: dict[str, list[tuple[str, str, bytes]]] = {}
    for job_python, status, job_id, file in history.database.execute(query, wanted):
        by_python.setdefault(job_python, []).append((status, job_id, file))
    for newest_first in by_python.values():
        first_failing = None
        for status, job_id, file in newest_first:
            if status != "failed" and first_failing is None:
                break
            if (record := _record(history, job_id, file)) is None:
                continue
            if status == "failed":
                first_failing = record
            elif first_failing:
                return Breakage(record, first_failing)
    return None


def _record(history: History, job_id: str, file: bytes) -> Record | None:
    try:
        record = read_record(history.root / os.fsdecode(file))
    except InputError:
        return None
    return record if one_line(record.id) == job_id else None
