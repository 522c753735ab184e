import subprocess
from contextlib import contextmanager

import pytest
import requests

from builder.sources.debian import DebianArchive, unpack
from tests.support.cli import COMMAND, rvwheels
from tests.support.github import REPOSITORY, Reply
from tests.support.history import ActionsStandIn, record, save


@pytest.fixture(scope="module")
def promtool(tmp_path_factory):
    """Unpacked and not installed: on Debian 12 it comes only with a package that starts a service."""
    folder = tmp_path_factory.mktemp("promtool")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    unpack(DebianArchive(folder / "cache", "trixie", architecture).alone(["promtool"]), folder)

    def check(text):
        command = [folder / "usr/bin/promtool", "check", "metrics"]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    return check


@contextmanager
def serving(root):
    command = [*COMMAND, "-C", root, "metrics", "--serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1]
        finally:
            server.terminate()
    assert server.returncode == 0


def get(url):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=60)


def test_report_gives_a_table_json_markdown_a_summary_and_a_page(tmp_path):
    save(tmp_path / "elsewhere", record(), record("failed"))
    summary = tmp_path / "summary.md"
    arguments = ("report", "--import", "elsewhere", "--html", "site/page.html")
    first = rvwheels(*arguments, cwd=tmp_path, env={"GITHUB_STEP_SUMMARY": summary})
    assert "1 passed, 1 failed, 0 cancelled, 0 skipped. Success rate: 50%." in first.out
    assert "last success" in first.out
    assert "<svg" in (tmp_path / "site/page.html").read_text()
    again = rvwheels(*arguments, "--json", cwd=tmp_path)
    assert (again.json["totals"]["failed"], "0 new, 2 already known" in again.err) == (1, True)
    assert rvwheels("report", "--markdown", cwd=tmp_path).out.strip() == summary.read_text().strip()


def test_incomplete_github_report_exits_3_and_says_so_everywhere(tmp_path):
    with ActionsStandIn() as actions:
        actions.add_job(actions.add_run(), "failure")
        actions.inject("GET", "/jobs$", Reply(403), times=2)
        arguments = ("-C", tmp_path, "report", "--github", REPOSITORY)
        assert rvwheels(*arguments, "--json", env=actions.env, expect=3).json["complete"] is False
        assert "No jobs could be fetched" in rvwheels(*arguments, env=actions.env, expect=3).out
        assert "1 failed" in rvwheels(*arguments, env=actions.env).out
    assert rvwheels("-C", tmp_path, "report", "--json").json["totals"]["runs"] == 0


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("report", "--days", "nan"), "--days must be more than 0"),
        (("report", "--github", "../x"), "not a GitHub repository"),
        (("report", "--import", "gone"), "gone: no such file"),
        (("metrics", "--port", "1"), "need --serve"),
    ],
)
def test_bad_input_exits_2(tmp_path, arguments, problem):
    assert problem in rvwheels(*arguments, cwd=tmp_path, expect=2).err
    assert list(tmp_path.iterdir()) == []


def test_promtool_accepts_the_metrics_with_and_without_jobs(tmp_path, promtool):
    promtool(rvwheels("metrics", cwd=tmp_path).out)
    host = {"architecture": "riscv64", "model": 'Board "R"\\\n2'}
    statuses = ("built", "failed", "cached", "cancelled", "skipped", "running")
    save(tmp_path, *(record(status, host=host) for status in statuses))
    text = rvwheels("metrics", cwd=tmp_path).out
    promtool(text)
    assert r'host_model="Board \"R\"\\ 2"' in text
    assert rvwheels("metrics", "--json", cwd=tmp_path).json["groups"][0]["built_jobs"] == 1


def test_server_on_loopback_sees_new_records_and_reports_its_own_failure(tmp_path, promtool):
    with serving(tmp_path) as url:
        assert url.startswith("http://127.0.0.1:")
        assert 'package="lz4"' not in get(url).text
        save(tmp_path, record())
        assert 'package="lz4"' in get(url).text
        promtool(get(url).text)
        assert get(url + "/other").status_code == 404
        port = url.split(":")[2].split("/")[0]
        assert "cannot listen" in rvwheels("metrics", "--serve", "--port", port, cwd=tmp_path, expect=3).err
        index = tmp_path / ".rvwheels/history.sqlite"
        index.unlink()
        index.mkdir()
        assert get(url).status_code == 503


def test_processes_that_index_and_import_at_once_count_each_record_once(tmp_path):
    save(tmp_path, *(record() for _ in range(100)))
    save(tmp_path / "elsewhere", *(record() for _ in range(100)))
    command = [*COMMAND, "report", "--days", "1", "--import", "elsewhere"]
    processes = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    outputs = [process.communicate()[0] for process in processes]
    assert all("200 passed" in output for output in outputs), outputs
