"""The nightly workflow's scripts, and what `build` does with failures. No container is needed for these."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cli import COMMAND
from tests.support.fleet import dask_cluster, statuses
from tests.support.projects import Yard, write_files

JOBS = yaml.safe_load((Path(__file__).parents[2] / ".github/workflows/nightly.yml").read_text())["jobs"]
MISSING = {"path": "no/such/folder"}


@pytest.fixture
def yard(tmp_path):
    return Yard(tmp_path)


def run_step(job, cwd, **inputs):
    [step] = [each for each in JOBS[job]["steps"] if each.get("id") == job]
    shim = f'#!/bin/bash\nexec {shlex.join(COMMAND)} "$1" --dry-run --json "${{@:2}}"\n'
    (write_files(cwd, {"bin/rvwheels": shim}) / "bin/rvwheels").chmod(0o755)
    env = os.environ | dict.fromkeys(["PACKAGES", "IMAGE", "PULL_REQUEST", "BRANCH"], "") | inputs
    env["PATH"] = f"{cwd}/bin:{env['PATH']}"
    return subprocess.run(["bash", "-ec", step["run"]], cwd=cwd, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ({}, 0),
        ({"PACKAGES": "a, b", "IMAGE": "debian"}, 0),
        ({"PACKAGES": "a,", "PULL_REQUEST": "12"}, 0),
        ({"PACKAGES": "a", "IMAGE": "debian", "BRANCH": "main"}, 2),
        ({"PACKAGES": "a", "PULL_REQUEST": "1", "BRANCH": "main"}, 2),
        ({"PACKAGES": "a,b", "BRANCH": "main"}, 2),
        ({"PULL_REQUEST": "12"}, 2),
        ({"PACKAGES": "a", "PULL_REQUEST": "#12"}, 2),
    ],
)
def test_a_conflicting_request_is_refused(tmp_path, inputs, code):
    assert run_step("check", tmp_path, **inputs).returncode == code


def test_the_nightly_builds_the_catalogue_or_a_filter_and_cannot_publish(yard):
    for name in "ab":
        yard.add(name=name)
    yard.add(name="old", deprecated="upstream has wheels")

    def planned(**inputs):
        return [job["name"] for job in json.loads(run_step("build", yard.root, **inputs).stdout)["jobs"]]

    assert planned() == ["a", "b"]
    assert planned(PACKAGES="b, old", IMAGE="debian") == ["b", "old"]
    assert planned(PACKAGES="a", BRANCH="a branch") == ["a"]
    assert JOBS["build"]["permissions"] == {"contents": "read"}
    assert (JOBS["approve"]["needs"], JOBS["build"]["needs"]) == ("check", "approve")


def test_a_failure_is_explained_analyzed_copied_and_summarised(yard):
    yard.add(name="base", source=MISSING)
    yard.add(name="app", build={"requires": ["base"]})
    program = "import sys; print('<b>|', 'no/such' in sys.stdin.read())"
    env = {
        "RVWHEELS_LOG_ANALYZER": shlex.join([sys.executable, "-c", program]),
        "GITHUB_STEP_SUMMARY": yard.root / "summary",
    }
    outcome = yard.build("--all", "--logs-to", (yard.root / "kept").as_uri(), env=env, expect=2)
    assert statuses(outcome) == {"app": "skipped", "base": "failed"}
    explanation, log, _record = sorted(yard.root.glob("kept/*/*"))
    assert "not a folder" in log.read_text()
    assert explanation.read_text().endswith("log-analyzer:\n<b>| True\n")
    failed, skipped = (yard.root / "summary").read_text().splitlines()[4:6]
    assert failed.endswith("&lt;b&gt;\\| True |")
    assert "needs base 1.0, which failed" in skipped


@pytest.mark.parametrize(
    ("command", "said"),
    [("no-such-program", "did not start"), ("false", "code 1"), ("sleep 60", "no answer")],
)
def test_a_broken_analyzer_loses_nothing(yard, command, said):
    yard.add(source=MISSING)
    env = {"RVWHEELS_LOG_ANALYZER": command, "RVWHEELS_LOG_ANALYZER_TIMEOUT": "1s"}
    [job] = yard.build(env=env, expect=2).json["jobs"]
    assert said in job["analysis"]


def test_a_native_recipe_fails_only_a_run_that_names_it(yard):
    yard.add(limits={"native": True})
    yard.add(name="app", test={"requires": ["tiny"]})
    assert statuses(yard.build("--all")) == {"app": "skipped", "tiny": "skipped"}
    yard.build("tiny", expect=3)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "give --all"),
        ("tiny --all", "exclude each other"),
        ("--all --pr 1", "for one package"),
        ("tiny --executor dask", "needs a scheduler"),
        ("tiny --scheduler tcp://127.0.0.1:1", "add --executor dask"),
        ("tiny --executor dask --scheduler nonsense://127.0.0.1:1", "--scheduler"),
        ("tiny --executor dask --scheduler tls://127.0.0.1:1", "needs a certificate"),
        ("tiny --executor slurm --shell-on-failure", "needs --executor local"),
        ("tiny --logs-to nonsense://bucket", "--logs-to"),
    ],
)
def test_bad_flags_are_refused_before_any_build(yard, arguments, said):
    yard.add()
    assert said in yard.run("build", *arguments.split(), expect=2).err
    assert not (yard.root / ".rvwheels/runs").exists()


def test_dask_waits_for_workers_and_says_when_there_are_none(yard, tmp_path_factory):
    yard.add(source=MISSING)
    with dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        flags = ["tiny", "--executor", "dask", "--scheduler", cluster.address]
        assert "no usable worker" in yard.build(*flags, env={"RVWHEELS_WORKER_WAIT": "1s"}, expect=3).err
        cluster.add_worker("late", cluster.folder / "cache")
        [job] = yard.build(*flags, expect=2).json["jobs"]
    assert "not a folder" in Path(job["log"]).read_text()


def test_native_builds_go_to_the_riscv64_worker_and_none_to_one_without_rvwheels(yard, tmp_path_factory):
    for name in "abc":
        yard.add(name=name, source=MISSING, limits={"native": name != "c"})
    files = {
        "board/sitecustomize.py": "import platform\nplatform.machine = lambda: 'riscv64'\n",
        "bare/builder.py": "",
    }
    paths = write_files(tmp_path_factory.mktemp("paths"), files)
    with dask_cluster(tmp_path_factory.mktemp("dask")) as cluster:
        for name in ("plain", "board", "bare"):
            cluster.add_worker(name, cluster.folder / "cache", PYTHONPATH=str(paths / name))
        cluster.await_workers("plain", "board", "bare")
        outcome = yard.build("--all", "--executor", "dask", "--scheduler", cluster.address, expect=2)
    assert "is left out" in outcome.err
    a, b, c = (json.loads(path.read_text()) for path in sorted(yard.root.glob(".rvwheels/runs/*/*.json")))
    assert [record["failure"]["step"] for record in (a, b, c)] == ["fetch"] * 3
    assert a["host"]["architecture"] == b["host"]["architecture"] == "riscv64"
