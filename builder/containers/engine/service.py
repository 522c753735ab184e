"""Finding a Docker API that is already there, or starting a private Podman service."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.containers.engine.storage import needs_own_storage
from builder.errors import NotReadyError

DOCKER_SOCKET = "/var/run/docker.sock"
START_TIMEOUT = 600
"""On a slow riscv64 machine, the first start takes more than a minute."""

# The service ends when our end of the pipe closes, so it cannot outlive even a `kill -9`.
_UNTIL_STDIN_CLOSES = (
    '"$@" </dev/null & service=$!; exec 3<&0; (read -r _ <&3; kill $service) & wait $service'
)


def find_socket() -> str | None:
    if chosen := os.environ.get("DOCKER_HOST"):
        return (
            chosen if not chosen.startswith("unix://") or _answers(chosen.removeprefix("unix://")) else None
        )
    runtime = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}")
    usual = [DOCKER_SOCKET, f"{runtime}/docker.sock"]
    if not needs_own_storage():
        usual.append(f"{runtime}/podman/podman.sock")
    return next((f"unix://{path}" for path in (*usual, "/run/podman/podman.sock") if _answers(path)), None)


def _answers(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(2)
        try:
            probe.connect(path)
        except OSError:
            return False
    return True


def is_docker_forbidden() -> bool:
    return Path(DOCKER_SOCKET).is_socket() and not os.access(DOCKER_SOCKET, os.W_OK)


def has_apparmor() -> bool:
    with suppress(OSError):
        return Path("/sys/module/apparmor/parameters/enabled").read_text().startswith("Y")
    return False


def needs_runc() -> bool:
    """crun, Podman's default runtime, refuses hybrid cgroups."""
    return not Path("/sys/fs/cgroup/cgroup.controllers").exists()


def can_limit_memory() -> bool:
    """Whether this user's Podman has the cgroup controller. Without root, only systemd can hand it over."""
    cgroups, user = Path("/sys/fs/cgroup"), os.geteuid()
    if needs_runc():
        return user == 0 and (cgroups / "memory").is_dir()
    if user and not Path(f"/run/user/{user}/bus").exists():
        return False
    own = cgroups / f"user.slice/user-{user}.slice/user@{user}.service" if user else cgroups
    return own.is_dir() and "memory" in (own / "cgroup.controllers").read_text().split()


@contextmanager
def private_podman(storage: Path | None = None) -> Iterator[str]:
    """Serve this storage, or the user's own, on a socket that only this user can reach."""
    if not shutil.which("podman"):
        raise NotReadyError(
            "no container engine is running, and Podman is not installed", "run `rvwheels doctor`"
        )
    options = ["--runtime", "runc"] if needs_runc() and shutil.which("runc") else []
    if not Path("/run/systemd/system").exists():
        options += ["--cgroup-manager", "cgroupfs", "--events-backend", "file"]
    if storage:
        options += ["--root", str(storage), "--storage-driver", "overlay"]
    # Not under TMPDIR: the path of a socket may be only about a hundred bytes long.
    with TemporaryDirectory(prefix="rvwheels-", dir="/tmp") as folder, Path(folder, "log").open("w+") as log:
        path = f"{folder}/podman.sock"
        serve = ["podman", *options, "system", "service", "--time", "0", f"unix://{path}"]
        with subprocess.Popen(
            ["sh", "-c", _UNTIL_STDIN_CLOSES, "sh", *serve],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C must leave it running until our containers are removed
        ) as service:
            deadline = time.monotonic() + START_TIMEOUT
            while not _answers(path):
                if service.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    said = log.read().strip() or f"no answer within {START_TIMEOUT} s"
                    raise NotReadyError(f"Podman did not start: {said}", "run `rvwheels doctor`")
                time.sleep(0.01)
            yield f"unix://{path}"


def end_monitors(container_id: str) -> bool:
    """Podman keeps two conmon processes for five minutes after each command, even once its container is gone.

    They wait to clean up what removing the container already has. Podman 4.3, the release tested, has no call
    that ends them, and its `exit_command_delay` can be set only by replacing the user's containers.conf.
    So they are found by their arguments. Returns whether any was.
    """
    found = False
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            program, *arguments = (process / "cmdline").read_bytes().split(b"\0")
            if program.endswith(b"conmon") and {b"--exit-delay", container_id.encode()} <= set(arguments):
                os.kill(int(process.name), signal.SIGKILL)
                found = True
    return found
