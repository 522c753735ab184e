"""Commit 0a55a91 is released: its names and defaults may be added to, and never changed."""

import json
import os

import pytest

from builder import errors
from builder.workspace import open_workspace
from tests.support.released import (
    INTERFACE,
    PUBLIC_MODULES,
    assert_kept,
    named_variables,
    python_facts,
    released,
    released_names,
)
from tests.support.upstream import write_files

SETTINGS = {
    "image": "debian",
    "manylinux-image": "localhost/manylinux:1",
    "pythons": ["cp313", "cp314t"],
    "accel": "off",
    "jobs": 3,
    "out": "built",
    "extra-indexes": ["https://example.org/a", "https://example.org/b"],
    "runner": "large",
    "native-runner": "board",
    "executor": "slurm",
    "scheduler": "tcp://127.0.0.1:8786",
    "worker-wait": "7m",
    "slurm-partition": "batch",
    "slurm-native-partition": "boards",
    "slurm-account": "wheels",
    "slurm-time": "3h",
    "slurm-memory": "8G",
    "slurm-cores": 5,
    "slurm-max-jobs": 9,
    "slurm-python": "python3",
    "logs-to": "file:///tmp/logs",
    "log-analyzer": "tail -n 1",
    "log-analyzer-timeout": "9s",
}


@pytest.mark.parametrize("part", INTERFACE)
def test_released_names_types_defaults_and_choices_are_kept(part):
    assert_kept(f"interface/{part}", INTERFACE[part]())


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_a_public_module_keeps_its_released_names_and_signatures(module):
    assert_kept(f"python/{module}", python_facts(module, released_names(module)))


@pytest.mark.parametrize("name", ["RvwheelsError", "FailedError", "InputError", "NotReadyError"])
def test_an_error_keeps_its_message_and_hint_as_attributes(name):
    error = getattr(errors, name)("what", "what next")
    assert (str(error), error.message, error.hint) == ("what", "what", "what next")


def test_the_code_still_names_every_released_variable():
    assert_kept("interface/variables-read", named_variables())


@pytest.mark.parametrize("given_in", ["the user's file", "a trusted workspace", "variables"])
def test_every_released_setting_is_read(given_in, tmp_path, monkeypatch):
    with_default = [fact for fact in released("interface/settings") if ": default " in fact]
    assert {fact.partition(":")[0].removeprefix("tool.rvwheels.") for fact in with_default} == set(SETTINGS)
    for name in [name for name in os.environ if name.startswith("RVWHEELS_")]:
        monkeypatch.delenv(name)
    lines = [f"{key} = {json.dumps(value)}" for key, value in SETTINGS.items()]
    if given_in == "variables":
        for key, value in SETTINGS.items():
            text = ",".join(value) if isinstance(value, list) else str(value)
            monkeypatch.setenv(f"RVWHEELS_{key.upper().replace('-', '_')}", text)
    elif given_in == "the user's file":
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        write_files(tmp_path, {"rvwheels/config.toml": "\n".join(lines)})
    else:
        monkeypatch.setenv("RVWHEELS_TRUSTED_WORKSPACE", str(tmp_path))
        write_files(tmp_path, {"pyproject.toml": "\n".join(["[tool.rvwheels]", *lines])})
    found = open_workspace(tmp_path).settings.model_dump(mode="json", by_alias=True)
    assert {key: found[key] for key in SETTINGS} == SETTINGS


def test_a_workspace_keeps_its_released_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(tmp_path / "chosen"))
    workspace = open_workspace(tmp_path)
    folders = {name: name for name in ("recipes", "patches", "packages", "wheelhouse")}
    folders |= {"state": ".rvwheels", "runs": ".rvwheels/runs", "cache": "chosen"}
    assert {name: str(getattr(workspace, name).relative_to(tmp_path)) for name in folders} == folders
    monkeypatch.delenv("RVWHEELS_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert open_workspace(tmp_path).cache == tmp_path / "rvwheels"
