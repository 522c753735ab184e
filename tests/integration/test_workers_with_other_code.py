"""A worker whose rvwheels has the coordinator's version number, and one line more."""

import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import builder
from builder.store.code import worker_code
from tests.support.fleet import dask_cluster
from tests.support.projects import Yard

ROOT = Path(builder.__file__).parents[1]


@pytest.fixture
def other_code(tmp_path):
    """For PYTHONPATH."""
    copy = shutil.copytree(Path(builder.__file__).parent, tmp_path / "other/builder")
    with (copy / "guest/twin/bytecode.py").open("a") as file:
        file.write("# one more line\n")
    return str(copy.parent)


def python(path, *arguments):
    env = os.environ | {"PYTHONPATH": path}
    return subprocess.run(
        [sys.executable, "-P", *arguments], env=env, capture_output=True, text=True, check=False
    )


def keys_of(folder):
    script = "from builder.store import code as c\n"
    script += "print(c.__file__, c.building_code(), c.judging_code(), c.worker_code())"
    file, *keys = python(str(folder), "-c", script).stdout.split()
    assert Path(file).is_relative_to(folder)
    return keys


def test_a_checkout_and_its_installed_wheel_are_the_same_code(tmp_path):
    wheel = ["-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path, ROOT]
    subprocess.run([sys.executable, *wheel], check=True)
    assert keys_of(tmp_path) == keys_of(ROOT)


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("builder/release/site/static/site.css", []),
        ("builder/cli/progress.py", []),
        ("recipes/pyyaml.yaml", ["worker"]),
        ("builder/wheel/audit/rules/lfs_pointer.py", ["verdict", "worker"]),
        ("builder/guest/repair/repair.py", ["wheel", "verdict", "worker"]),
    ],
)
def test_an_edit_changes_only_the_keys_of_what_it_can_shape(tmp_path, edited, changes):
    for folder in ("builder", "recipes", "patches"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / edited).open("a") as file:
        file.write("\n")
    pairs = zip(["wheel", "verdict", "worker"], keys_of(tmp_path), keys_of(ROOT), strict=True)
    assert [name for name, own, usual in pairs if own != usual] == changes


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
    python(other_code, "-c", script, worker_code(), tmp_path, tmp_path / "answer")
    refusal = pickle.loads((tmp_path / "answer").read_bytes())
    assert (refusal.exit_code, "rvwheels is other code" in refusal.message) == (3, True)


def test_a_builds_process_refuses_after_an_upgrade_under_a_running_worker(tmp_path, other_code):
    done = python(other_code, "-m", "builder.fleet.remote.worker", tmp_path, worker_code())
    assert (done.returncode, "rvwheels is other code" in done.stderr) == (1, True)
