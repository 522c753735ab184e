"""A worker whose rvwheels has the coordinator's version number, and one line more."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import builder
from builder.cache import rvwheels_key
from tests.support.fleet import dask_cluster
from tests.support.projects import Yard


@pytest.fixture
def other_code(tmp_path):
    """For PYTHONPATH."""
    copy = shutil.copytree(Path(builder.__file__).parent, tmp_path / "other/builder")
    with (copy / "guest/bytecode.py").open("a") as file:
        file.write("# one more line\n")
    return str(copy.parent)


def python(path, *arguments):
    env = os.environ | {"PYTHONPATH": path}
    return subprocess.run(
        [sys.executable, "-P", *arguments], env=env, capture_output=True, text=True, check=False
    )


def test_the_same_files_in_another_folder_are_the_same_code(tmp_path):
    shutil.copytree(Path(builder.__file__).parent, tmp_path / "builder")
    done = python(str(tmp_path), "-c", "import builder.cache as c; print(c.__file__, c.rvwheels_key())")
    assert done.stdout.split() == [str(tmp_path / "builder/cache.py"), rvwheels_key()]


def test_a_dask_worker_is_left_out(tmp_path, other_code):
    yard = Yard(tmp_path / "workspace")
    yard.add()
    with dask_cluster(tmp_path / "dask") as cluster:
        cluster.add_worker("one", tmp_path / "cache", PYTHONPATH=other_code)
        cluster.await_workers("one")
        flags = ["--executor=dask", f"--scheduler={cluster.address}"]
        outcome = yard.build("tiny", *flags, env={"RVWHEELS_WORKER_WAIT": "1s"}, expect=3)
    assert "is left out: rvwheels is other code" in outcome.err
    assert not yard.wheels


def test_a_slurm_node_answers_with_a_refusal(tmp_path, other_code):
    script = (
        "import pathlib, sys; from builder.fleet.remote.slurm import run_job; "
        "run_job(b'not even a pickle', sys.argv[1], *map(pathlib.Path, sys.argv[2:]))"
    )
    python(other_code, "-c", script, rvwheels_key(), tmp_path, tmp_path / "answer")
    refusal = pickle.loads((tmp_path / "answer").read_bytes())
    assert (refusal.exit_code, "rvwheels is other code" in refusal.message) == (3, True)


def test_a_builds_process_refuses_after_an_upgrade_under_a_running_worker(tmp_path, other_code):
    done = python(other_code, "-m", "builder.fleet.remote.worker", tmp_path, rvwheels_key())
    assert (done.returncode, "rvwheels is other code" in done.stderr) == (1, True)
