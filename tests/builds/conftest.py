"""Tests that build in real riscv64 containers."""

from contextlib import closing

import pytest

from tests.support.cli import rvwheels
from tests.support.projects import Yard, warm_cache


@pytest.fixture(scope="session", autouse=True)
def debian_image(tmp_path_factory):
    cache = warm_cache(tmp_path_factory.mktemp("cache"))
    image = rvwheels("image", "prepare", "debian", "--json", env={"RVWHEELS_CACHE": cache}).json
    assert image["acceleration"] == "exact"
    return image


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    cache = warm_cache(tmp_path_factory.mktemp("cache"))
    monkeypatch.setenv("RVWHEELS_CACHE", str(cache))
    return cache


@pytest.fixture(autouse=True)
def no_forges(monkeypatch):
    """Porting fetches what a project names. A test that needs that serves a mirror of its own."""
    monkeypatch.setenv("RVWHEELS_DOWNLOAD_MIRROR", "http://127.0.0.1:9")


@pytest.fixture
def yard(tmp_path):
    with closing(Yard(tmp_path)) as yard:
        yield yard
