"""What keeps failing, what is flaky and what became slower, among the jobs that a selection picks."""

import itertools
import json
import sqlite3
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

from builder.history.jobs import RECORDS, Selection

LATEST_FAILURES = 3
SLOWER_BY_FACTOR = 1.5
SLOWER_BY_SECONDS = 30
FEWEST_EARLIER_BUILDS = 3
MOST_EARLIER_BUILDS = 20

PASSED = ("built", "cached")


class Row(NamedTuple):
    """What is read of every job. The rest is read only for the few that are shown."""

    number: int
    run: str
    label: str
    package: str
    python: str
    status: str
    at: float
    seconds: float | None
    inputs: str | None
    series: str
    step: str
    cause: str
    infrastructure: bool


@dataclass(frozen=True)
class Totals:
    runs: int
    passed: int
    cached: int
    """Those of the passed jobs that were answered from the cache."""
    failed: int
    infrastructure: int
    """Those of the failed jobs where the machine or a service was at fault."""
    cancelled: int
    skipped: int
    unfinished: int
    success_rate: float | None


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


@dataclass(frozen=True)
class FailingJob:
    job: str
    failed: int
    passed: int
    last_success: JobEvent | None
    """Also from before the selected span."""
    latest_failures: tuple[JobEvent, ...]


@dataclass(frozen=True)
class FlakyJob:
    job: str
    passed: int
    failed: int
    latest_failure: JobEvent


@dataclass(frozen=True)
class SlowerJob:
    job: str
    seconds: float
    usual_seconds: float
    latest: JobEvent


@dataclass(frozen=True)
class Report:
    selection: str
    complete: bool
    """False when runs or jobs could not be fetched, so that the counts may be too low."""
    problems: tuple[str, ...]
    totals: Totals
    failures_by_step: dict[str, int]
    failures_by_cause: dict[str, int]
    failures_by_package: dict[str, int]
    failing: tuple[FailingJob, ...]
    flaky: tuple[FlakyJob, ...]
    slower: tuple[SlowerJob, ...]
    omitted: dict[str, int]
    """How many more jobs each of the three lists would hold without its limit."""


@dataclass(frozen=True)
class ReportScope:
    """Whose jobs to look at, and what is known to be missing from them."""

    source: str = RECORDS
    runs: Sequence[str] | None = None
    """Set where the source itself has picked the runs."""
    problems: tuple[str, ...] = ()
    complete: bool = True


def select_rows(database: sqlite3.Connection, selection: Selection, scope: ReportScope) -> list[Row]:
    """Oldest first."""
    condition, values = selection.condition(scope.source)
    if scope.runs is not None:
        condition += " AND run IN (SELECT value FROM json_each(:runs))"
    else:
        condition += " AND at >= :since"
        if selection.runs:
            latest = f"SELECT run FROM jobs WHERE {condition} GROUP BY run ORDER BY max(at) DESC LIMIT :count"
            condition += f" AND run IN ({latest})"
    span = {"runs": json.dumps(scope.runs), "since": selection.since, "count": selection.runs}
    query = f"SELECT rowid, {', '.join(Row._fields[1:])} FROM jobs WHERE {condition} ORDER BY at, rowid"
    return list(map(Row._make, database.execute(query, values | span)))


def make_report(
    database: sqlite3.Connection, rows: Sequence[Row], selection: Selection, scope: ReportScope, top: int
) -> Report:
    failures = [row for row in rows if row.status == "failed"]
    passes = Counter(row.label for row in rows if row.status in PASSED)
    failing = _most_first(_by_label(failures))
    flaky, slower = _flaky(rows, failures), _slower(database, rows, scope)
    return Report(
        selection=selection.describe(),
        complete=scope.complete,
        problems=scope.problems,
        totals=_totals(rows, failures),
        failures_by_step=_counted(row.step for row in failures),
        failures_by_cause=_counted(row.cause for row in failures),
        failures_by_package=_counted(row.package for row in failures),
        failing=tuple(
            FailingJob(
                job=label,
                failed=len(failed),
                passed=passes[label],
                last_success=_last_success(database, label, selection, scope),
                latest_failures=tuple(_event(database, row.number) for row in failed[::-1][:LATEST_FAILURES]),
            )
            for label, failed in failing[:top]
        ),
        flaky=tuple(
            FlakyJob(label, passed, len(failed), _event(database, failed[-1].number))
            for label, passed, failed in flaky[:top]
        ),
        slower=tuple(
            SlowerJob(row.label, seconds, usual, _event(database, row.number))
            for row, seconds, usual in slower[:top]
        ),
        omitted={
            name: max(found - top, 0)
            for name, found in (("failing", len(failing)), ("flaky", len(flaky)), ("slower", len(slower)))
        },
    )


def time_text(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _totals(rows: Sequence[Row], failures: Sequence[Row]) -> Totals:
    statuses = Counter(row.status for row in rows)
    passed = sum(statuses[status] for status in PASSED)
    return Totals(
        runs=len({row.run for row in rows}),
        passed=passed,
        cached=statuses["cached"],
        failed=len(failures),
        infrastructure=sum(row.infrastructure for row in failures),
        cancelled=statuses["cancelled"],
        skipped=statuses["skipped"],
        unfinished=statuses["running"],
        success_rate=passed / (passed + len(failures)) if passed or failures else None,
    )


def _counted(names: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(names).items(), key=lambda pair: (-pair[1], pair[0])))


def _by_label(rows: Iterable[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row.label].append(row)
    return groups


def _most_first(groups: dict[str, list[Row]]) -> list[tuple[str, list[Row]]]:
    return sorted(groups.items(), key=lambda pair: (-len(pair[1]), -pair[1][-1].at, pair[0]))


def _flaky(rows: Sequence[Row], failures: Sequence[Row]) -> list[tuple[str, int, list[Row]]]:
    """Only jobs that really ran count, and only failures that were their own."""
    own = [row for row in failures if row.inputs and not row.infrastructure]
    failed_on = {(row.label, row.inputs) for row in own}
    passed = [row for row in rows if row.status == "built" and (row.label, row.inputs) in failed_on]
    passed_on = {(row.label, row.inputs) for row in passed}
    passes = Counter(row.label for row in passed)
    groups = _by_label(row for row in own if (row.label, row.inputs) in passed_on)
    return [(label, passes[label], failed) for label, failed in _most_first(groups)]


def _slower(
    database: sqlite3.Connection, rows: Sequence[Row], scope: ReportScope
) -> list[tuple[Row, float, float]]:
    """Each job's latest build against the median of those before it, on any branch and at any time."""
    query = """
        SELECT seconds FROM jobs INDEXED BY builds_by_series
        WHERE status = 'built' AND series = ? AND source = ? AND at < ? AND seconds IS NOT NULL
        ORDER BY at DESC LIMIT ?
    """
    latest = {(row.package, row.python): row for row in rows if row.status == "built"}
    found = []
    for row in latest.values():
        if row.seconds is None or row.seconds < SLOWER_BY_SECONDS:
            continue
        earlier = database.execute(query, (row.series, scope.source, row.at, MOST_EARLIER_BUILDS)).fetchall()
        if len(earlier) >= FEWEST_EARLIER_BUILDS:
            usual = statistics.median(itertools.chain.from_iterable(earlier))
            if row.seconds >= max(usual * SLOWER_BY_FACTOR, usual + SLOWER_BY_SECONDS):
                found.append((row, row.seconds, usual))
    return sorted(found, key=lambda entry: entry[2] - entry[1])


def _last_success(
    database: sqlite3.Connection, label: str, selection: Selection, scope: ReportScope
) -> JobEvent | None:
    condition, values = selection.condition(scope.source)
    query = f"""
        SELECT rowid FROM jobs WHERE label = :label AND status IN {PASSED} AND {condition}
        ORDER BY at DESC LIMIT 1
    """
    found = database.execute(query, values | {"label": label}).fetchone()
    return _event(database, found[0]) if found else None


def _event(database: sqlite3.Connection, number: int) -> JobEvent:
    query = """
        SELECT at, run, step, cause, message, branch, revision, author, pull_request, url, log
        FROM jobs WHERE rowid = ?
    """
    at, run, step, cause, message, branch, commit, author, pull, url, log = database.execute(
        query, (number,)
    ).fetchone()
    pull_request = int(pull) if pull else None
    return JobEvent(time_text(at), run, step, cause, message, branch, commit, author, pull_request, url, log)
