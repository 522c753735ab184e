"""What the host lacks, and the commands that would supply it."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from builder.containers import DATA
from builder.containers.engine import emulation
from builder.containers.engine.service import find_socket, needs_runc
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
    return [_engine(), *_emulation(), _disk(cache), replace(_debian_archive(), is_needed=debian_image)]


def _engine() -> Check:
    if socket := find_socket():
        return Check("engine", True, f"Docker API at {socket}")
    if chosen := os.environ.get("DOCKER_HOST"):
        return Check("engine", False, f"nothing answers at DOCKER_HOST={chosen}; start it, or unset that")
    wanted = {"podman": "podman"} | ({"runc": "runc"} if needs_runc() else {})
    wanted |= {} if os.geteuid() == 0 else {"newuidmap": "uidmap"}
    if missing := tuple(package for program, package in wanted.items() if not shutil.which(program)):
        return Check(
            "engine", False, f"none is running, and a private one needs {', '.join(missing)}", missing
        )
    return Check("engine", True, "none is running; each run starts a private Podman service")


def _emulation() -> Iterator[Check]:
    if emulation.is_native():
        yield Check("qemu", True, "not needed on a riscv64 host")
        return
    handler = emulation.handler_flags()
    works = handler is not None or emulation.runs_riscv64()
    has_qemu = any(Path(folder, "qemu-riscv64.conf").is_file() for folder in _QEMU_CONFIGS)
    if has_qemu or (works and (handler is None or "F" in handler[1])):
        yield Check("qemu", True, "installed")
    else:
        yield Check("qemu", False, "no static QEMU for riscv64 is installed", ("qemu-user-static",))
    register = ("sh", str(_REGISTER), *_QEMU_CONFIGS)
    if handler and "F" not in handler[1]:
        yield Check(
            "binfmt", False, f"{handler[0]} lacks the F flag, so containers cannot use it", (), register
        )
    elif works:
        yield Check(
            "binfmt", True, f"{handler[0]}, flags {handler[1]}" if handler else "riscv64 programs run"
        )
    else:
        yield Check("binfmt", False, "QEMU is not registered for riscv64 programs", (), register)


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
    for command in commands:
        if "apt-get" in command:
            subprocess.run(["sh", _WAIT_FOR_APT], check=False)
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        done = subprocess.run(command, env=quiet, stdout=sys.stderr, check=False)
        # One broken apt source must not stand in the way when the others have the packages.
        if done.returncode and command[-1] != "update" and _failed(checks):
            raise NotReadyError(f"`{shlex.join(command)}` exited with code {done.returncode}")
    debian.find_mirror.cache_clear()
    return check_host(cache, debian_image)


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
