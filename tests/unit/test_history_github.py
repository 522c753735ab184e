import time

import pytest

from builder.history import github_runs
from builder.history.indexing import History
from builder.history.jobs import Selection
from builder.history.report.analysis import make_report, select_rows
from builder.history.store import open_store
from builder.sources.github import GitHub, GitHubError
from tests.support.github import REPOSITORY, TOKEN, Reply, secondary_limit
from tests.support.history import ActionsStandIn

OUT_OF_MEMORY = "2026-01-01T00:00:00.0000000Z g++: fatal error: Killed signal terminated program cc1plus\n"


@pytest.fixture
def actions():
    with ActionsStandIn(page_limit=2, listing_limit=4) as stand_in:
        yield stand_in


@pytest.fixture
def report(actions, tmp_path):
    def run(token=TOKEN, **choice):
        selection = Selection(time.time(), **choice)
        with GitHub(actions.url, token, sleep=lambda _seconds: None) as github:
            scope = github_runs.fetch_runs(database, github, REPOSITORY, selection)
        history = History(database, tmp_path, ())
        return make_report(history, select_rows(database, selection, scope), selection, scope, 10)

    with open_store(None) as database:
        yield run


def test_jobs_are_paged_counted_and_explained_from_their_logs(actions, report):
    run = actions.add_run(pull_requests=[{"number": 12}])
    for conclusion in ("success", "cancelled", "skipped", None, "timed_out"):
        actions.add_job(run, conclusion, name=str(conclusion))
    failed = actions.add_job(run, "failure", OUT_OF_MEMORY)
    actions.add_run(2, conclusion="startup_failure")
    actions.inject("GET", "/jobs$", secondary_limit(retry_after=1))
    found = report()
    totals = found.totals
    assert (totals.passed, totals.failed, totals.cancelled, totals.skipped, totals.unfinished) == (
        1,
        3,
        1,
        1,
        1,
    )
    assert found.failures_by_cause == {"out-of-memory": 1, "timeout": 1, "startup_failure": 1}
    assert found.failures_by_step == {"Build": 2, "start": 1}
    assert (found.complete, found.problems) == (True, ())
    (event,) = report(job="build*").failing[0].latest_failures
    assert (event.url, event.author, event.pull_request) == (failed["html_url"], "author-1", 12)


def test_second_report_fetches_only_what_changed(actions, report):
    actions.add_job(actions.add_run(2), "failure", OUT_OF_MEMORY)
    run = actions.add_run(status="in_progress")
    actions.add_job(run, "failure", OUT_OF_MEMORY, name="early")
    job = actions.add_job(run, None)
    assert report().totals.unfinished == 1
    run["status"] = job["status"] = "completed"
    job["conclusion"] = "success"
    assert report() == report()
    assert (report().totals.passed, report().totals.unfinished) == (1, 0)
    assert (actions.asked("/jobs"), actions.asked("/logs")) == (3, 2)


def test_rerun_shows_a_flaky_job_and_does_not_count_the_others_twice(actions, report):
    run = actions.add_run()
    actions.add_job(run, "failure", "AssertionError")
    other = actions.add_job(run, name="lint")
    assert report().flaky == ()
    run["run_attempt"] = 2
    actions.add_job(run)
    actions.jobs[run["id"]].append(other | {"id": 999, "run_attempt": 2})
    found = report()
    assert (found.totals.passed, found.totals.failed) == (2, 1)
    assert [job.job for job in found.flaky] == ["Wheels / build (lz4, 3.13)"]


@pytest.mark.parametrize(
    ("choice", "passed"),
    [({"days": 1}, 10), ({"branch": "main"}, 10), ({"runs": 3}, 3), ({"job": "cp313"}, 11)],
)
def test_listing_goes_on_past_githubs_limit(actions, report, monkeypatch, choice, passed):
    monkeypatch.setattr(github_runs, "LISTING_LIMIT", actions.listing_limit)
    for hours in (*range(1, 11), 50):
        actions.add_job(actions.add_run(hours, head_branch="other" if hours == 1 else "main"))
    assert report(**choice).totals.passed == passed


def test_failed_fetch_makes_the_report_incomplete_until_it_succeeds(actions, report):
    actions.add_job(actions.add_run(2))
    broken = actions.add_run()
    actions.add_job(broken, "failure")
    actions.inject("GET", f"/runs/{broken['id']}/jobs", Reply(502), times=5)
    found = report()
    assert not found.complete
    assert found.problems[0].startswith(f"the jobs of run {broken['id']} are missing")
    assert (report().complete, report().failures_by_cause) == (True, {"log-expired": 1})


@pytest.mark.parametrize("reply", [Reply(404), Reply(200, b"<html>"), Reply(200, {"workflow_runs": [{}]})])
def test_failed_listing_is_an_error_and_not_an_empty_report(actions, report, reply):
    actions.inject("GET", "/runs$", reply)
    with pytest.raises(GitHubError):
        report()


def test_listing_that_breaks_off_is_incomplete(actions, report):
    for hours in range(3):
        actions.add_job(actions.add_run(hours))
    actions.inject("GET", "/runs$", Reply(403), skip=1)
    found = report()
    assert (found.complete, found.totals.passed) == (False, 2)


def test_without_a_token_failures_count_and_their_logs_are_read_later(actions, report):
    run = actions.add_run()
    for number in range(5):
        actions.add_job(run, "failure", OUT_OF_MEMORY, name=f"job {number}")
    found = report(token=None)
    assert found.failures_by_cause == {"log-unavailable": 5}
    assert found.problems[0].endswith("logs need GITHUB_TOKEN")
    assert actions.asked("/logs") == github_runs.MOST_FAILURES_IN_A_ROW
    assert report().failures_by_cause == {"out-of-memory": 5}
