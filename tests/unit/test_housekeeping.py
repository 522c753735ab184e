"""What the end of a run removes, and what it never does."""

import os
import time

import pytest

from builder.cache import live_run
from builder.dispatch.dispatcher import open_dispatch
from builder.pipeline.plan import Options
from builder.workspace import open_workspace

MEGABYTE = bytes(1 << 20)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE_SIZE", "3M")
    monkeypatch.setenv("RVWHEELS_LOGS_SIZE", "3M")
    return open_workspace(tmp_path)


def used(folder, hours_ago, *names):
    folder.mkdir(parents=True)
    then = time.time() - hours_ago * 3600
    for name in names:
        (folder / name).write_bytes(b"{}" if name.endswith(".json") else MEGABYTE)
        os.utime(folder / name, (then, then))
    os.utime(folder, (then, then))
    return folder


def run_once(workspace):
    with open_dispatch(workspace, Options(), lambda _: None, lambda *_: []):
        pass


def test_the_sizes_have_defaults(tmp_path):
    settings = open_workspace(tmp_path).settings
    assert (settings.cache_size, settings.layers_size, settings.logs_size) == ("20G", "10G", "1G")


def test_a_run_cuts_the_cache_back_and_the_oldest_go_first(workspace):
    entries = [used(workspace.cache / f"ccache/package{age}", age, "objects") for age in range(1, 6)]
    run_once(workspace)
    assert [entry.exists() for entry in entries] == [True, True, True, False, False]


def test_the_last_copy_of_a_built_wheel_stays_however_old_it_is(workspace):
    wheel = "demo-1.0-py3-none-any.whl"
    superseded = used(workspace.cache / "results/first", 90, wheel, f"{wheel}.record.json")
    latest = used(workspace.cache / "results/second", 80, wheel, f"{wheel}.record.json")
    for age in range(1, 6):
        used(workspace.cache / f"downloads/file{age}", age, "sdist")
    run_once(workspace)
    assert (latest / wheel).exists() and (latest / f"{wheel}.record.json").exists()
    assert not superseded.exists()


def test_what_a_live_run_has_used_stays(workspace):
    with live_run(workspace.cache):
        in_use = [used(workspace.cache / f"ccache/package{number}", 0, "objects") for number in range(5)]
        run_once(workspace)
        assert all(entry.exists() for entry in in_use)


def test_old_logs_go_and_records_and_wheels_stay(workspace):
    runs = [used(workspace.runs / f"2026010{day}", 10 - day, "a.log", "a.record.json") for day in range(1, 6)]
    withdrawn = used(workspace.state / "withdrawn", 99, *(f"{number}.whl" for number in range(4)))
    run_once(workspace)
    assert [(run / "a.log").exists() for run in runs] == [False, False, True, True, True]
    assert all((run / "a.record.json").exists() for run in runs)
    assert len(list(withdrawn.iterdir())) == 4
