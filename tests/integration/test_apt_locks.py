"""Set-up against the real apt, with private state, while another program holds its locks."""

import fcntl
import subprocess
import threading

import pytest

from builder.containers.engine import host


@pytest.fixture
def state(tmp_path, monkeypatch):
    for folder in ("lists/partial", "archives/partial", "empty"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("status", "sources.list"):
        (tmp_path / file).touch()
    settings = {
        "Dir::State::lists": "lists",
        "Dir::State::status": "status",
        "Dir::State::extended_states": "extended_states",
        "Dir::Cache": "",
        "Dir::Log": "",
        "Dir::Etc::parts": "empty",
        "Dir::Etc::sourcelist": "sources.list",
        "Dir::Etc::sourceparts": "empty",
    }
    (tmp_path / "apt.conf").write_text("".join(f'{key} "{tmp_path / v}";\n' for key, v in settings.items()))
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    return tmp_path


@pytest.mark.parametrize(
    ("lock", "action"), [("lists/lock", "update"), ("archives/lock", "install"), ("lock-frontend", "install")]
)
def test_set_up_waits_for_a_lock_at_which_apt_alone_gives_up(state, monkeypatch, capfd, lock, action):
    # A pattern that matches nothing: apt takes its locks, and installs no package.
    lacking = [host.Check("engine", False, "missing", ("?false",))]
    monkeypatch.setattr(host, "check_host", lambda *_: lacking)
    monkeypatch.setattr(host.os, "geteuid", lambda: 0)  # no sudo, which would drop APT_CONFIG
    with (state / lock).open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert subprocess.run(["apt-get", action], capture_output=True, check=False).returncode == 100
        release = threading.Timer(1.5, fcntl.lockf, [held, fcntl.LOCK_UN])
        release.start()
        host.repair_host(state, lambda _: True)
        assert release.finished.is_set()
    said = capfd.readouterr().err
    assert "waiting for" in said.lower() and "E:" not in said
