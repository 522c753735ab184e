import os
import signal

import platformdirs
import pytest
from hypothesis import settings

from builder.disk import listed
from builder.sources.index.listing import forget_listings

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# What a CI runner sets must not reach the commands under test.
for name in [name for name in os.environ if name.startswith("GITHUB_")]:
    del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def no_user_settings(tmp_path_factory):
    """Hide the developer's settings for rvwheels, and keep those for pip, git and the engine."""
    folder = tmp_path_factory.mktemp("config")
    for entry in listed(platformdirs.user_config_path()):
        if entry.name != "rvwheels":
            (folder / entry.name).symlink_to(entry)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(folder))
        yield


@pytest.fixture(autouse=True)
def no_registry(monkeypatch):
    """A test that pulls the official image, or a Rust toolchain, runs a server of its own."""
    monkeypatch.setenv("RUSTUP_DIST_SERVER", "http://127.0.0.1:9")
    monkeypatch.setenv("RVWHEELS_MANYLINUX_IMAGE", f"127.0.0.1:9/manylinux@sha256:{'0' * 64}")


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Each test starts with an empty cache. tests/builds overrides this with one that holds the image."""
    monkeypatch.setenv("RVWHEELS_CACHE", str(tmp_path_factory.mktemp("cache")))
    forget_listings()
