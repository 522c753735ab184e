"""What the host lacks, and the commands that would supply it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from builder.containers import DATA
from builder.containers.engine import emulation
from builder.containers.engine.service import DOCKER_SOCKET, find_socket, is_docker_forbidden, needs_runc
from builder.errors import NEEDS_LINUX, NotReadyError
from builder.sources import debian

MIN_FREE_BYTES = 5 * 1024**3

Consent = Callable[[str], bool]
"""Asked with the commands before the host is changed."""

_REGISTER = DATA / "register-qemu.sh"
_WAIT_FOR_APT = DATA / "wait-for-apt.sh"
_WAIT_FOR_DPKG = "-oDPkg::Lock::Timeout=600"
_QEMU_CONFIGS = ("/usr/lib/binfmt.d", "/usr/share/qemu/binfmt.d", "/usr/local/lib/binfmt.d")
_DNF_NAMES = {"qemu-user-static": "qemu-user-static-riscv", "uidmap": "shadow-utils"}
_DNF_NAMES |= {"debian-archive-keyring": "debian-keyring"}


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str
    packages: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    is_needed: bool = True
    """Otherwise builds are only slower without it."""


def check_host(cache: Path, debian_image: bool = True) -> list[Check]:
    """Every image's twin comes from Debian's archive, but only the debian image cannot do without."""
    if sys.platform != "linux":
        return [Check("system", False, NEEDS_LINUX)]
    return [
        _engine(),
        *_emulation(),
        _disk(cache),
        _git(),
        replace(_debian_archive(), is_needed=debian_image),
    ]


def _engine() -> Check:
    if socket := find_socket():
        return Check("engine", True, f"Docker API at {socket}")
    if chosen := os.environ.get("DOCKER_HOST"):
        return Check("engine", False, f"nothing answers at DOCKER_HOST={chosen}; start it, or unset that")
    wanted = {"podman": "podman"} | ({"runc": "runc"} if needs_runc() else {})
    wanted |= {} if os.geteuid() == 0 else {"newuidmap": "uidmap"}
    found = "none is running"
    if is_docker_forbidden():
        found = f"this user may not use {DOCKER_SOCKET}: join the docker group and log in again"
    if missing := tuple(package for program, package in wanted.items() if not shutil.which(program)):
        return Check(
            "engine", False, f"{found}; a private Podman service needs {', '.join(missing)}", missing
        )
    return Check("engine", True, f"{found}; each run starts a private Podman service")


def _emulation() -> Iterator[Check]:
    if emulation.is_native():
        yield Check("qemu", True, "not needed on a riscv64 host")
        return
    handler = emulation.find_handler()
    problem = _problem_with(handler)
    installed = emulation.configured_interpreter(_QEMU_CONFIGS)
    if problem is None or (installed and not emulation.is_dynamic(installed)):
        yield Check("qemu", True, "installed")
    else:
        yield Check("qemu", False, "no static QEMU for riscv64 is installed", (_static_qemu(),))
    if problem:
        yield Check("binfmt", False, problem, (), ("sh", str(_REGISTER), *_QEMU_CONFIGS))
    else:
        yield Check(
            "binfmt", True, f"{handler.name}, flags {handler.flags}" if handler else "riscv64 programs run"
        )


def _problem_with(handler: emulation.BinfmtEntry | None) -> str | None:
    if handler is None:
        return None if emulation.runs_riscv64() else "QEMU is not registered for riscv64 programs"
    if "F" not in handler.flags:
        return f"{handler.name} lacks the F flag, so containers cannot use it"
    if emulation.is_dynamic(handler.interpreter):
        return f"{handler.interpreter} is linked dynamically, so containers cannot use it"
    return None


def _static_qemu() -> str:
    """Newer releases have dropped qemu-user-static. Only there is qemu-user-binfmt static."""
    usual, newer = "qemu-user-static", "qemu-user-binfmt"
    return newer if _is_apt_host() and not _apt_offers(usual) and _apt_offers(newer) else usual


def _apt_offers(package: str) -> bool:
    query = ["apt-cache", "policy", package]
    answer = subprocess.run(
        query, env=os.environ | {"LC_ALL": "C"}, capture_output=True, text=True, check=False
    )
    return bool(re.search(r"Candidate: \d", answer.stdout))


def _git() -> Check:
    if shutil.which("git"):
        return Check("git", True, "installed")
    return Check("git", False, "checkouts, git sources and patches need it", ("git",), is_needed=False)


def _disk(cache: Path) -> Check:
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    detail = f"{free / 1024**3:.1f} GB free for {cache}"
    if free < MIN_FREE_BYTES:
        detail += f"; free {MIN_FREE_BYTES >> 30} GB, run `rvwheels cache prune`, or set RVWHEELS_CACHE"
    return Check("disk", free >= MIN_FREE_BYTES, detail)


def _debian_archive() -> Check:
    present = {
        "apt": shutil.which("apt-get"),
        "dpkg": shutil.which("dpkg-deb"),
        "debian-archive-keyring": debian.KEYRING.is_file(),
        # It knows Debian's default mirror, for hosts whose own apt sources name none.
        "debootstrap": debian.find_mirror(),
    }
    if missing := tuple(package for package, found in present.items() if not found):
        return Check("debian", False, f"the debian image and the twin need {', '.join(missing)}", missing)
    return Check("debian", True, "the Debian archive is configured")


def remedies(checks: Sequence[Check]) -> list[tuple[str, ...]]:
    """The commands for every failed check that has any, as this user would type them."""
    packages = [package for check in checks if not check.ok for package in check.packages]
    commands: list[tuple[str, ...]] = []
    if packages and _is_apt_host():
        commands += [
            ("apt-get", "update"),
            ("apt-get", "install", "-y", "--no-install-recommends", _WAIT_FOR_DPKG, *packages),
        ]
    elif packages and shutil.which("pacman"):
        commands += [("pacman", "-S", *(name for name in packages if name != "uidmap"))]
    elif packages:
        commands += [("dnf", "install", *(_DNF_NAMES.get(name, name) for name in packages))]
    commands += [check.command for check in checks if not check.ok and check.command]
    return commands if os.geteuid() == 0 else [("sudo", *command) for command in commands]


def _is_apt_host() -> bool:
    return Path("/etc/debian_version").exists() and shutil.which("apt-get") is not None


def repair_host(cache: Path, consent: Consent, debian_image: bool = True) -> list[Check]:
    """Check the host, fix what can be fixed if the user agrees, and return the checks as they then stand."""
    checks = check_host(cache, debian_image)
    commands = remedies(checks)
    installable = _is_apt_host() or not any(check.packages for check in checks)
    if not commands or not installable or not consent("\n".join(map(shlex.join, commands))):
        return checks
    if "update" in commands[0]:
        # One broken apt source must not stand in the way when the others have the packages.
        _run_remedy(commands[0])
        # Only now does apt know under which name it has QEMU.
        commands = [each for each in remedies(check_host(cache, debian_image)) if each != commands[0]]
    for command in commands:
        if (code := _run_remedy(command)) and _failed(checks):
            raise NotReadyError(f"`{shlex.join(command)}` exited with code {code}")
    debian.find_mirror.cache_clear()
    return check_host(cache, debian_image)


def _run_remedy(command: Sequence[str]) -> int:
    if "apt-get" in command:
        subprocess.run(["sh", _WAIT_FOR_APT], check=False)
    quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
    return subprocess.run(command, env=quiet, stdout=sys.stderr, check=False).returncode


def _failed(checks: Sequence[Check]) -> list[Check]:
    return [check for check in checks if check.is_needed and not check.ok]


def raise_unless_ready(checks: Sequence[Check]) -> None:
    if failed := _failed(checks):
        commands = "".join(f"\n  {shlex.join(command)}" for command in remedies(failed))
        offer = "pass --yes to have this run, or run it yourself:" if _is_apt_host() else "run:"
        raise NotReadyError(
            "this machine is not ready" + "".join(f"\n  {check.name}: {check.detail}" for check in failed),
            offer + commands if commands else None,
        )
