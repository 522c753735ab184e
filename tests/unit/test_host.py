"""`doctor`, on hosts that this machine is made to look like."""

from pathlib import Path

import pytest

from builder.containers.engine import emulation, host, storage
from builder.errors import NotReadyError

RISCV_MAGIC = "7f454c460201010000000000000000000200f300"
ARM_MAGIC = "7f454c460201010000000000000000000200b700"


@pytest.mark.parametrize(
    ("state", "magic", "expected"),
    [
        ("enabled", RISCV_MAGIC, emulation.BinfmtEntry("any-name", "POF", Path("/qemu"))),
        ("disabled", RISCV_MAGIC, None),
        ("enabled", ARM_MAGIC, None),
    ],
)
def test_the_handler_is_found_by_its_magic(tmp_path, state, magic, expected):
    (tmp_path / "status").write_text("enabled\n")
    (tmp_path / "any-name").write_text(f"{state}\ninterpreter /qemu\nflags: POF\noffset 0\nmagic {magic}\n")
    assert emulation.find_handler(tmp_path) == expected


def test_a_handler_without_the_f_flag_is_refused_and_nothing_runs_without_consent(tmp_path, monkeypatch):
    monkeypatch.setattr(emulation, "is_native", lambda: False)
    monkeypatch.setattr(emulation, "find_handler", lambda: emulation.BinfmtEntry("qemu", "OC", Path("/qemu")))
    host.debian.find_mirror()  # which only asks apt, and remembers
    monkeypatch.setattr(host.subprocess, "run", lambda *_, **__: pytest.fail("the host was changed"))
    checks = host.repair_host(tmp_path, lambda _: False, debian_image=False)
    with pytest.raises(NotReadyError, match="lacks the F flag") as raised:
        host.raise_unless_ready(checks)
    assert "register-qemu.sh" in raised.value.hint


def test_a_riscv64_host_gets_no_emulation(tmp_path, monkeypatch):
    monkeypatch.setattr(emulation.platform, "machine", lambda: "riscv64")
    checks = {check.name: check for check in host.check_host(tmp_path, debian_image=False)}
    assert checks["qemu"].ok and "binfmt" not in checks


def test_without_apt_the_command_is_printed_and_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(host, "find_socket", lambda: None)
    checks = host.repair_host(tmp_path, lambda _: pytest.fail("it offered to install"), debian_image=False)
    assert "dnf install podman" in " ".join(host.remedies(checks)[0])


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_other_systems_are_told_that_linux_is_needed(tmp_path, monkeypatch, system):
    monkeypatch.setattr(host.sys, "platform", system)
    with pytest.raises(NotReadyError, match="needs Linux") as raised:
        host.raise_unless_ready(host.repair_host(tmp_path, lambda _: pytest.fail("it offered to install")))
    assert not raised.value.hint


def test_the_twins_keyring_is_offered_for_any_image_and_needed_only_for_debian(tmp_path, monkeypatch):
    monkeypatch.setattr(host.debian, "KEYRING", tmp_path / "absent")
    for debian_image in (True, False):
        check = host.check_host(tmp_path, debian_image)[-1]
        assert "debian-archive-keyring" in host.remedies([check])[1]
        assert (check.ok, check.is_needed) == (False, debian_image)


@pytest.mark.parametrize(
    ("offered", "wanted"),
    [("qemu-user-static qemu-user-binfmt", "qemu-user-static"), ("qemu-user-binfmt", "qemu-user-binfmt")],
)
def test_a_dynamic_qemu_is_replaced_with_the_static_one_that_apt_has(tmp_path, monkeypatch, offered, wanted):
    (tmp_path / "qemu-riscv64.conf").write_text(":qemu-riscv64:M::magic:mask:/bin/ls:OPF\n")
    answer = f'case " {offered} " in *" $2 "*) echo "Candidate: 1:10";; *) echo "Candidate: (none)";; esac'
    (tmp_path / "apt-cache").write_text(f"#!/bin/sh\n{answer}\n")
    (tmp_path / "apt-cache").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(host, "_QEMU_CONFIGS", (str(tmp_path),))
    monkeypatch.setattr(emulation, "is_native", lambda: False)
    monkeypatch.setattr(
        emulation, "find_handler", lambda: emulation.BinfmtEntry("qemu", "POF", Path("/bin/ls"))
    )
    checks = {check.name: check for check in host.check_host(tmp_path, debian_image=False)}
    assert checks["qemu"].packages == (wanted,)
    assert "linked dynamically" in checks["binfmt"].detail and checks["binfmt"].command


def test_a_user_who_may_not_use_docker_is_told_of_its_group(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(host, "find_socket", lambda: None)
    monkeypatch.setattr(host, "is_docker_forbidden", lambda: True)
    checks = {check.name: check for check in host.check_host(tmp_path, debian_image=False)}
    assert "docker group" in checks["engine"].detail and "none is running" not in checks["engine"].detail
    assert checks["git"].packages == ("git",)


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ([], True),
        (["data/containers/storage/vfs-images"], True),
        (["data/containers/storage/overlay-images"], False),
        (["config/containers/storage.conf"], False),
        (["data/containers/storage/overlay-images", "data/rvwheels/storage/overlay-images"], True),
    ],
)
def test_rootless_podman_gets_a_storage_apart_unless_the_users_is_fast(
    tmp_path, monkeypatch, paths, expected
):
    monkeypatch.setattr(storage.os, "geteuid", lambda: 1000)
    monkeypatch.setattr(storage, "_SYSTEM_SETTINGS", ())
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    for path in paths:
        (tmp_path / path).mkdir(parents=True)
    assert storage.needs_own_storage() == expected
