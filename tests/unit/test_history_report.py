import re
import shutil
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from builder.cli.markdown import markdown
from builder.history.importing import import_records
from builder.history.indexing import open_history
from builder.history.jobs import Selection, log_beside
from builder.history.metrics import collect_metrics, exposition
from builder.history.report.analysis import ReportScope, Totals, make_report, select_rows
from builder.history.report.page import html_page
from builder.history.report.tables import percent
from builder.record import EXPLANATION_SUFFIX
from builder.workspace import open_workspace
from tests.support.history import failure, record, save


def rows_and_report(root, top=10, **choice):
    selection = Selection(time.time(), **choice)
    with open_history(open_workspace(root)) as history:
        rows = select_rows(history.database, selection, ReportScope())
        return rows, make_report(history, rows, selection, ReportScope(), top)


def report(root, **choice):
    return rows_and_report(root, **choice)[1]


def samples(root, window="24h"):
    """Values by the metric's name and its own label, as Prometheus's parser reads them."""
    with open_history(open_workspace(root)) as history:
        text = "\n".join(exposition(collect_metrics(history, time.time())))
    own = ("outcome", "statistic", "phase", "result")
    return {
        " ".join(
            [sample.name.removeprefix("rvwheels_"), *filter(None, map(sample.labels.get, own))]
        ): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels.get("window", window) == window
    }


def test_outcomes_and_failures_are_counted(tmp_path):
    save(tmp_path, *map(record, ("built", "built", "cached", "cancelled", "skipped", "running", "failed")))
    save(tmp_path, record("failed", name="Py_Yaml", failure=failure("fetch", "network", infrastructure=True)))
    found = report(tmp_path)
    assert found.totals == Totals(8, 3, 1, 2, 1, 1, 1, 1, 0.6)
    assert found.failures_by_step == {"build": 1, "fetch": 1}
    assert found.failures_by_cause == {"network": 1, "unknown": 1}
    assert found.failures_by_package == {"lz4": 1, "py-yaml": 1}


@pytest.mark.parametrize(
    ("choice", "passed"),
    [
        ({"days": 1}, 3),
        ({"days": float("inf")}, 4),
        ({"runs": 1}, 2),
        ({"runs": 3, "days": 1}, 3),
        ({"runs": 1, "branch": "old"}, 1),
        ({"job": "Py_Yaml"}, 1),
        ({"job": "py_yaml==1.0"}, 1),
        ({"job": "cp314"}, 1),
        ({"job": "lz4==1.* cp313"}, 2),
        ({"branch": "' OR 1 --"}, 0),
    ],
)
def test_selection_by_runs_days_branch_and_job(tmp_path, choice, passed):
    save(tmp_path, record(hours_ago=50, context={"branch": "old"}), record(hours_ago=2, name="py.yaml"))
    save(tmp_path, record(run="last"), record(run="last", python="cp314"))
    assert report(tmp_path, **choice).totals.passed == passed


def test_failing_job_shows_its_latest_failures_and_a_success_from_before_the_span(tmp_path):
    context = {"commit": "c" * 40, "author": "author-1", "pull_request": 7, "url": "https://ci.example/1"}
    failures = [record("failed", hours_ago=hours, context=context) for hours in (1, 2, 3, 4)]
    success = record(hours_ago=99)
    save(tmp_path, *failures, success, record(hours_ago=200), record("failed", name="rare"))
    found = report(tmp_path, days=1, top=1)
    (job,) = found.failing
    assert (job.job, job.failed, job.passed, job.last_success.run) == ("lz4==1.0 cp313", 4, 0, success.run)
    assert [event.run for event in job.latest_failures] == [failed.run for failed in failures[:3]]
    assert {name: getattr(job.latest_failures[0], name) for name in context} == context
    assert found.omitted["failing"] == 1


def test_flaky_means_passed_and_failed_on_the_same_inputs(tmp_path):
    save(tmp_path, record(key="same"), record("failed", key="same"), record("failed", key="other"))
    save(tmp_path, record(name="fixed"), record("failed", name="fixed"))
    save(tmp_path, record(name="keyless", inputs={}), record("failed", name="keyless", inputs={}))
    outage = failure(infrastructure=True)
    save(tmp_path, record(name="net", key="k"), record("failed", name="net", key="k", failure=outage))
    assert [(job.job, job.passed, job.failed) for job in report(tmp_path).flaky] == [("lz4==1.0 cp313", 1, 1)]


@pytest.mark.parametrize(
    ("latest", "flagged"),
    [
        ({"seconds": 300}, True),
        ({"seconds": 130}, False),
        ({"seconds": 300, "acceleration": {"used": "emulated"}}, False),
        ({"seconds": 300, "status": "failed"}, False),
    ],
)
def test_slower_job_is_judged_against_comparable_builds(tmp_path, latest, flagged):
    save(tmp_path, *(record(hours_ago=50 + i, seconds=100) for i in range(3)), record(**latest))
    save(tmp_path, *(record("cached", hours_ago=30, seconds=1) for _ in range(4)))
    save(tmp_path, *(record(hours_ago=30, seconds=5, cache={"compiler_hits": 9}) for _ in range(4)))
    assert [job.usual_seconds for job in report(tmp_path, days=1).slower] == [pytest.approx(100)] * flagged


def test_text_from_records_stays_text_in_markdown_and_html(tmp_path):
    context = {"author": "<script>|@team\x1b\n", "url": "javascript:alert(1)"}
    save(tmp_path, record("failed", context=context), record(context={"url": 'https://ci.example/a b)"'}))
    rows, found = rows_and_report(tmp_path)
    page, text = html_page(found, rows, 10, time.time(), tmp_path), markdown(found, 10)
    assert "&lt;script&gt;\\|\\@team\ufffd |" in text
    assert "[run](https://ci.example/a%20b%29%22)" in text
    assert "&lt;script&gt;" in page
    assert not any(part in page + text for part in ("<script", "javascript:", "src=", "\x1b"))


def test_page_has_the_latest_verdict_of_each_cell_and_both_charts(tmp_path):
    save(tmp_path, record(hours_ago=200), record("failed", hours_ago=100), record("cancelled"))
    save(tmp_path, record(python="cp39", seconds=90, hours_ago=30))
    rows, found = rows_and_report(tmp_path)
    page = html_page(found, rows, 10, time.time(), tmp_path)
    assert page.index(">cp39</th>") < page.index(">cp313</th>")
    assert page.index("passed <small>1 ✓ 0 ✗") < page.index("failed <small>1 ✓ 1 ✗")
    assert [page.count(f": {value}</title>") for value in ("100%", "0%", "1m 00s", "1m 30s")] == [2, 1, 1, 1]


def test_one_failure_never_rounds_to_full_success():
    assert [percent(share) for share in (0.99999, 0.29, 1)] == ["99.9%", "29%", "100%"]


def test_durations_are_not_skewed_by_cached_unfinished_or_broken_machines(tmp_path):
    steps = [{"name": name, "seconds": 2} for name in ("fetch", "image", "requirements", "build", "deliver")]
    cache = {"downloaded_bytes": 10**10, "compiler_hits": 3, "compiler_misses": 1}
    save(tmp_path, *(record(seconds=seconds, steps=steps, cache=cache) for seconds in (100, 200)))
    save(tmp_path, record("cached", seconds=1), record("running"), record(hours_ago=30, seconds=600))
    save(
        tmp_path, record("failed", seconds=9000, failure=failure(infrastructure=True)), record(hours_ago=200)
    )
    found = samples(tmp_path)
    assert time.time() - 600 < found.pop("last_collection_timestamp_seconds") <= time.time()
    assert found == pytest.approx(
        {
            "jobs built": 2,
            "jobs cached": 1,
            "jobs infrastructure": 1,
            "job_time_seconds built": 300,
            "job_time_seconds cached": 1,
            "job_time_seconds infrastructure": 9000,
            "build_duration_seconds mean": 150,
            "build_duration_seconds max": 200,
            "queued_seconds mean": 5,
            "queued_seconds max": 5,
            "overhead_seconds setup": 4,
            "overhead_seconds download": 2,
            "overhead_seconds upload": 2,
            "cache_missed_bytes": 2 * 10**10,
            "compiler_cache_lookups hit": 6,
            "compiler_cache_lookups miss": 2,
            "unfinished_jobs": 1,
            "unreadable_records": 0,
        },
        rel=1e-4,
    )
    assert samples(tmp_path, "7d")["build_duration_seconds mean"] == pytest.approx(300)


def test_long_job_counts_in_the_window_where_it_ends(tmp_path):
    save(tmp_path, record("running", hours_ago=30, id="long", run="r"))
    assert "jobs built" not in samples(tmp_path)
    save(tmp_path, record(seconds=30 * 3600, id="long", run="r"))
    found = samples(tmp_path)
    assert (found["jobs built"], found["unfinished_jobs"]) == (1, 0)


def test_nonsensical_figures_and_times_spoil_nothing(tmp_path):
    odd = record(steps=[{"name": "fetch", "seconds": 7}], cache={"downloaded_bytes": 10**40})
    path = save(tmp_path, odd)
    path.write_text(path.read_text().replace('"seconds": 7.0', '"seconds": NaN'))
    save(tmp_path, record(started_at="9999-12-31T23:59:59", finished_at="0001-01-01T00:00:00"))
    save(
        tmp_path, record("failed", finished_at="9999-12-31T23:59:59-10:00", context={"pull_request": 10**30})
    )
    found = samples(tmp_path)
    assert (found["overhead_seconds download"], found["cache_missed_bytes"]) == (0, 0)
    rows, summary = rows_and_report(tmp_path)
    assert "2 passed, 1 failed" in html_page(summary, rows, 10, time.time(), tmp_path)


def test_a_cell_is_that_of_the_newest_version_whatever_was_built_last(tmp_path):
    save(tmp_path, record("failed", version="1.10", hours_ago=3), record(version="1.9", hours_ago=2))
    save(tmp_path, record(version="1.10", trial="--pr 1"), record("cancelled", version="2.0"))
    save(tmp_path, record("failed", name="old", version="1"), record(name="old", version="2", hours_ago=2))
    rows, found = rows_and_report(tmp_path)
    page = html_page(found, rows, 10, time.time(), tmp_path)
    assert re.findall(r'<td class="(\w+)" title="(\S+)', page) == [
        ("failed", "lz4==1.10"),
        ("passed", "old==2"),
    ]
    assert "last failed: 1<" in page


def test_what_fails_now_comes_before_what_failed_more_often(tmp_path):
    for name, fix in (("fixed", "1.0"), ("superseded", "1.1")):
        save(tmp_path, *(record("failed", name=name, hours_ago=5) for _ in range(3)))
        save(tmp_path, record(name=name, version=fix))
    save(tmp_path, record("failed", name="broken", hours_ago=9), record("cancelled", name="broken"))
    assert [job.fails_now for job in report(tmp_path).failing] == [True, False, False]
    found = report(tmp_path, top=1)
    assert [job.job for job in found.failing] == ["broken==1.0 cp313"]
    assert (found.omitted["failing"], found.omitted["failing_now"]) == (2, 0)


def test_the_slowest_builds_are_listed_once_for_each_package_and_python(tmp_path):
    save(tmp_path, record(seconds=500), record(seconds=90), record(name="big", seconds=4000))
    save(tmp_path, record("failed", name="hung", seconds=9000), record(name="small", seconds=5))
    found = report(tmp_path, top=2)
    assert [(job.job, round(job.seconds)) for job in found.slowest] == [
        ("big==1.0 cp313", 4000),
        ("lz4==1.0 cp313", 500),
    ]
    assert "### Slowest builds (1 more not shown)" in markdown(found, 2)


@pytest.mark.parametrize("line", [None, "a.c:1:1: error: from the record"])
def test_a_failure_shows_its_error_line_and_links_to_its_log_in_a_moved_workspace(tmp_path, line):
    job = record("failed", run="r #1", log="/where/it/was.log", failure=failure() | {"line": line})
    log_beside(save(tmp_path, job)).write_text("==> build\na.c:1:1: error: from the log\nmake: stopped\n")
    rows, found = rows_and_report(tmp_path)
    page = html_page(found, rows, 10, time.time(), tmp_path / "site")
    assert f">build: {line or 'a.c:1:1: error: from the log'}<" in page
    assert '<a href="../.rvwheels/runs/r%20%231/lz4-1.0-cp313.log">log</a>' in page


@pytest.mark.parametrize(
    ("facts", "shown"),
    [
        ({"message": "the build fell back to pure Python"}, "the build fell back to pure Python"),
        ({"line": "removing build/tmp"}, "build exited with code 1; it last said: removing build/tmp"),
    ],
)
def test_a_harmless_last_line_never_stands_in_for_the_error(tmp_path, facts, shown):
    log = log_beside(save(tmp_path, record("failed", failure=failure() | facts)))
    log.write_text("==> build\nremoving build/tmp\n")
    log.with_name(log.stem + EXPLANATION_SUFFIX).write_text("fix: this")
    rows, found = rows_and_report(tmp_path)
    assert found.failing[0].latest_failures[0].error == shown
    assert f'{EXPLANATION_SUFFIX}">fix</a>' in html_page(found, rows, 10, time.time(), tmp_path)


def test_an_unfinished_job_is_named(tmp_path):
    save(tmp_path, record("running", name="stuck"))
    assert re.search(r"(?s)### Unfinished.*stuck==1.0 cp313", markdown(report(tmp_path), 10))


@pytest.mark.parametrize("zipped", [False, True])
def test_an_imported_failure_brings_its_log_but_cannot_name_another_file(tmp_path, zipped):
    (private := tmp_path / "private.txt").write_text("error: private\n")
    log_beside(save(tmp_path / "ci", record("failed", name="a"))).write_text(
        "x.c:1:1: error: on the runner\n"
    )
    save(tmp_path / "ci", record("failed", name="b", log=str(private)))
    place = Path(shutil.make_archive(tmp_path / "all", "zip", tmp_path / "ci")) if zipped else tmp_path / "ci"
    import_records(open_workspace(tmp_path), [place])
    shown = {job.job[0]: job.latest_failures[0] for job in report(tmp_path).failing}
    assert (shown["a"].has_log, shown["a"].error) == (True, "x.c:1:1: error: on the runner")
    assert (shown["b"].has_log, shown["b"].error) == (False, "build exited with code 1")
