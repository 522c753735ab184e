"""A report as sentences and tables, which the terminal, Markdown and the HTML page all show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from builder.history.report.analysis import FailingJob, Report
from builder.history.report.events import JobEvent

_EVENT_HEADINGS = ("when (UTC)", "commit", "author", "PR")
_LINK_HEADINGS = ("run", "log")


class Link(NamedTuple):
    url: str


Cell = str | Link | Path
"""A path is that of a log on this machine."""


@dataclass(frozen=True)
class Table:
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[Cell, ...]]
    is_urgent: bool = False


def headline(report: Report) -> str:
    totals = report.totals
    if not totals.runs:
        return f"No jobs {'' if report.complete else 'could be fetched '}in {report.selection}."
    rate = "none" if totals.success_rate is None else percent(totals.success_rate)
    cached = f" ({totals.cached} from the cache)" if totals.cached else ""
    infrastructure = f" ({totals.infrastructure} for infrastructure)" if totals.infrastructure else ""
    unfinished = f", {totals.unfinished} unfinished" if totals.unfinished else ""
    return (
        f"{'' if report.complete else 'INCOMPLETE. '}In {report.selection} "
        f"({totals.runs} run{'s' * (totals.runs != 1)} found): "
        f"{totals.passed} passed{cached}, {totals.failed} failed{infrastructure}, "
        f"{totals.cancelled} cancelled, {totals.skipped} skipped{unfinished}. Success rate: {rate}."
    )


def tables(report: Report, top: int) -> list[Table]:
    """Those that have rows."""
    counts = {
        "step": report.failures_by_step,
        "cause": report.failures_by_cause,
        "package": report.failures_by_package,
    }
    counted = [
        Table(
            _titled(f"Failures by {kind}", len(numbers) - top),
            (kind, "failures"),
            [(name, str(number)) for name, number in list(numbers.items())[:top]],
        )
        for kind, numbers in counts.items()
    ]
    now = [job for job in report.failing if job.fails_now]
    earlier = [job for job in report.failing if not job.fails_now]
    omitted = report.omitted
    failing = ("job", "failed", *_EVENT_HEADINGS, "outcome", *_LINK_HEADINGS)
    found = [
        Table(
            _titled("Failing now", omitted["failing_now"]), failing, list(_failing_rows(now)), is_urgent=True
        ),
        Table(
            _titled("Unfinished: still running, or killed", omitted["unfinished"]),
            ("job", *_EVENT_HEADINGS, *_LINK_HEADINGS),
            [(job.job, *_cells(job.latest)) for job in report.unfinished],
            is_urgent=True,
        ),
        Table(
            _titled("Failed earlier", omitted["failing"] - omitted["failing_now"]),
            failing,
            list(_failing_rows(earlier)),
        ),
        *counted,
        Table(
            _titled("Flaky jobs: passed and failed on the same inputs", omitted["flaky"]),
            ("job", "passed", "failed", *_EVENT_HEADINGS, "latest failure", *_LINK_HEADINGS),
            [
                (
                    job.job,
                    str(job.passed),
                    str(job.failed),
                    *_cells(job.latest_failure, _why(job.latest_failure)),
                )
                for job in report.flaky
            ],
        ),
        Table(
            _titled("Much slower than their own history", omitted["slower"]),
            ("job", "took", "usually", *_EVENT_HEADINGS, *_LINK_HEADINGS),
            [
                (job.job, duration(job.seconds), duration(job.usual_seconds), *_cells(job.latest))
                for job in report.slower
            ],
        ),
        Table(
            _titled("Slowest builds", omitted["slowest"]),
            ("job", "took", *_EVENT_HEADINGS, *_LINK_HEADINGS),
            [(job.job, duration(job.seconds), *_cells(job.longest)) for job in report.slowest],
        ),
    ]
    return [_without_empty_columns(table) for table in found if table.rows]


def percent(share: float) -> str:
    """Rounded down, so that one failure among thousands does not read as 100%."""
    return f"{int(share * 1000 + 1e-9) / 10:g}%"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


def _titled(title: str, omitted: int) -> str:
    return f"{title} ({omitted} more not shown)" if omitted > 0 else title


def _without_empty_columns(table: Table) -> Table:
    headings, *rows = zip(
        *(column for column in zip(table.headings, *table.rows, strict=True) if any(column[1:])), strict=True
    )
    return replace(table, headings=headings, rows=rows)


def _failing_rows(jobs: Iterable[FailingJob]) -> Iterator[tuple[Cell, ...]]:
    for job in jobs:
        first = (job.job, f"{job.failed} of {job.failed + job.passed}")
        for position, failure in enumerate(job.latest_failures):
            yield (*(("", "") if position else first), *_cells(failure, _why(failure)))
        if job.last_success:
            yield ("", "", *_cells(job.last_success, "last success"))
        else:
            yield ("", "", *[""] * len(_EVENT_HEADINGS), "no success known", *[""] * len(_LINK_HEADINGS))


def _why(failure: JobEvent) -> str:
    if not failure.error:
        return f"{failure.step}: {failure.cause}"
    return f"{failure.step}: {failure.error}" + f" [{failure.cause}]" * (failure.cause != "unknown")


def _cells(event: JobEvent, *outcome: str) -> tuple[Cell, ...]:
    is_web = event.url and re.match(r"(?i)https?://", event.url)
    # The path of a log on a CI runner leads nowhere, and the run's page has that log.
    elsewhere = "" if is_web else event.log or ""
    return (
        event.time[:16].replace("T", " "),
        (event.commit or "")[:9],
        event.author or "",
        f"#{event.pull_request}" if event.pull_request else "",
        *outcome,
        Link(quote(event.url, safe="%/:?=&#+@,;~")) if event.url and is_web else "",
        Path(event.log) if event.log and event.has_log else elsewhere,
    )
