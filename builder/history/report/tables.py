"""A report as sentences and tables, which the terminal, Markdown and the HTML page all show."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import quote

from builder.history.report.analysis import JobEvent, Report

_EVENT_HEADINGS = ("when (UTC)", "commit", "author", "PR", "link")


class Link(NamedTuple):
    url: str


Cell = str | Link


@dataclass(frozen=True)
class Table:
    title: str
    headings: tuple[str, ...]
    rows: list[tuple[Cell, ...]]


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
    found = [
        Table(
            _titled(f"Failures by {kind}", len(counted) - top),
            (kind, "failures"),
            [(name, str(number)) for name, number in list(counted.items())[:top]],
        )
        for kind, counted in counts.items()
    ]
    found += [
        Table(
            _titled("Jobs that fail most", report.omitted["failing"]),
            ("job", "failed", "outcome", *_EVENT_HEADINGS),
            list(_failing_rows(report)),
        ),
        Table(
            _titled("Flaky jobs: passed and failed on the same inputs", report.omitted["flaky"]),
            ("job", "passed", "failed", "latest failure", *_EVENT_HEADINGS),
            [
                (
                    job.job,
                    str(job.passed),
                    str(job.failed),
                    _why(job.latest_failure),
                    *_cells(job.latest_failure),
                )
                for job in report.flaky
            ],
        ),
        Table(
            _titled("Much slower than their own history", report.omitted["slower"]),
            ("job", "took", "usually", *_EVENT_HEADINGS),
            [
                (job.job, duration(job.seconds), duration(job.usual_seconds), *_cells(job.latest))
                for job in report.slower
            ],
        ),
    ]
    return [table for table in found if table.rows]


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


def _failing_rows(report: Report) -> Iterator[tuple[Cell, ...]]:
    for job in report.failing:
        first = (job.job, f"{job.failed} of {job.failed + job.passed}")
        for position, failure in enumerate(job.latest_failures):
            yield (*(("", "") if position else first), _why(failure), *_cells(failure))
        if job.last_success:
            yield ("", "", "last success", *_cells(job.last_success))
        else:
            yield ("", "", "no success known", *[""] * len(_EVENT_HEADINGS))


def _why(failure: JobEvent) -> str:
    return f"{failure.step}: {failure.cause}"


def _cells(event: JobEvent) -> tuple[Cell, ...]:
    is_web = event.url and re.match(r"(?i)https?://", event.url)
    return (
        event.time[:16].replace("T", " "),
        (event.commit or "")[:9],
        event.author or "",
        f"#{event.pull_request}" if event.pull_request else "",
        Link(quote(event.url, safe="%/:?=&#+@,;~")) if event.url and is_web else event.log or "",
    )
