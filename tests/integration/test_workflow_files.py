"""GitHub cannot run here, so the workflows are audited, and their shell steps run against real rvwheels."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from tests.support.cli import COMMAND
from tests.support.upstream import FolderIndex, Repository, write_files

GITHUB = Path(__file__).parents[2] / ".github"
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in GITHUB.glob("workflows/*.yml")}
ACTIONS = [yaml.safe_load(path.read_text())["runs"] for path in GITHUB.glob("actions/*/action.yml")]
JOBS = WORKFLOWS["version"]["jobs"]
ON_DEFAULT_BRANCH = "github.ref == format('refs/heads/{0}', github.event.repository.default_branch)"
RECIPE = (
    f'name: NAME\nlicense: MIT\nversions:\n  "1.0": {{sha256: {"a" * 64}}}\n  "2.0": {{sha256: {"b" * 64}}}\n'
)


def step(job, name):
    [found] = [each for each in job["steps"] if name in (each.get("id"), each.get("name"))]
    return found


@pytest.fixture
def checkout(tmp_path):
    repository = Repository(tmp_path / "checkout")
    repository.commit({f"recipes/{name}.yaml": RECIPE.replace("NAME", name) for name in ("one", "two")})
    repository.git("update-ref", "refs/remotes/origin/main", "HEAD")
    return repository


@pytest.fixture
def run(tmp_path, checkout):
    """Run a step's script as the runner does. `flags` are added to its call of rvwheels."""

    def run(step, flags="", **env):
        write_files(tmp_path, {"bin/rvwheels": f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@" {flags}\n'})
        (tmp_path / "bin/rvwheels").chmod(0o755)
        script = f"PATH={tmp_path}/bin:$PATH\n{step['run']}"
        outputs = write_files(tmp_path, {"outputs": ""}) / "outputs"
        variables = (
            os.environ | dict.fromkeys(step.get("env", {}), "") | {"GITHUB_OUTPUT": str(outputs)} | env
        )
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=checkout.path,
            env=variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, outputs.read_text()

    return run


def test_zizmor_finds_nothing():
    command = [
        Path(sys.executable).with_name("zizmor"),
        "--offline",
        "--strict-collection",
        "--config",
        GITHUB / "zizmor.yml",
    ]
    done = subprocess.run(
        [*command, *GITHUB.glob("workflows/*"), *GITHUB.glob("actions/*/*.yml")],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_script_holds_an_expression():
    jobs = [*ACTIONS, *(job for workflow in WORKFLOWS.values() for job in workflow["jobs"].values())]
    assert [
        each["run"] for job in jobs for each in job.get("steps", ()) if "${{" in each.get("run", "")
    ] == []


def test_only_the_default_branch_gets_write_access_or_secrets_and_it_builds_nothing_with_them():
    trusted = {
        (workflow, name): job
        for workflow in ("build", "version", "site", "yank")
        for name, job in WORKFLOWS[workflow]["jobs"].items()
        if "steps" in job and ("write" in job["permissions"].values() or "secrets." in str(job))
    }
    assert [name for _workflow, name in trusted] == ["ledger", "publish", "site", "yank"]
    for job in trusted.values():
        assert job["if"].removesuffix(" }}").split(" && ")[-1] == ON_DEFAULT_BRANCH
        assert "||" not in job["if"]
        assert "rvwheels build" not in str(job)
    assert "--dry-run" in step(JOBS["rehearse"], "publish")["run"]
    assert "upload" not in step(JOBS["build"], "setup")["with"].get("extras", "")


def test_a_release_never_reads_a_trials_cache():
    assert WORKFLOWS["version"]["env"]["SCOPE"] == f"${{{{ {ON_DEFAULT_BRANCH} && 'release' || 'trial' }}}}"
    image = step(JOBS["build"], "image")["with"]
    assert image["key"].startswith("${{ env.SCOPE }}-image:")
    assert image["restore-keys"].startswith("release-image:")
    cache = step(JOBS["build"], "cache")["with"]
    assert cache["key"].startswith("${{ env.SCOPE }}:")
    assert {key.split(":")[0] for key in cache["restore-keys"].splitlines()} == {
        "${{ env.SCOPE }}",
        "release",
    }


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, "one==1.0 one==2.0 two==1.0 two==2.0"),
        ({"BASE": "main"}, "two==1.0 two==2.0"),
        ({"PACKAGE": "one", "VERSION": "2.*"}, "one==2.0"),
    ],
    ids=["main", "pull request", "dispatch"],
)
def test_each_event_plans_its_own_builds(checkout, run, env, expected):
    checkout.commit({"recipes/two.yaml": RECIPE.replace("NAME", "two") + "notes: changed\n"})
    jobs = json.loads(run(step(WORKFLOWS["build"]["jobs"]["matrix"], "matrix"), **env)[0])["include"]
    assert [f"{job['name']}=={job['version']}" for job in jobs] == expected.split()
    assert set(re.findall(r"(?<![.\w])matrix\.(\w+)", str(JOBS["build"]))) <= jobs[0].keys()


@pytest.mark.parametrize(
    ("runner", "limit", "minutes"),
    [("github-hosted", 405, 340), ("self-hosted", 405, 385), ("github-hosted", 60, 40)],
)
def test_a_build_stops_before_github_would_cancel_it(run, runner, limit, minutes):
    outputs = run(step(JOBS["build"], "deadline"), RUNNER_ENVIRONMENT=runner, MINUTES=str(limit))[1]
    assert round((int(outputs.removeprefix("at=")) - time.time()) / 60) == minutes


@pytest.mark.parametrize(
    ("host", "chosen", "flags"),
    [("x86_64", "", ["vm"]), ("riscv64", "", []), ("x86_64", "container", ["container"])],
)
def test_a_release_is_tested_in_a_virtual_machine_unless_the_host_is_riscv64(run, host, chosen, flags):
    script = f'uname() {{ echo {host}; }}; exec() {{ echo "$@"; }}\n{step(JOBS["build"], "build")["run"]}'
    said = run({"run": script}, MACHINE=chosen, DEADLINE="0", PYTHONS="cp313")[0]
    assert re.findall(r"--test-machine=(\w+)", said) == flags


def test_wheels_are_not_published_if_their_patches_changed_while_they_were_built(checkout, run):
    def inputs():
        outputs = run(step(JOBS["publish"], "now"), NAME="one", VERSION="1.0")[1]
        return json.loads(re.search("versions=(.*)", outputs)[1])[0]["inputs"]

    planned, decide = inputs(), step(JOBS["publish"], "decide")
    checkout.commit({"patches/one/2.0/a.patch": "fix"})
    assert run(decide, PLANNED=planned, NOW=inputs())[1] == "current=true\n"
    checkout.commit({"patches/one/1.0/a.patch": "fix"})
    assert run(decide, PLANNED=planned, NOW=inputs())[1] == ""


def test_the_dry_run_uses_flags_that_exist(run):
    said = run(step(JOBS["rehearse"], "publish"), "--help", PUBLISH_TO="dir:a", SOURCES_TO="dir:b")[0]
    assert "Usage: rvwheels" in said


def test_an_update_deprecates_a_recipe_once_upstream_covers_all_its_pythons(tmp_path, checkout, run):
    jobs, index = WORKFLOWS["update"]["jobs"], FolderIndex(tmp_path / "index")
    recipe = RECIPE.replace("versions:", "pythons: [cp313, cp314t]\n# Pins.\nversions:").replace("\n", "\r\n")
    checkout.commit({f"recipes/{name}.yaml": recipe.replace("NAME", name) for name in ("one", "two")})
    for name, tags in (("one", ["cp312-abi3", "cp314-cp314t"]), ("two", ["cp312-abi3"])):
        for tag in tags:
            index.add(name, f"{name}-2.0-{tag}-manylinux_2_39_riscv64.whl")
        index.add(name, f"{name}-2.0-py3-none-any.whl")
    assert 'names=["one"]\n' in run(step(jobs["find"], "outdated"), RVWHEELS_INDEX_URL=index.url)[1]
    assert (
        "one: deprecated" in run(step(jobs["propose"], "write"), NAME="one", RVWHEELS_INDEX_URL=index.url)[1]
    )
    added = "deprecated: upstream has riscv64 wheels for all its Pythons since 2.0\r\n# Pins."
    expected = recipe.replace("NAME", "one").replace("# Pins.", added)
    assert (checkout.path / "recipes/one.yaml").read_bytes() == expected.encode()


def test_an_update_names_its_packages_and_notices_a_packagers_commits(tmp_path, checkout, run):
    jobs, index = WORKFLOWS["update"]["jobs"], FolderIndex(tmp_path / "index")
    index.add_sdist("one", "3.0")
    assert 'names=["one"]\n' in run(step(jobs["find"], "outdated"), RVWHEELS_INDEX_URL=index.url)[1]
    outputs = run(step(jobs["propose"], "write"), NAME="one", RVWHEELS_INDEX_URL=index.url)[1]
    assert "summary=- one: pinned 3.0 (was 2.0)\n" in outputs
    assert run(step(jobs["propose"], "branch"), BRANCH="origin/update")[1] == "commits=0\n"
    checkout.commit()
    checkout.git("update-ref", "refs/remotes/origin/update", checkout.commit())
    checkout.git("checkout", "-q", "origin/main")
    assert run(step(jobs["propose"], "branch"), BRANCH="origin/update")[1] == "commits=2\n"
