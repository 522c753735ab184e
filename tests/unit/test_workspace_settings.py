import os

import pytest

from builder.errors import InputError
from builder.pythons import check_python, oldest_first, prefix_of, serves
from builder.workspace import open_workspace
from tests.support.upstream import pinned, write_files


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("RVWHEELS_") and name != "RVWHEELS_CACHE"]:
        monkeypatch.delenv(name)


def workspace_with(root, settings):
    return open_workspace(write_files(root, {"pyproject.toml": f"\ufeff[tool.rvwheels]\n{settings}"}))


def test_a_flag_beats_a_variable_beats_the_recipe_beats_a_setting_beats_the_default(tmp_path, monkeypatch):
    def chosen(workspace, recipe, image=None, pythons=()):
        return workspace.image_for(recipe, image), workspace.pythons_for(recipe, "debian", pythons)

    recipe = pinned(image="recipe", pythons=["cp311"])
    assert chosen(open_workspace(tmp_path), pinned()) == ("manylinux", ("cp313", "cp314", "cp315"))
    workspace = workspace_with(tmp_path, 'image = "setting"\npythons = ["cp312"]')
    assert chosen(workspace, pinned()) == ("setting", ("cp312",))
    assert chosen(workspace, recipe) == ("recipe", ("cp311",))
    monkeypatch.setenv("RVWHEELS_IMAGE", "variable")
    monkeypatch.setenv("RVWHEELS_PYTHONS", "cp315, cp39")
    assert chosen(open_workspace(tmp_path), recipe) == ("variable", ("cp39", "cp315"))
    assert chosen(open_workspace(tmp_path), recipe, "flag", ("cp314t",)) == ("flag", ("cp314t",))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("extra_indexes = []", 'extra_indexes: unknown setting; did you mean "extra-indexes"'),
        ('pythons = ["3.13"]', "pythons: .* write it like cp313"),
        ("jobs = 0", "jobs: .*greater than 0"),
        ("image = debian", "line 2"),
    ],
)
def test_a_bad_setting_names_the_file_and_the_cause(tmp_path, settings, message):
    with pytest.raises(InputError, match=rf"pyproject\.toml: .*{message}"):
        workspace_with(tmp_path, settings)


@pytest.fixture
def users_file(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder))
    return lambda text: write_files(folder, {"rvwheels/config.toml": text})


@pytest.mark.parametrize("beside", [{}, {"recipes/decoy.yaml": ""}, {"setup.py": ""}])
@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("log-analyzer", "sh evil"),
        ("slurm-python", "sh evil"),
        ("executor", "dask"),
        ("scheduler", "tcp://127.0.0.1:1"),
        ("logs-to", "file:///elsewhere"),
        ("out", "../elsewhere"),
        ("cache-size", "1K"),
    ],
)
def test_a_workspaces_file_can_neither_run_a_command_nor_send_data(tmp_path, beside, key, value):
    usual = open_workspace(write_files(tmp_path, beside)).settings
    workspace = workspace_with(tmp_path, f"{key} = '{value}'")
    assert workspace.settings == usual
    assert workspace.ignored == (key,)


def test_the_users_file_sets_what_a_workspace_cannot_and_yields_in_the_rest(
    tmp_path, users_file, monkeypatch
):
    users_file("\ufefflog-analyzer = 'mine'\r\nimage = 'mine'\r\njobs = 3\r\nextra-indexes = ['private']\r\n")
    own = "log-analyzer = 'theirs'\nimage = 'theirs'\nextra-indexes = ['public']"
    settings = workspace_with(tmp_path, own).settings
    assert (settings.log_analyzer, settings.image, settings.jobs) == ("mine", "theirs", 3)
    assert settings.extra_indexes == ("private", "public")
    monkeypatch.setenv("RVWHEELS_LOG_ANALYZER", "variable")
    assert open_workspace(tmp_path).settings.log_analyzer == "variable"


def test_trust_holds_for_one_folder_that_is_named_in_full(tmp_path, monkeypatch):
    def analyzer(folder):
        return workspace_with(folder, "log-analyzer = 'cat'").settings.log_analyzer

    monkeypatch.setenv("RVWHEELS_TRUSTED_WORKSPACE", str(tmp_path))
    assert (analyzer(tmp_path), analyzer(tmp_path / "clone")) == ("cat", None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RVWHEELS_TRUSTED_WORKSPACE", ".")
    assert analyzer(tmp_path) is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log_analyzer = 'cat'", 'did you mean "log-analyzer"'),
        ("[tool.rvwheels]\njobs = 2", "settings stand at the top"),
        ("jobs = ", "line 1|end of document"),
    ],
)
def test_a_fault_in_the_users_file_names_that_file(tmp_path, users_file, text, message):
    users_file(text)
    with pytest.raises(InputError, match=rf"config\.toml: .*({message})"):
        open_workspace(tmp_path)


def test_a_bad_variable_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_ACCEL", "fast")
    with pytest.raises(InputError, match=r"^RVWHEELS_ACCEL: "):
        open_workspace(tmp_path)


def test_a_workspace_must_be_a_folder(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        open_workspace(tmp_path / "absent")


@pytest.mark.parametrize(
    ("tags", "served"),
    [
        ("cp313-cp313", "cp313"),
        ("cp314-cp314t", "cp314t"),
        ("cp310-abi3", "cp313 cp314"),
        ("py2.py3-none", "cp39 cp313 cp314 cp314t"),
        ("py314-none", "cp314 cp314t"),
        ("cp313-none", "cp313"),
        ("cp314-abi3.abi3t", "cp314 cp314t"),
        ("pp311-pypy311_pp73", ""),
    ],
)
def test_a_wheel_serves_the_pythons_that_its_tags_allow(tags, served):
    pythons = ["cp39", "cp313", "cp314", "cp314t"]
    assert [python for python in pythons if serves(f"x-1-{tags}-any.whl", python)] == served.split()


@pytest.mark.parametrize(
    ("typed", "meant"), [("3.13", "cp313"), ("python3.14t", "cp314t"), ("3.12.4", "cp312")]
)
def test_a_misspelt_python_is_corrected(typed, meant):
    with pytest.raises(ValueError, match=f"write it like {meant}$"):
        check_python(typed)


def test_pythons_sort_by_number_and_know_their_prefix():
    assert oldest_first(["cp314t", "cp310", "cp314", "cp39", "cp310"]) == ("cp39", "cp310", "cp314", "cp314t")
    assert prefix_of("cp314t") == "/opt/python/cp314-cp314t"
