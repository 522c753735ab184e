"""GitHub cannot run here, so the workflows are audited, and their shell steps run against real rvwheels."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.cli import COMMAND
from tests.support.upstream import FolderIndex, Repository, names_in, write_files

GITHUB = Path(__file__).parents[2] / ".github"
WORKFLOWS = {path.stem: yaml.safe_load(path.read_text()) for path in GITHUB.glob("workflows/*.yml")}
SETUP = yaml.safe_load((GITHUB / "actions/setup/action.yml").read_text())["runs"]
JOBS = WORKFLOWS["build"]["jobs"]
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
        script = f'rvwheels() {{ {shlex.join(COMMAND)} "$@" {flags}; }}\n{step["run"]}'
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
        [*command, *GITHUB.glob("workflows/*"), *GITHUB.glob("actions/*/*")], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_script_holds_an_expression():
    jobs = [SETUP, *(job for workflow in WORKFLOWS.values() for job in workflow["jobs"].values())]
    assert [each["run"] for job in jobs for each in job["steps"] if "${{" in each.get("run", "")] == []


def test_only_main_gets_write_access_or_secrets_and_it_builds_nothing_with_them():
    trusted = {
        name for name, job in JOBS.items() if "write" in job["permissions"].values() or "secrets." in str(job)
    }
    assert trusted == {"publish", "site"}
    for name in trusted:
        assert JOBS[name]["if"].endswith("&& github.ref == 'refs/heads/main' }}")
        assert "rvwheels build" not in str(JOBS[name])
    assert "--dry-run" in step(JOBS["rehearse"], "publish")["run"]


def test_a_release_never_reads_a_trials_cache():
    assert (
        WORKFLOWS["build"]["env"]["SCOPE"] == "${{ github.ref == 'refs/heads/main' && 'release' || 'trial' }}"
    )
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
    jobs = json.loads(run(step(JOBS["matrix"], "matrix"), **env)[0])["include"]
    assert [f"{job['name']}=={job['version']}" for job in jobs] == expected.split()
    assert set(re.findall(r"(?<![.\w])matrix\.(\w+)", str(JOBS["build"]))) <= jobs[0].keys()


def test_only_the_jobs_own_wheels_are_handed_on(checkout, run):
    own = ["My_Demo-1.0-py3-none-any.whl", "My_Demo-1.0-py3-none-any.whl.record.json"]
    files = dict.fromkeys([*own, "my_demo_core-1-py3-none-any.whl", "sources/gcc/gcc.dsc"], "")
    write_files(checkout.path / "wheelhouse", files)
    run(step(JOBS["build"], "keep"), NAME="my-demo")
    assert names_in(checkout.path / "wheelhouse") == [*own, "sources"]


@pytest.mark.parametrize(
    ("job", "name"), [("rehearse", "publish"), ("publish", "publish"), ("site", "index")]
)
def test_the_release_steps_use_flags_that_exist(run, job, name):
    assert (
        "Usage: rvwheels" in run(step(JOBS[job], name), "--help", PUBLISH_TO="dir:a", SOURCES_TO="dir:b")[0]
    )


@pytest.mark.parametrize("merged", [False, True])
def test_the_pending_ledger_is_added_and_nothing_else_of_its_branch(checkout, run, merged):
    pending = step(SETUP, "Add the pending ledger")
    run(pending)
    checkout.git("checkout", "-q", "--detach")
    proposed = checkout.commit({"packages/one.yaml": "pending\n", "other": ""})
    checkout.git("update-ref", "refs/remotes/origin/rvwheels/ledger", proposed)
    checkout.git("checkout", "-q", "main")
    checkout.commit({"packages/two.yaml": "later\n"} | ({"packages/one.yaml": "pending\n"} if merged else {}))
    run(pending)
    assert (checkout.path / "packages/one.yaml").read_text() == "pending\n"
    assert names_in(checkout.path / "packages") == ["one.yaml", "two.yaml"]
    assert not (checkout.path / "other").exists()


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
