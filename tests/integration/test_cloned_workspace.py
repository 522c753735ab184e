"""Commands in a folder that a stranger wrote. The builds fail before they need a container."""

import pytest

from tests.support.projects import Yard
from tests.support.upstream import run_git, write_files

FAILS_AT_ONCE = {"path": "no/such/folder"}


@pytest.fixture
def clone(tmp_path):
    yard = Yard(tmp_path / "clone")
    yard.add(source=FAILS_AT_ONCE)
    return yard


def commit(yard):
    run_git(yard.root, "init", "--quiet")
    run_git(yard.root, "add", "--force", ".")
    run_git(yard.root, "commit", "--quiet", "--message=all")


def test_its_settings_run_nothing_and_send_nothing_and_are_named(clone, tmp_path):
    settings = f"""
        [tool.rvwheels]
        log-analyzer = "touch {tmp_path}/ran"
        logs-to = "{tmp_path}/sent"
        executor = "dask"
        scheduler = "tcp://127.0.0.1:1"
        out = "{tmp_path}/out"
        jobs = 1
    """
    write_files(clone.root, {"pyproject.toml": settings})
    outcome = clone.build(expect=2, env={"RVWHEELS_WORKER_WAIT": "1s"})
    assert [job["status"] for job in outcome.json["jobs"]] == ["failed"]
    assert outcome.err.count("ignored log-analyzer, logs-to, executor, scheduler, out in pyproject.toml") == 1
    assert list(tmp_path.iterdir()) == [clone.root]


def test_the_users_own_file_names_the_analyzer(clone, tmp_path):
    write_files(tmp_path, {"rvwheels/config.toml": "log-analyzer = 'echo mine'"})
    outcome = clone.build(expect=2, env={"XDG_CONFIG_HOME": tmp_path})
    assert outcome.json["jobs"][0]["analysis"] == "mine"


@pytest.mark.parametrize("link", [".rvwheels", ".rvwheels/runs", "wheelhouse", "wheelhouse/sources"])
def test_a_committed_link_does_not_choose_where_the_host_writes(clone, tmp_path, link):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (clone.root / link).parent.mkdir(exist_ok=True)
    (clone.root / link).symlink_to(elsewhere)
    commit(clone)
    assert f"{link} is a committed link that leaves the workspace" in clone.build(expect=2).err
    assert list(elsewhere.iterdir()) == []


def test_the_user_may_link_the_state_to_another_disk(clone, tmp_path):
    commit(clone)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (clone.root / ".rvwheels").symlink_to(elsewhere)
    clone.build(expect=2)
    assert len(list(elsewhere.glob("runs/*/*.record.json"))) == 1


def test_a_committed_answer_of_a_slurm_job_is_never_loaded(clone):
    write_files(clone.root, {".rvwheels/slurm/old/job.answer": "not from a job"})
    commit(clone)
    assert "only a Slurm job may write" in clone.build("tiny", "--executor=slurm", expect=2).err
