"""A report as one HTML page that needs no script and no other file."""

import math
import os
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from builder.history.report.analysis import PASSED, Report, Row, last_verdict, version_order
from builder.history.report.events import time_text
from builder.history.report.tables import duration, headline, percent, tables
from builder.record import EXPLANATION_SUFFIX

_MOST_POINTS = 60
_BUCKET_SECONDS = (60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400)
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_STATES = {"built": "passed", "cached": "passed", "running": "unfinished"}


@dataclass(frozen=True)
class ChartPoint:
    x: float
    y: float
    """Both from 0 to 1."""
    label: str


@dataclass(frozen=True)
class Chart:
    title: str
    points: list[ChartPoint]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class GridCell:
    state: str
    """The last verdict on the newest version that has one; without any, how the job last ended."""
    version: str | None
    older_failing: list[str | None]
    passed: int
    failed: int
    latest: str


def html_page(report: Report, rows: Sequence[Row], top: int, now: float, folder: Path) -> str:
    """`folder` is where the page will lie, for its links to logs."""
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        report=report,
        address_of=lambda log: quote(os.fsencode(os.path.relpath(log, folder))),
        explanation_of=_explanation_of,
        headline=headline(report),
        made=_minute(now),
        tables=tables(report, top),
        pythons=sorted({row.python for row in rows}, key=_in_version_order),
        grid=_grid(rows),
        charts=_charts(rows) if rows else [],
    )


def _explanation_of(log: Path) -> Path | None:
    explanation = log.with_name(log.stem + EXPLANATION_SUFFIX)
    return explanation if explanation.is_file() else None


def _grid(rows: Sequence[Row]) -> dict[str, dict[str, GridCell]]:
    """Packages that fail now come first."""
    groups = defaultdict(list)
    for row in rows:
        groups[row.package, row.python].append(row)
    grid: dict[str, dict[str, GridCell]] = defaultdict(dict)
    for (package, python), jobs in groups.items():
        grid[package][python] = _cell(jobs)
    order = sorted(grid, key=lambda name: (all(cell.state != "failed" for cell in grid[name].values()), name))
    return {package: grid[package] for package in order}


def _cell(jobs: Sequence[Row]) -> GridCell:
    by_version = defaultdict(list)
    for row in jobs:
        by_version[row.version].append(row)
    verdicts = sorted(
        filter(None, map(last_verdict, by_version.values())),
        key=lambda row: (not row.trial, version_order(row.version), row.at),
    )
    *older, newest = verdicts or jobs[-1:]
    statuses = Counter(row.status for row in jobs)
    return GridCell(
        state=_STATES.get(newest.status, newest.status),
        version=newest.version,
        older_failing=[row.version for row in older if row.status == "failed" and not row.trial],
        passed=sum(statuses[status] for status in PASSED),
        failed=statuses["failed"],
        latest=f"{newest.label}, {_minute(newest.at)}",
    )


def _charts(rows: Sequence[Row]) -> list[Chart]:
    span = rows[-1].at - rows[0].at
    width = next((size for size in _BUCKET_SECONDS if span / size < _MOST_POINTS), _BUCKET_SECONDS[-1])
    verdicts, times = defaultdict(list), defaultdict(list)
    for row in rows:
        if row.status in PASSED or row.status == "failed":
            verdicts[row.at // width].append(row.status != "failed")
        if row.status == "built" and row.seconds is not None:
            times[row.at // width].append(row.seconds)
    first, last = rows[0].at // width, rows[-1].at // width

    def place(bucket: float) -> float:
        return (bucket - first) / (last - first) if last > first else 0.5

    def when(bucket: float) -> str:
        return _minute(bucket * width)[: 10 if width >= 86400 else None]

    def chart(title: str, values: dict[float, float], step: float, show: Callable[[float], str]) -> Chart:
        points = [ChartPoint(place(at), y / (4 * step), f"{when(at)}: {show(y)}") for at, y in values.items()]
        x_ticks = [(place(at), when(at)) for at in sorted({first, (first + last) // 2, last})]
        return Chart(title, points, x_ticks, [(i / 4, show(i * step)) for i in range(5)])

    medians = {bucket: statistics.median(seconds) for bucket, seconds in times.items()}
    quarter = max(medians.values(), default=0) / 4
    step = next((size for size in _TICK_SECONDS if size >= quarter), math.ceil(quarter / 3600) * 3600)
    rates = {bucket: sum(passed) / len(passed) for bucket, passed in verdicts.items()}
    return [
        chart("Success rate", rates, 0.25, percent),
        chart("Median duration of jobs that ran and passed", medians, step, duration),
    ]


def _minute(at: float) -> str:
    return time_text(at)[:16].replace("T", " ")


def _in_version_order(python: str) -> tuple[int, str]:
    return len(re.sub(r"\D", "", python)), python
