import shutil
import sqlite3
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from builder.errors import InputError
from builder.history import indexing
from builder.history.importing import ImportedRecords, import_records
from builder.history.indexing import index_file, open_history
from builder.history.queries import expected_seconds, find_breakage
from builder.record import write_record
from builder.workspace import open_workspace
from tests.support.history import failure, record, save


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return open_workspace(tmp_path / "workspace")


def statuses(workspace):
    with open_history(workspace) as history:
        return [status for (status,) in history.database.execute("SELECT status FROM jobs ORDER BY at")]


def test_folder_without_builds_gets_no_index(workspace):
    assert statuses(workspace) == []
    assert list(workspace.root.iterdir()) == []


def test_job_counts_once_through_running_ended_and_delivered(workspace):
    running = record("running")
    save(workspace.root, running)
    assert statuses(workspace) == ["running"]
    built = record("built", id=running.id, run=running.run)
    save(workspace.root, built)
    write_record(workspace.wheelhouse / "lz4.whl.record.json", built)
    assert statuses(workspace) == ["built"]
    write_record(workspace.runs / "stale-copy/a.record.json", running)
    assert statuses(workspace) == ["built"]


def test_only_new_records_are_read(workspace, monkeypatch):
    read, real = [], indexing.read_record
    monkeypatch.setattr(indexing, "_TICK", 0)
    monkeypatch.setattr(indexing, "read_record", lambda path: read.append(path) or real(path))
    old = save(workspace.root, record())
    statuses(workspace)
    new = save(workspace.root, record("failed"))
    assert statuses(workspace) == ["built", "failed"]
    assert read == [old, new]


def test_unreadable_record_is_named_until_it_is_mended_in_place(workspace, monkeypatch):
    monkeypatch.setattr(indexing, "_TICK", 0)
    path = save(workspace.root, record(), record())
    whole = path.read_text()
    path.write_text(whole[:50])
    for _ in range(2):
        with open_history(workspace) as history:
            assert [problem.partition(": not a record")[0] for problem in history.unreadable] == [str(path)]
    path.write_text(whole)
    assert statuses(workspace) == ["built", "built"]


def test_index_of_another_release_or_a_damaged_one_is_rebuilt(workspace):
    save(workspace.root, record())
    with closing(sqlite3.connect(index_file(workspace))) as other:
        other.executescript("CREATE TABLE jobs (future); PRAGMA user_version = 99")
    assert statuses(workspace) == ["built"]
    index_file(workspace).write_bytes(b"not a database" * 100)
    assert statuses(workspace) == ["built"]


def test_concurrent_writers_agree(workspace):
    save(workspace.root, *(record() for _ in range(20)))
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(statuses, [workspace] * 6)) == [["built"] * 20] * 6


def test_imports_count_once_and_outlive_their_source_and_the_index(workspace, tmp_path):
    elsewhere, shared = tmp_path / "elsewhere", record("cached", id="../x", run="/y")
    save(elsewhere, record("failed", hours_ago=2))
    with zipfile.ZipFile(elsewhere / "artifact.zip", "w") as archive:
        archive.writestr("a/one.record.json", shared.model_dump_json())
        archive.writestr("b/same.record.json", shared.model_dump_json())
        archive.writestr("bad.record.json", "[]")
    first = import_records(workspace, [elsewhere])
    assert (first.new, first.known) == (2, 1)
    assert "artifact.zip/bad.record.json: not a record" in first.problems[0]
    assert import_records(workspace, [elsewhere]) == ImportedRecords(0, 3, first.problems)
    shutil.rmtree(elsewhere)
    index_file(workspace).unlink()
    assert statuses(workspace) == ["failed", "cached"]


@pytest.mark.parametrize("order", [1, -1])
def test_ended_record_wins_in_any_order_of_import(workspace, tmp_path, order):
    paths = [save(tmp_path / status, record(status, id="same", run="r")) for status in ("running", "built")]
    import_records(workspace, paths[::order])
    assert statuses(workspace) == ["built"]


@pytest.mark.parametrize(
    ("name", "problem"),
    [("gone", "no such file"), ("workspace", "holds no"), ("cut.zip", "cannot read the archive")],
)
def test_place_without_records_is_an_error(workspace, tmp_path, name, problem):
    (tmp_path / "cut.zip").write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match=f"{name}: {problem}"):
        import_records(workspace, [tmp_path / name])


def test_expected_time_is_that_of_whole_builds_that_ran(workspace):
    both = [record(seconds=100, run="r", python=python) for python in ("cp313", "cp314")]
    save(workspace.root, *both, record(seconds=150), record(seconds=900), record("cached", seconds=1))
    with open_history(workspace) as history:
        assert expected_seconds(history, "LZ4") == pytest.approx(200)
        assert expected_seconds(history, "other") is None


def test_breakage_is_the_last_pass_and_the_first_real_failure_after_it(workspace):
    good, bad = record(hours_ago=7), record("failed", hours_ago=4)
    save(workspace.root, record(hours_ago=9), record("failed", hours_ago=8), good, bad)
    save(
        workspace.root,
        record("failed", hours_ago=6, failure=failure(infrastructure=True)),
        record("failed", hours_ago=5, trial="--pr 1"),
        record("failed", hours_ago=3),
        record(hours_ago=2, python="cp314"),
    )
    with open_history(workspace) as history:
        found = find_breakage(history, "lz4")
        assert (found.last_passing, found.first_failing) == (good, bad)
        assert find_breakage(history, "lz4", python="cp314") is None
    save(workspace.root, record())
    with open_history(workspace) as history:
        assert find_breakage(history, "lz4") is None
