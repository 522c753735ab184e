"""Real builds through a real one-node Slurm: `nox -s slurm`, as root."""

import os
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.engines import wait_until
from tests.support.fleet import statuses
from tests.support.projects import Yard, extension_project, record_of, warm_cache

SCRIPT = Path(__file__).parents[2] / "scripts/one-node-slurm.sh"
BUILD = ("--all", "--executor", "slurm")


@pytest.fixture(scope="module")
def slurm_conf():
    with (
        TemporaryDirectory(dir="/tmp") as folder,
        subprocess.Popen([SCRIPT, folder], stdout=subprocess.PIPE, text=True) as slurm,
    ):
        try:
            assert slurm.stdout.readline().startswith("ready")
            yield f"{folder}/slurm.conf"
        finally:
            slurm.terminate()


@pytest.fixture
def yard(tmp_path, slurm_conf, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", slurm_conf)
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    monkeypatch.setenv("RVWHEELS_SLURM_CORES", "1")
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return Yard(tmp_path / "a workspace")


def queue(columns="%k", *flags):
    return subprocess.check_output(["squeue", "-h", "-o", columns, *flags], text=True).splitlines()


def is_in_before_all():
    logs = Path(os.environ["TMPDIR"]).glob("rvwheels-*/up/**/runs/*/*.log")
    return any("now sleeping" in log.read_text() for log in logs)


def test_builds_go_through_slurm_in_order_and_a_killed_run_loses_no_result(yard):
    yard.add(name="rvw_base", limits={"timeout": "10m", "memory": "1G"})
    yard.add(extension_project("rvw_app", dependencies=["rvw-base"]), name="rvw_app")
    with yard.start("build", *BUILD) as coordinator:
        asked = wait_until(lambda: queue("%k %l %m %P"))
        coordinator.kill()
    assert asked == ["rvw-base==1.0 40:00 1G main"]
    wait_until(lambda: not queue())

    assert statuses(yard.build(*BUILD)) == {"rvw-base": "cached", "rvw-app": "built"}
    assert [record_of(wheel)["executor"] for wheel in yard.wheels] == ["slurm", "slurm"]
    assert list(yard.root.glob(".rvwheels/slurm/*/")) == []


def test_ctrl_c_and_a_new_run_cancel_only_their_own_jobs(yard):
    yard.add(build={"before-all": "echo now sleeping; sleep 600"})
    other = ["sbatch", "--hold", "--parsable", "--job-name=rvwheels-0123456789ab-old", "--wrap=true"]
    foreign = subprocess.check_output(other, text=True).strip()
    try:
        with yard.start("build", *BUILD) as killed:
            wait_until(is_in_before_all)
            killed.kill()
        [stale] = set(queue("%i")) - {foreign}
        with yard.start("build", *BUILD) as interrupted:
            [fresh] = wait_until(lambda: set(queue("%i")) - {foreign, stale})
            assert stale not in queue("%i")
            wait_until(is_in_before_all)
            refused = yard.build(*BUILD, env={"RVWHEELS_SLURM_PARTITION": "nowhere"}, expect=3)
            assert "invalid partition" in refused.err.lower()
            assert fresh in queue("%i")
            interrupted.send_signal(signal.SIGINT)
        assert queue("%i") == [foreign]
        assert list(Path(os.environ["RVWHEELS_CACHE"]).glob("runs/*/")) == []
    finally:
        subprocess.run(["scancel", foreign], check=True)
