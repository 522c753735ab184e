"""What fails, what is flaky and what is slow, among the jobs that a selection picks."""

import functools
import itertools
import json
import sqlite3
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from builder.history.indexing import History
from builder.history.jobs import RECORDS, Selection
from builder.history.report.events import JobEvent, job_event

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
    version: str | None
    trial: bool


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
class FailingJob:
    job: str
    failed: int
    passed: int
    last_success: JobEvent | None
    """Also from before the selected span."""
    latest_failures: tuple[JobEvent, ...]
    fails_now: bool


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
class SlowJob:
    job: str
    seconds: float
    longest: JobEvent


@dataclass(frozen=True)
class UnfinishedJob:
    job: str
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
    """Those that fail now come first."""
    unfinished: tuple[UnfinishedJob, ...]
    """Still running, or killed before they could say how they ended. The latest comes first."""
    flaky: tuple[FlakyJob, ...]
    slower: tuple[SlowerJob, ...]
    slowest: tuple[SlowJob, ...]
    omitted: dict[str, int]
    """How many more jobs each list would hold without its limit. `failing_now` counts some of `failing`."""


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
    history: History, rows: Sequence[Row], selection: Selection, scope: ReportScope, top: int
) -> Report:
    failures = [row for row in rows if row.status == "failed"]
    passes = Counter(row.label for row in rows if row.status in PASSED)
    now = _failing_now(rows, failures)
    failing = sorted(_most_first(_by_label(failures)), key=lambda pair: pair[0] not in now)
    flaky, slower, slowest = _flaky(rows, failures), _slower(history.database, rows, scope), _slowest(rows)
    unfinished = [row for row in reversed(rows) if row.status == "running"]
    lists: dict[str, Sized] = {
        "unfinished": unfinished,
        "failing": failing,
        "failing_now": now,
        "flaky": flaky,
        "slower": slower,
        "slowest": slowest,
    }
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
                last_success=_last_success(history, label, selection, scope),
                latest_failures=tuple(
                    job_event(history, row.number) for row in failed[::-1][:LATEST_FAILURES]
                ),
                fails_now=label in now,
            )
            for label, failed in failing[:top]
        ),
        unfinished=tuple(
            UnfinishedJob(row.label, job_event(history, row.number)) for row in unfinished[:top]
        ),
        flaky=tuple(
            FlakyJob(label, passed, len(failed), job_event(history, failed[-1].number))
            for label, passed, failed in flaky[:top]
        ),
        slower=tuple(
            SlowerJob(row.label, seconds, usual, job_event(history, row.number))
            for row, seconds, usual in slower[:top]
        ),
        slowest=tuple(
            SlowJob(row.label, seconds, job_event(history, row.number)) for row, seconds in slowest[:top]
        ),
        omitted={name: max(len(found) - top, 0) for name, found in lists.items()},
    )


def last_verdict(rows: Iterable[Row]) -> Row | None:
    """The latest pass or failure. A trial says nothing of a release, so it counts only among trials."""
    verdicts = (row for row in rows if row.status in PASSED or row.status == "failed")
    return max(verdicts, key=lambda row: (not row.trial, row.at, row.number), default=None)


@functools.cache
def version_order(version: str | None) -> Version:
    """Jobs of GitHub Actions have no version."""
    try:
        return Version(version or "0")
    except InvalidVersion:
        return Version("0")


def _failing_now(rows: Sequence[Row], failures: Sequence[Row]) -> set[str]:
    """The jobs whose last verdict is a failure, but for those that a newer version has put right since."""
    failed = {row.package for row in failures}
    by_label = _by_label(row for row in rows if row.package in failed)
    verdicts = list(filter(None, map(last_verdict, by_label.values())))
    passes = defaultdict(list)
    for row in verdicts:
        if row.status in PASSED and not row.trial:
            passes[row.package, row.python].append(row)
    return {
        row.label
        for row in verdicts
        if row.status == "failed"
        if not any(
            later.at > row.at and version_order(later.version) > version_order(row.version)
            for later in passes[row.package, row.python]
        )
    }


def _slowest(rows: Sequence[Row]) -> list[tuple[Row, float]]:
    """The longest build of each package and Python."""
    longest: dict[tuple[str, str], tuple[Row, float]] = {}
    for row in rows:
        if row.status == "built" and row.seconds is not None:
            known = longest.get((row.package, row.python))
            if known is None or row.seconds >= known[1]:
                longest[row.package, row.python] = row, row.seconds
    return sorted(longest.values(), key=lambda pair: -pair[1])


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


def _last_success(history: History, label: str, selection: Selection, scope: ReportScope) -> JobEvent | None:
    condition, values = selection.condition(scope.source)
    query = f"""
        SELECT rowid FROM jobs WHERE label = :label AND status IN {PASSED} AND {condition}
        ORDER BY at DESC LIMIT 1
    """
    found = history.database.execute(query, values | {"label": label}).fetchone()
    return job_event(history, found[0]) if found else None
