import ast
import fcntl
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

import builder
from builder.cache import code_key, folder_once
from builder.disk import sha256_of
from builder.dispatch.dispatcher import open_dispatch
from builder.pipeline import results
from builder.pipeline.plan import Job, Options, PlannedBuild
from builder.recipe.model import PinnedRecipe
from builder.record import FileHash, Inputs, Origin, Record
from builder.record import Tested as Passed
from builder.store.entries import WheelEntry
from builder.store.pruning import prune
from builder.workspace import open_workspace
from tests.support.cli import rvwheels

JOB = Job("cp313", ("cp313",))
PLATFORM = results.Platform("sha256:1", "exact 1")
INPUTS = Inputs(recipe={"name": "a", "version": "1"}, source=Origin(kind="sdist", sha256="1"))


@pytest.fixture
def run(tmp_path):
    with open_dispatch(open_workspace(tmp_path), Options(), print) as opened:
        yield opened


def test_an_entry_is_made_once_by_concurrent_callers_and_again_when_damaged(tmp_path):
    made = []

    def fill(folder):
        made.append(folder)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: folder_once(tmp_path / "entry", fill), range(8)))
    assert len(made) == 1
    (tmp_path / "entry/file").write_text("cut")
    assert (folder_once(tmp_path / "entry", fill) / "file").read_text() == "whole"


def test_a_failure_leaves_no_entry(tmp_path):
    with pytest.raises(ZeroDivisionError):
        folder_once(tmp_path / "entry", lambda _: 1 / 0)
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


@pytest.mark.parametrize("pattern", ["renamed.py", "guest", "__pycache__/*"])
def test_a_code_key_refuses_a_pattern_that_matches_no_file(pattern):
    with pytest.raises(LookupError, match="no file of rvwheels matches"):
        code_key("cache.py", pattern)


def test_every_code_key_names_files_that_exist():
    """Some are computed only in builds that take too long for CI."""
    sources = [file.read_text() for file in Path(builder.__file__).parent.rglob("*.py")]
    nodes = [node for text in sources if "code_key" in text for node in ast.walk(ast.parse(text))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "code_key"]
    keys = {code_key(*map(ast.literal_eval, call.args)) for call in calls}
    assert len(keys) == len(calls) > 5


def test_every_input_changes_the_key_and_a_note_does_not(run, monkeypatch):
    def key(platform=PLATFORM, job=JOB, **changes):
        return results.result_key(run, INPUTS.model_copy(update=changes), platform, job)

    keys = [
        key(),
        key(recipe={"name": "a", "version": "1", "env": {"A": "1"}}),
        key(source=Origin(kind="sdist", sha256="2")),
        key(resources={"r": Origin(kind="git", commit="1")}),
        key(patches=(FileHash(filename="1.patch", sha256="1"),)),
        key(build_tag="1"),
        key(recipe={"name": "a", "version": "1", "test": {"run": "true"}}),
        key(recipe={"name": "a", "version": "1", "audit": {"allow": {"record": "why"}}}),
        key(replace(PLATFORM, digest="sha256:2")),
        key(replace(PLATFORM, acceleration="exact 2")),
        key(job=Job("cp314", ("cp314",))),
    ]
    assert key(recipe={"name": "a", "version": "1", "notes": "new"}) == keys[0]
    monkeypatch.setattr(results, "building_code", lambda *_: "another rvwheels")
    assert len({*keys, key()}) == len(keys) + 1


def test_only_what_can_change_the_bytes_changes_the_build_key(run):
    def keys(run=run, **fields):
        inputs = INPUTS.model_copy(update={"recipe": {"name": "a", "version": "1", **fields}})
        return results.build_key(run, inputs, PLATFORM, JOB), results.result_key(run, inputs, PLATFORM, JOB)

    in_vm = replace(run, options=replace(run.options, test_machine="vm"))
    for build_key, result_key in (
        keys(in_vm),
        keys(test={"run": "true"}),
        keys(audit={"allow": {"record": "why"}}),
    ):
        assert build_key == keys()[0] and result_key != keys()[1]
    assert keys(licenses={"withheld-sources": {"gmp": "why"}}) == keys()
    assert keys(licenses={"files": {"A": "B"}})[0] != keys()[0]


def test_a_corrupt_result_is_not_used(run, tmp_path):
    wheel = tmp_path / "a-1-cp313-cp313-manylinux_2_39_riscv64.whl"
    wheel.write_text("wheel")
    record = Record(
        **dict.fromkeys(("id", "run", "version"), "1"),
        name="a",
        python="cp313",
        status="built",
        queued_at=datetime.now(UTC),
        inputs=Inputs(key="key"),
        tested=[Passed(python="cp313", cpu=None)],
        outputs=[FileHash(filename=wheel.name, sha256=sha256_of(wheel))],
    )
    run.store.put_wheel(WheelEntry.PASSED, "key", wheel, record)
    build = PlannedBuild(PinnedRecipe(name="a", version="1"), "debian", "", ("cp313",))
    (stored,) = results.find_result(run, build, "key")
    stored.write_text("other")
    assert results.find_result(run, build, "key") is None


def fill_cache(cache):
    for age, name in enumerate(["results/new", "ccache/middle", "downloads/old"], 1):
        (cache / name).mkdir(parents=True)
        (cache / name / "file").write_bytes(bytes(1000))
        os.utime(cache / name, (0, 1e9 - age * 100))


def test_prune_removes_what_was_used_longest_ago(tmp_path):
    fill_cache(tmp_path)
    env = {"RVWHEELS_CACHE": tmp_path}
    assert rvwheels("cache", "prune", "--max-size=2K", "--json", env=env).json["removed"] == [
        str(tmp_path / "downloads/old")
    ]
    assert rvwheels("cache", "info", "--json", env=env).json["bytes"] == 2000


def test_prune_spares_what_a_live_run_has_used(tmp_path):
    fill_cache(tmp_path)
    (tmp_path / "runs/1").mkdir(parents=True)
    with (tmp_path / "runs/1/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (tmp_path / "ccache/middle").touch()
        assert [entry.path.name for entry in prune(tmp_path, 0)] == ["old", "new"]
