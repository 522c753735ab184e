"""Today's commands on what 0.2.0 stored."""

import json
import shutil
import subprocess

import pytest

from builder.cache import code_key
from builder.containers.twin import host_tools
from builder.recipe.loading import find_recipe
from builder.record import read_record, write_record
from builder.release import failures
from builder.release.ledger import read_ledger
from builder.sources import debian_mirrors
from builder.workspace import cache_folder, open_workspace
from tests.integration.test_image_prune import api  # noqa: F401
from tests.support.cli import rvwheels
from tests.support.hosted_repository import LEDGER_BRANCH, HostedRepository, git
from tests.support.released import DATA, cut_to

STORED = DATA / "0.2.0"


@pytest.fixture
def hosted(tmp_path, monkeypatch):
    with HostedRepository(tmp_path) as repository:
        for name, value in repository.env.items():
            monkeypatch.setenv(name, value)
        history = (STORED / "farm.fast-export").read_bytes()
        subprocess.run(["git", "-C", repository.bare, "fast-import", "--quiet"], input=history, check=True)
        yield repository


@pytest.fixture
def farm(hosted, tmp_path):
    return hosted.clone(tmp_path / "farm")


def test_a_pending_ledger_is_taken_in_and_added_to(hosted, farm):
    assert rvwheels("ledger", "pull", "--json", cwd=farm).json["pending"]
    (file,) = read_ledger(open_workspace(farm), "tiny").release("1.0").files
    assert (STORED / "delivered" / file.filename).stat().st_size == file.size
    assert rvwheels("matrix", "tiny", cwd=farm).json["include"] == []

    before = git(hosted.bare, "show", f"{LEDGER_BRANCH}:packages/tiny.yaml")
    rvwheels("yank", "tiny==1.0", "--reason=old", "--propose", cwd=farm)
    after = git(hosted.bare, "show", f"{LEDGER_BRANCH}:packages/tiny.yaml")
    assert [line for line in after.splitlines() if "yank-reason: old" not in line] == before.splitlines()
    assert git(hosted.bare, "show", f"{LEDGER_BRANCH}:packages/failed/broken-1.0.json")


def test_a_failed_version_is_read_and_only_the_new_release_gives_it_another_try(farm, monkeypatch):
    monkeypatch.delenv("RVWHEELS_MANYLINUX_IMAGE")  # the farm had no such setting, and nothing is pulled
    rvwheels("ledger", "pull", cwd=farm)
    assert [job["name"] for job in rvwheels("matrix", cwd=farm).json["include"]] == ["broken"]
    workspace = open_workspace(farm)
    broken = find_recipe(workspace.recipes, "broken").at("1.0")
    monkeypatch.setattr(failures, "__version__", "0.1.0")  # as 0.2.0 called itself
    assert failures.standing_failure(workspace, broken, ["cp313"]).problem.startswith("build: ")


def test_a_wheelhouse_is_read_whole_and_published(farm, tmp_path):
    (record,) = shutil.copytree(STORED / "delivered", farm / "wheelhouse").glob("*.json")
    write_record(tmp_path / "again.json", read_record(record))
    stored, again = (json.loads(each.read_text()) for each in (record, tmp_path / "again.json"))
    assert cut_to(stored, again) == stored
    published = rvwheels("publish", "--to=dir:public", "--json", cwd=farm).json
    assert [file["status"] for file in published["files"]] == ["uploaded"]


def test_a_saved_image_loads_with_its_layer_and_its_twin(api):  # noqa: F811
    (layer,) = rvwheels("image", "load", STORED / "tiny.image", "--json").json["layers"]
    assert len(api.inspect_image(layer)["RootFS"]["Layers"]) == 2
    assert (cache_folder() / "twins/toolchain-1/bin/cc1").read_bytes() == b"a compiler" * 100


@pytest.mark.parametrize(
    ("files", "released"),
    [
        (("containers/twin/host_tools.py", "containers/data/uname.c"), "325b9364d99d00af"),
        (("containers/vm/boot.py", "guest/vm/init.sh"), "b359ee0eb8a95d80"),
        (("containers/data/debian.toml",), "d6a471b8af525790"),
    ],
)
def test_what_a_saved_image_holds_is_still_sought_under_its_name(files, released):
    """These files are part of those names. After an edit, an offline machine could not use its tools."""
    assert code_key(*files).startswith(released)


def test_the_hosts_tools_come_from_the_suite_that_is_updated():
    assert host_tools.SUITE == debian_mirrors.SUITE
