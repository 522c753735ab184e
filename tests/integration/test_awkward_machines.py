"""Signals, closed outputs, full disks and folders that cannot be read or written."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.cli import COMMAND, rvwheels
from tests.support.history import record, save
from tests.support.machine import SIGNALS, signal_until_it_ends, small_disk, unprivileged, with_mode
from tests.support.projects import Yard
from tests.support.releases import Shop

SWALLOWS_THE_FIRST = """
import os, sys, time
from builder.cli import app, main

class Finalized:
    def __del__(self):
        os.kill(os.getpid(), 15)
        time.sleep(60)

def run(_arguments):
    try:
        Finalized()
        time.sleep(600)
    finally:
        os.kill(os.getpid(), 2)
        time.sleep(0.3)
        print("cleaned up")

app.run = run
main.main()
"""


def catches_signals(process):
    caught = int(re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())[1], 16)
    return all(caught >> (number - 1) & 1 for number in SIGNALS)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("delay", [0, 0.02, 0.06, 0.15, 0.4])
def test_any_number_of_signals_from_start_up_on_end_a_command_with_130(delay):
    with subprocess.Popen(
        [*COMMAND, "explain", "-"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as process:
        while not catches_signals(process):
            time.sleep(0.001)
        time.sleep(delay)
        assert (signal_until_it_ends(process, pause=0.0005), process.stderr.read()) == (130, b"")


def test_signals_are_caught_before_anything_slow_is_imported():
    script = "import sys, builder.cli.main; print(*sys.modules)"
    assert not {"typer", "builder.errors"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


def test_an_interrupt_that_is_lost_comes_again_and_a_second_one_spares_the_clean_up():
    done = subprocess.run(
        [sys.executable, "-c", SWALLOWS_THE_FIRST], capture_output=True, timeout=50, check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (130, b"cleaned up\n", b"")


def test_a_run_with_closed_or_broken_streams_goes_to_its_end(tmp_path):
    Yard(tmp_path).add(limits={"native": True})
    reader, broken = os.pipe()
    os.close(reader)
    build = [*COMMAND, "build", "tiny", "--json"]
    closed = subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *build], cwd=tmp_path, check=False)
    unread = subprocess.run(build, cwd=tmp_path, stdout=broken, stderr=broken, check=False)
    os.close(broken)
    logs = [log.read_text() for log in tmp_path.glob(".rvwheels/runs/*/*.log")]
    assert (closed.returncode, unread.returncode) == (3, 3)
    assert logs == ["rvwheels: skipped: limits.native asks for a riscv64 machine\n"] * 2


def test_output_that_cannot_be_stored_is_an_error():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*COMMAND, "--version"], stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.stderr == b"error: cannot write the output to /dev/full: No space left on device\n"
    assert done.returncode == 3


def test_a_full_disk_is_named_and_leaves_nothing_half_written(tmp_path):
    shop = Shop(tmp_path)
    shop.wheel()
    shop.publish()
    with small_disk(tmp_path / "site", "size=8k") as site:
        outcome = rvwheels("index", "--out", "site", cwd=tmp_path, expect=3)
        assert f"no space left on the disk of {site}\n" in outcome.err
        assert list(site.iterdir()) == []


def test_a_build_in_a_full_workspace_names_it(tmp_path):
    Yard(tmp_path).add(source={"path": "absent"})
    with small_disk(tmp_path / ".rvwheels", "size=4k") as state:
        (state / "ballast").write_bytes(bytes(4096))
        outcome = rvwheels("build", "tiny", cwd=tmp_path, expect=3)
    assert f"no space left on the disk of {state}/runs/" in outcome.err


def test_a_folder_that_cannot_be_read_takes_nothing_off_the_site(tmp_path):
    shop = Shop(tmp_path)
    shop.recipe(more="notes: From the recipe.")
    (tmp_path / "patches/demo/1.0").mkdir(parents=True)
    (tmp_path / "patches/demo/1.0/fix.patch").write_text("diff")
    shop.wheel(inputs={"patches": [{"filename": "fix.patch", "sha256": "0"}]})
    shop.publish()
    rvwheels("index", "--out", "site", cwd=tmp_path)
    before = contents(tmp_path / "site")
    for folder in ("packages", "recipes", "patches/demo/1.0"):
        with with_mode(0, tmp_path / folder):
            outcome = unprivileged("index", "--out", "site", cwd=tmp_path, expect=3)
        assert f"{folder}: Permission denied" in outcome.err
        assert contents(tmp_path / "site") == before


def test_report_and_metrics_work_in_a_read_only_workspace(tmp_path):
    gone = save(tmp_path, record())
    rvwheels("report", cwd=tmp_path)
    gone.unlink()
    save(tmp_path, record("failed"))
    state, before = tmp_path / ".rvwheels", contents(tmp_path)
    with with_mode(0o555, tmp_path, state, state / "history.sqlite"):
        assert "1 passed, 1 failed" in unprivileged("report", cwd=tmp_path).out
        assert "cannot be written" in unprivileged("report", "--import", ".", cwd=tmp_path, expect=3).err
    assert contents(tmp_path) == before
    (state / "history.sqlite").unlink()
    with with_mode(0o555, tmp_path, state):
        assert unprivileged("metrics", "--json", cwd=tmp_path).json["groups"][0]["failed_jobs"] == 1
