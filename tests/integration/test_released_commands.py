"""Today's commands in the workspace that commit 0a55a91 left."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.github import REPOSITORY, TOKEN
from tests.support.history import ActionsStandIn
from tests.support.released import DATA, assert_kept, cut_to, expected, released, subject_of
from tests.support.released_runs import IN_CONTAINERS, ON_THE_HOST, WITHHELD, restore


@pytest.fixture
def yard(tmp_path):
    return restore(tmp_path / "workspace")


def contents(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.mark.parametrize("run", ON_THE_HOST)
def test_json_keys_exit_codes_and_outputs_are_kept(run, yard):
    assert_kept(f"runs/{run.__name__}", run(yard))


def test_every_released_command_has_its_json_pinned():
    runs = sorted(run.__name__ for run in (*ON_THE_HOST, *IN_CONTAINERS))
    assert runs == sorted(path.stem for path in (DATA / "runs").iterdir())
    keys = [subject_of(fact) for run in runs for fact in released(f"runs/{run}")]
    pinned = {f"rvwheels {key.partition(' $.')[0]}" for key in keys if " $." in key and " $.error" not in key}
    commands = {subject_of(fact) for fact in released("interface/commands") if fact.endswith(": command")}
    assert commands - pinned == set()


def test_help_keeps_its_short_form_and_the_default_port(yard):
    assert "9464" in yard.run("metrics", "-h").out


def test_released_recipes_pass_lint_and_are_all_planned(yard):
    shutil.rmtree(yard.root / "recipes")
    shutil.rmtree(yard.root / "patches")
    shutil.copytree(DATA / "recipes", yard.root / "recipes")
    (yard.root / "src/everything").mkdir(parents=True)
    assert yard.run("lint", "--json").json["recipes"] == 17
    names = [path.stem for path in (yard.root / "recipes").iterdir()]
    planned = {(job["name"], job["version"]) for job in yard.run("matrix", *names).json["include"]}
    assert planned == {(name, version) for name in names for version in expected(f"recipes/{name}")}


def test_what_a_released_ledger_lists_is_not_built_again(yard):
    assert yard.run("matrix").json["include"] == []
    assert yard.build("tiny", "--dry-run").json["jobs"] == []


def test_a_released_ledger_renders_as_a_site(yard):
    yard.run("index", "--out", "site")
    old, new = yard.wheels
    links = (yard.root / "site/simple/tiny/index.html").read_text()
    assert 'data-yanked="counts wrongly"' in links
    assert f"https://example.org/wheels/files/tiny/{new.name}#sha256=" in links
    assert (yard.root / "site/files/tiny" / old.name).read_bytes() == old.read_bytes()
    page = (yard.root / "site/packages/tiny/index.html").read_text()
    for text in ("Slow on boards.", "0001-count.patch", "foo.c", "offered on request"):
        assert text in page


def test_a_released_wheelhouse_is_audited_as_it_was(yard):
    def essence(document):
        return [[each[key] for key in ("rule", "wheel", "file", "waived")] for each in document["findings"]]

    assert essence(yard.run("audit", *yard.wheels, "--json").json) == essence(expected("audit"))


def test_a_released_wheelhouse_is_published_as_it_was(yard):
    shutil.rmtree(yard.root / "packages")
    assert "libbar" in yard.run("publish", "--to=dir:new", expect=2).err
    yard.run("publish", "--to=dir:new", *WITHHELD)
    for part in ("files", "sources"):
        then = contents(yard.root / "target" / part)
        assert contents(yard.root / "new" / part) == {
            name: content for name, content in then.items() if not name.endswith(".yanked")
        }


def test_publishing_again_to_a_released_folder_uploads_nothing(yard):
    def state():
        kept = [yard.root / "packages", yard.root / "target/files", yard.root / "target/sources"]
        return {path: path.stat().st_mtime_ns for folder in kept for path in folder.rglob("*.*")}

    before = state()
    files = yard.run("publish", "--to=dir:target", *WITHHELD, "--json").json["files"]
    assert [file["status"] for file in files] == ["unchanged"] * 4
    assert state() == before
    assert (yard.root / "target/simple/tiny/index.html").read_text().count("data-yanked") == 1


def test_files_in_a_released_folder_are_yanked_and_restored(yard):
    yard.run("yank", "tiny==1.0", "--undo")
    yard.run("yank", "tiny==1.1", "--reason=too slow", "--to=dir:target")
    page = (yard.root / "target/simple/tiny/index.html").read_text()
    old, new = (line for line in page.splitlines() if ".whl" in line)
    assert "data-yanked" not in old and 'data-yanked="too slow"' in new
    ledger = (yard.root / "packages/tiny.yaml").read_text()
    assert "counts wrongly" not in ledger and "yank-reason: too slow" in ledger


@pytest.mark.parametrize("with_records", [True, False])
def test_a_released_history_keeps_the_jobs_that_only_it_knows(yard, with_records):
    if not with_records:
        shutil.rmtree(yard.root / ".rvwheels/runs")
    assert cut_to(expected("report"), yard.run("report", "--json").json) == expected("report")


def test_released_records_rebuild_a_deleted_history(yard):
    (yard.root / ".rvwheels/history.sqlite").unlink()
    report = yard.run("report", "--json").json
    assert [report["totals"][key] for key in ("runs", "passed", "cached", "failed")] == [4, 3, 1, 1]
    latest = expected("report")["failing"][0]["latest_failures"][:1]
    assert cut_to(latest, report["failing"][0]["latest_failures"]) == latest


def test_runs_of_github_in_a_released_history_are_not_fetched_again(yard):
    stored = expected("github")
    with ActionsStandIn() as github:
        github.runs = {run["id"]: run for run in stored["runs"]}
        # The rows are kept under the server's address, and the stand-in has another port each time.
        with closing(sqlite3.connect(yard.root / ".rvwheels/history.sqlite")) as database, database:
            for table in ("jobs", "github_runs"):
                moved = f"UPDATE {table} SET source = replace(source, ?, ?)"
                database.execute(moved, (stored["url"], github.url))
        env = {"GITHUB_API_URL": github.url, "GH_TOKEN": TOKEN}
        report = yard.run("report", "--github", REPOSITORY, "--json", env=env).json
    assert cut_to(stored["report"], report) == stored["report"]
    assert report["failures_by_cause"] == {"log-expired": 1, "out-of-memory": 1}
    assert (github.asked("/jobs"), github.asked("/logs")) == (0, 0)
    assert all(request.authorized for request in github.requests)
