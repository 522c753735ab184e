"""A job as the index keeps it, from a record or from GitHub Actions, and which jobs a report is about."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from builder.record import RECORD_SUFFIX, Record

RECORDS = ""
"""The source of every job that has a record."""

_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
_LONGEST_TEXT = 500
DAY = 86400


class IndexedJob(NamedTuple):
    """schema.sql describes the fields."""

    source: str
    id: str
    run: str
    label: str
    package: str
    python: str
    status: str
    at: float
    seconds: float | None
    queued_seconds: float | None
    inputs: str | None
    series: str
    step: str | None = None
    cause: str | None = None
    infrastructure: bool = False
    branch: str | None = None
    trial: bool = False
    version: str | None = None
    image: str = ""
    host_architecture: str = ""
    host_model: str = ""
    acceleration: str = ""
    executor: str = ""
    setup_seconds: float = 0
    download_seconds: float = 0
    upload_seconds: float = 0
    missed_bytes: float = 0
    compiler_hits: float = 0
    compiler_misses: float = 0
    message: str | None = None
    revision: str | None = None
    author: str | None = None
    pull_request: str | None = None
    url: str | None = None
    log: str | None = None
    file: bytes | None = None
    is_copy: bool = False
    """Read from the wheelhouse, where the next build of the wheel overwrites it."""

    def printable(self) -> "IndexedJob":
        return IndexedJob._make(one_line(value) if isinstance(value, str) else value for value in self)


def one_line(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(text.split()))


def log_beside(record: Path) -> Path:
    return record.parent / f"{record.name.removesuffix(RECORD_SUFFIX)}.log"


def epoch_of(moment: datetime) -> float:
    """A time without a zone is taken as UTC."""
    return min(max((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), 0), _LAST_TIME)


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    """Never negative: the two times may come from two machines' clocks."""
    return max(epoch_of(end) - epoch_of(start), 0) if start and end else None


def job_of(record: Record, file: bytes | None = None, is_copy: bool = False) -> IndexedJob:
    def spent(*steps: str) -> float:
        return sum(_amount(step.seconds) for step in record.steps if step.name in steps)

    package, failure, context, cache = (
        canonicalize_name(record.name),
        record.failure,
        record.context,
        record.cache,
    )
    failed = record.status == "failed"
    image = record.image.name if record.image else ""
    architecture, model = (record.host.architecture, record.host.model) if record.host else ("", "")
    acceleration = record.acceleration.used if record.acceleration else ""
    # It only tested a wheel that an earlier run compiled, so its time is not that of a build.
    is_retest = record.status == "built" and record.compiled_in is not None
    warmth = "warm" if cache.compiler_hits > cache.compiler_misses else "cold"
    return IndexedJob(
        source=RECORDS,
        id=record.id,
        run=record.run,
        label=f"{package}=={record.version} {record.python}",
        package=package,
        python=record.python,
        status=record.status,
        at=epoch_of(record.finished_at or record.started_at or record.queued_at),
        seconds=None if is_retest else seconds_between(record.started_at, record.finished_at),
        queued_seconds=seconds_between(record.queued_at, record.started_at),
        inputs=record.inputs.key or None,
        series=" ".join((package, record.python, image, architecture, model, acceleration, warmth)),
        step=(failure.step if failure else "unknown") if failed else None,
        cause=(failure.cause if failure else "unknown") if failed else None,
        infrastructure=bool(failed and failure and failure.infrastructure),
        branch=context.branch,
        trial=record.trial is not None,
        version=record.version,
        image=image,
        host_architecture=architecture,
        host_model=model,
        acceleration=acceleration,
        executor=record.executor,
        setup_seconds=spent("patch", "image", "requirements"),
        download_seconds=spent("fetch"),
        upload_seconds=spent("deliver"),
        missed_bytes=_amount(cache.downloaded_bytes),
        compiler_hits=_amount(cache.compiler_hits),
        compiler_misses=_amount(cache.compiler_misses),
        message=failure.message[:_LONGEST_TEXT] if failure else None,
        revision=context.commit,
        author=context.author,
        pull_request=str(context.pull_request) if context.pull_request else None,
        url=context.url,
        log=record.log,
        file=file,
        is_copy=is_copy,
    ).printable()


def _amount(value: float) -> float:
    """One record with a nonsensical figure must not turn a sum into NaN."""
    return float(value) if 0 < value < 2**53 else 0.0


@dataclass(frozen=True)
class Selection:
    now: float
    runs: int | None = None
    days: float | None = None
    branch: str | None = None
    job: str | None = None
    """A glob for a job's name, its package or its Python."""

    @property
    def since(self) -> float:
        return max(self.now - self.days * DAY, 0) if self.days else 0

    def describe(self) -> str:
        limits = [f"{number:g} {unit}{'s' * (number != 1)}" for number, unit in self._limits() if number]
        parts = [f"the last {' within '.join(limits)}" if limits else "all runs"]
        parts += [f"on {self.branch}"] if self.branch else []
        parts += [f"for {self.job}"] if self.job else []
        return " ".join(parts)

    def condition(self, source: str) -> tuple[str, dict[str, str]]:
        """SQL for all but the span of time, and its values."""
        clauses, values = ["source = :source"], {"source": source}
        if self.branch:
            clauses.append("branch = :branch")
            values["branch"] = self.branch
        if self.job:
            clauses.append(
                "(package GLOB :package OR python GLOB :job OR lower(label) = :job"
                " OR lower(label) GLOB :job OR lower(label) GLOB '* / ' || :job OR label GLOB :spec || ' *')"
            )
            name, equals, rest = self.job.lower().partition("==")
            package = re.sub(r"[-_.]+", "-", name)
            values |= {"job": self.job.lower(), "package": package + equals + rest}
            values["spec"] = values["package"] if equals else ""
        return " AND ".join(clauses), values

    def _limits(self) -> list[tuple[float | None, str]]:
        return [(self.runs, "run"), (self.days, "day")]
