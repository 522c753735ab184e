"""Bringing a repository's GitHub Actions jobs into the index. What is already there is not fetched again."""

import itertools
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from builder.diagnosis.explain import UNKNOWN, explain_log
from builder.errors import InputError
from builder.history.jobs import IndexedJob, Selection, epoch_of, seconds_between
from builder.history.report.analysis import ReportScope
from builder.history.report.events import time_text
from builder.history.store import put_jobs, writing
from builder.sources.github import GitHub, GitHubError, check_repository

LISTING_LIMIT = 1000
"""GitHub ends a filtered listing of runs here."""
MOST_FAILURES_IN_A_ROW = 3

LOG_EXPIRED = "log-expired"
LOG_UNAVAILABLE = "log-unavailable"

_STATUSES = {"success": "built", "cancelled": "cancelled", "stale": "cancelled"}
_STATUSES |= dict.fromkeys(("skipped", "neutral", "action_required"), "skipped")
_PYTHON = re.compile(r"(?i)(?:cp|py)3(\d\d?t?)\b|(?<![\d.])3\.((?:[89]|[12]\d)t?)(?![\w.])")


class _Person(BaseModel):
    name: str | None = None
    login: str | None = None


class _Commit(BaseModel):
    author: _Person | None = None


class _PullRequest(BaseModel):
    number: int


class _WorkflowRun(BaseModel):
    id: int
    name: str | None = None
    event: str = ""
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int = 1
    created_at: datetime
    updated_at: datetime
    html_url: str | None = None
    head_branch: str | None = None
    head_sha: str
    head_commit: _Commit | None = None
    actor: _Person | None = None
    pull_requests: list[_PullRequest] | None = None

    @property
    def stamp(self) -> str:
        return f"{self.run_attempt} {self.updated_at}"


class _WorkflowStep(BaseModel):
    name: str
    conclusion: str | None = None


class _WorkflowJob(BaseModel):
    id: int
    name: str
    status: str | None = None
    conclusion: str | None = None
    run_attempt: int = 1
    created_at: datetime | None = None
    started_at: datetime | None = None
    completed_at: datetime | None = None
    html_url: str | None = None
    labels: list[str] = []
    steps: list[_WorkflowStep] | None = None


_Answer = TypeVar("_Answer", _WorkflowRun, _WorkflowJob)


def fetch_runs(
    database: sqlite3.Connection, github: GitHub, repository: str, selection: Selection
) -> ReportScope:
    """Raises when no run can be listed. Any later failure is among the scope's problems."""
    return _Fetch(database, github, check_repository(repository), selection).run()


class _Fetch:
    def __init__(self, database: sqlite3.Connection, github: GitHub, repository: str, selection: Selection):
        self._database, self._github, self._selection = database, github, selection
        self._actions = f"/repos/{repository}/actions"
        self._source = f"{github.api_url}/repos/{repository}".lower()
        self._problems: list[str] = []
        self._complete = True
        self._log_failures_in_a_row = self._logs_missed = 0

    def run(self) -> ReportScope:
        runs: list[_WorkflowRun] = []
        try:
            for run in itertools.islice(self._runs(), self._selection.runs):
                runs.append(run)
        except GitHubError as error:
            if not runs:
                raise
            self._missing(f"only the newest {len(runs)} runs could be listed: {error.message}")
        query = "SELECT id, stamp FROM github_runs WHERE source = ?"
        known = dict(self._database.execute(query, (self._source,)))
        self._fetch_all([run for run in runs if known.get(str(run.id)) != run.stamp])
        if self._logs_missed:
            self._problems.append(f"failed jobs whose log could not be read: {self._logs_missed}")
        return ReportScope(self._source, [str(run.id) for run in runs], tuple(self._problems), self._complete)

    def _runs(self) -> Iterator[_WorkflowRun]:
        """Newest first. Where GitHub ends the listing, another one goes on from its oldest run."""
        filters = {"branch": self._selection.branch} if self._selection.branch else {}
        since = time_text(self._selection.since)
        span = {"created": f">={since}"} if self._selection.days else {}
        seen: set[int] = set()
        while True:
            listed, seen_before = 0, len(seen)
            for run in self._listing(_WorkflowRun, f"{self._actions}/runs", filters | span, "workflow_runs"):
                listed += 1
                if run.id not in seen:  # new runs push old ones on to the next page
                    seen.add(run.id)
                    yield run
            if listed < LISTING_LIMIT or not filters | span:
                return
            if len(seen) == seen_before:
                raise GitHubError(f"GitHub lists at most {LISTING_LIMIT} runs that began in the same second")
            span = {"created": f"{since}..{time_text(epoch_of(run.created_at))}"}

    def _fetch_all(self, runs: list[_WorkflowRun]) -> None:
        failures = 0
        for position, run in enumerate(runs):
            if failures == MOST_FAILURES_IN_A_ROW:
                self._missing(f"runs not tried after {failures} failures in a row: {len(runs) - position}")
                return
            try:
                self._fetch(run)
                failures = 0
            except GitHubError as error:
                self._missing(f"the jobs of run {run.id} are missing: {error.message}")
                failures += 1

    def _fetch(self, run: _WorkflowRun) -> None:
        listed = list(
            self._listing(_WorkflowJob, f"{self._actions}/runs/{run.id}/jobs", {"filter": "all"}, "jobs")
        )
        jobs = [self._explained(_job_of(self._source, run, job), job) for job in _really_run(listed)]
        if not jobs and run.status == "completed":  # as when the workflow's file is not valid
            whole = _WorkflowJob(id=0, name="(no job began)", status=run.status, conclusion=run.conclusion)
            job = _job_of(self._source, run, whole)._replace(id=f"run {run.id}")
            jobs = [job._replace(step="start", cause=run.conclusion) if job.status == "failed" else job]
        with writing(self._database):
            self._database.execute(
                "DELETE FROM jobs WHERE id = ? AND source = ?", (f"run {run.id}", self._source)
            )
            put_jobs(self._database, (job.printable() for job in jobs))
            if run.status == "completed" and all(job.cause != LOG_UNAVAILABLE for job in jobs):
                self._database.execute(
                    "REPLACE INTO github_runs VALUES (?, ?, ?)", (self._source, str(run.id), run.stamp)
                )

    def _explained(self, job: IndexedJob, listed: _WorkflowJob) -> IndexedJob:
        if job.status != "failed":
            return job
        query = "SELECT cause, message, infrastructure FROM jobs WHERE id = ? AND source = ? AND cause != ?"
        known = self._database.execute(query, (job.id, job.source, LOG_UNAVAILABLE)).fetchone()
        cause, message, infrastructure = known or self._read_log(job.id)
        if listed.conclusion == "timed_out" and cause in (UNKNOWN, LOG_EXPIRED):
            cause = "timeout"
        return job._replace(cause=cause, message=message, infrastructure=infrastructure)

    def _read_log(self, job_id: str) -> tuple[str, str | None, bool]:
        if self._log_failures_in_a_row < MOST_FAILURES_IN_A_ROW:
            try:
                with TemporaryDirectory() as scratch:
                    log = Path(scratch, f"{job_id}.log")
                    with log.open("wb") as file:
                        file.writelines(self._github.chunks(f"{self._actions}/jobs/{job_id}/logs"))
                    found = explain_log(log)
                self._log_failures_in_a_row = 0
                said = found.line if found.cause == UNKNOWN else found.summary
                return found.cause, said or found.summary, found.infrastructure
            except (GitHubError, InputError) as error:
                status = getattr(error, "status", None)
                if status == 410:
                    return LOG_EXPIRED, None, False
                self._log_failures_in_a_row += status != 404  # a job whose runner was lost has no log
                advice = "" if self._github.has_token else "; logs need GITHUB_TOKEN"
                self._problems.append(f"the log of job {job_id} is missing: {error.message}{advice}")
        self._logs_missed += 1
        return LOG_UNAVAILABLE, None, False

    def _listing(
        self, model: type[_Answer], path: str, params: dict[str, Any], key: str
    ) -> Iterator[_Answer]:
        for item in self._github.pages(path, params, key):
            try:
                yield model.model_validate(item)
            except ValidationError as error:
                field = ".".join(map(str, error.errors()[0]["loc"]))
                raise GitHubError(f"GitHub: GET {path}: the answer has no valid {field or key}") from None

    def _missing(self, problem: str) -> None:
        self._problems.append(problem)
        self._complete = False


def _really_run(jobs: list[_WorkflowJob]) -> Iterator[_WorkflowJob]:
    """A re-run of some jobs lists the others again under new ids, with the times of their first attempt."""
    first_attempt: dict[object, int] = {}
    for job in sorted(jobs, key=lambda job: job.run_attempt):
        identity = (job.name, job.started_at, job.completed_at, job.conclusion)
        if first_attempt.setdefault(identity, job.run_attempt) == job.run_attempt:
            yield job


def _job_of(source: str, run: _WorkflowRun, job: _WorkflowJob) -> IndexedJob:
    ended = job.conclusion is not None or job.status == "completed"
    status = _STATUSES.get(job.conclusion or "cancelled", "failed") if ended else "running"
    label = f"{run.name or 'workflow'} / {job.name}"
    package, python = label, ""
    if matches := list(_PYTHON.finditer(label)):
        last = matches[-1]
        python = f"cp3{last[1] or last[2]}".lower()
        package = f"{label[: last.start()]}*{label[last.end() :]}"
    stopped = (step.name for step in job.steps or () if step.conclusion not in ("success", "skipped", None))
    author = run.head_commit and run.head_commit.author
    return IndexedJob(
        source=source,
        id=str(job.id),
        run=str(run.id),
        label=label,
        package=package,
        python=python,
        status=status,
        at=epoch_of(job.completed_at or job.started_at or job.created_at or run.created_at),
        seconds=seconds_between(job.started_at, job.completed_at),
        queued_seconds=seconds_between(job.created_at, job.started_at),
        # A pull request is tested merged with its base, so it is another input than a push of its commit.
        inputs=f"{run.head_sha} {run.event}",
        series=" ".join((label, *sorted(job.labels))),
        step=next(stopped, UNKNOWN) if status == "failed" else None,
        branch=run.head_branch,
        revision=run.head_sha,
        author=(author.name if author else None) or (run.actor.login if run.actor else None),
        pull_request=str(run.pull_requests[0].number) if run.pull_requests else None,
        url=job.html_url or run.html_url,
    )
