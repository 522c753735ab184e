import pytest
import yaml

from builder.authoring.init import init_workspace
from builder.errors import InputError
from builder.release.matrix import plan_matrix
from builder.workspace import open_workspace
from tests.support.action_runner import ROOT, load
from tests.support.upstream import write_files


@pytest.mark.parametrize("name", ["build.yml", "nightly.yml", "update.yml", "yank.yml"])
def test_a_new_workflow_starts_like_ours_and_gives_it_all_that_it_needs(tmp_path, name):
    init_workspace(tmp_path, "someone/tools@v1")
    own, ours = (load(root / ".github/workflows" / name) for root in (tmp_path, ROOT))
    [job], interface = own["jobs"].values(), ours["on"].pop("workflow_call")
    assert job["uses"] == f"someone/tools/.github/workflows/{name}@v1"
    assert own["on"] == ours["on"]
    assert job.get("with", {}) == {key: f"${{{{ inputs.{key} }}}}" for key in interface.get("inputs", {})}
    assert job["secrets"].keys() == interface["secrets"].keys()
    needed = {pair for inner in ours["jobs"].values() for pair in inner["permissions"].items()}
    assert job["permissions"] == dict(sorted(needed))  # "write" sorts last
    assert "main" not in yaml.dump(own)


def test_what_exists_stays_and_a_second_run_changes_nothing(tmp_path):
    write_files(tmp_path, {"README.md": "mine", ".gitignore": "a\r\n/wheelhouse"})
    assert init_workspace(tmp_path, "a/b@c").kept == ["README.md"]
    assert init_workspace(tmp_path, "a/b@c").written == []
    assert (tmp_path / "README.md").read_text() == "mine"
    assert (tmp_path / ".gitignore").read_bytes() == b"a\r\n/wheelhouse\r\n.rvwheels/\r\n"
    assert plan_matrix(open_workspace(tmp_path)).jobs == ()


@pytest.mark.parametrize("uses", ["a/b", "a/b@c\nrun: x", "https://github.com/a/b@c"])
def test_a_bad_address_writes_nothing(tmp_path, uses):
    with pytest.raises(InputError, match="--uses"):
        init_workspace(tmp_path / "new", uses)
    assert not (tmp_path / "new").exists()
