"""One running container, and what it sees of the host."""

import os
import re
import shutil
import ssl
import tarfile
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from builder.errors import FailedError, NotReadyError, RvwheelsError

HOME = "/opt/rvwheels"
"""Everything that rvwheels adds to a container, read-only, lies under this folder."""
Sink = Callable[[bytes], object]

STARTED_LABEL = "rvwheels.started"
"""`yes` on our containers, `no` on our images: a user's own container inherits an image's labels."""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    writable: bool = False
    hand_back: bool = True
    """Whether what root wrote there is given to the calling user at the end."""


GUEST = Mount(Path(__file__).parents[2] / "guest", f"{HOME}/guest")

CERTIFICATE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_MEMORY_EVENTS = ("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
"""In version 2 of cgroups, and in version 1."""
# A QEMU built with GLib before 2.76 forks without taking the lock of GLib's own allocator. The child of
# a program with threads then waits for ever, now and then (QEMU issue 285).
_FORK_SAFE_QEMU = {"G_SLICE": "always-malloc"}


def network_settings() -> tuple[list[Mount], dict[str, str]]:
    """The host's certificate authorities and proxies. A proxy address that holds a password stays outside."""
    env = {name: os.environ[name] for name in _PROXY_VARIABLES if "@" not in os.environ.get(name, "@")}
    candidates = [*map(os.environ.get, CERTIFICATE_VARIABLES), ssl.get_default_verify_paths().cafile]
    bundle = next((Path(path) for path in candidates if path and Path(path).is_file()), None)
    if bundle is None:
        return [], env
    mount = Mount(bundle.resolve(), f"{HOME}/certificates.pem")
    return [mount], env | dict.fromkeys((*CERTIFICATE_VARIABLES, "CARGO_HTTP_CAINFO"), mount.target)


class StoppedError(RvwheelsError):
    """The container was ended from outside."""


class TimeLimitError(StoppedError):
    """By `limits.timeout`."""


class CancelledError(StoppedError):
    """By an interrupt. Its job has not failed."""


class CommandError(FailedError):
    """A command of a build or a test exited with `code`."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message)
        self.code = code


class TestScriptError(CommandError):
    """The command was the recipe's or the project's test script."""


class LibraryError(CommandError):
    """The command built a library."""

    def __init__(self, message: str, code: int, library: str) -> None:
        super().__init__(message, code)
        self.library = library


@dataclass(frozen=True)
class Container:
    api: Any
    id: str
    env: Mapping[str, str] = field(default_factory=dict)
    """Given to each command instead of the container itself, so that a commit does not keep it."""
    raise_if_stopped: Callable[[], None] = lambda: None

    def run(
        self, command: Sequence[str], sink: Sink, env: Mapping[str, str] | None = None, cwd: str | None = None
    ) -> int:
        """Run a command, stream both of its outputs to `sink`, and return its exit code."""
        try:
            variables = {**_FORK_SAFE_QEMU, **self.env, **(env or {})}
            process = self.api.exec_create(self.id, list(command), environment=variables, workdir=cwd)["Id"]
            stream = self.api.exec_start(process, stream=True)
            try:
                for chunk in stream:
                    sink(chunk)
            finally:
                with suppress(OSError):
                    stream.close()
                # The SDK leaves the response to the garbage collector, and has no public way to it.
                # pyproject.toml bounds the SDK for this line, which raises if the attribute is gone.
                stream._response.close()
            while (state := self.api.exec_inspect(process))["Running"]:
                self.raise_if_stopped()
                time.sleep(0.01)
        finally:
            self.raise_if_stopped()
        return int(state["ExitCode"])

    def output(self, command: Sequence[str], purpose: str, env: Mapping[str, str] | None = None) -> str:
        """Run one of our own commands, which has no reason to fail on a sound machine."""
        chunks: deque[bytes] = deque(maxlen=4096)
        code = self.run(command, chunks.append, env)
        text = b"".join(chunks).decode(errors="replace")
        if code:
            raise NotReadyError(f"cannot {purpose}: exit code {code}\n" + "\n".join(text.splitlines()[-15:]))
        return text

    def copy_out(self, path: str, target: Path) -> None:
        """Copy one regular file of the image to the host."""
        with TemporaryFile() as spool:
            spool.writelines(self.api.get_archive(self.id, path)[0])
            spool.seek(0)
            with tarfile.open(fileobj=spool) as archive:
                member = archive.next()
                source = archive.extractfile(member) if member and member.isfile() else None
                if source is None:
                    raise NotReadyError(f"{path} in the image is not a regular file")
                with target.open("wb") as file:
                    shutil.copyfileobj(source, file)

    def commit(self, reference: str) -> None:
        repository, _, tag = reference.rpartition(":")
        changes = f'CMD ["/bin/bash"]\nLABEL {STARTED_LABEL}=no'
        # Rootless Podman on cgroup v1 cannot pause. Nor is there a need: the last command has ended.
        self.api.commit(self.id, repository=repository, tag=tag, changes=changes, pause=False)

    def was_out_of_memory(self) -> bool:
        """Podman sets its flag only once the container has ended, so the kernel's own count is read too."""
        state = self.api.inspect_container(self.id)["State"]
        if state.get("OOMKilled") or not state.get("Running"):
            return bool(state.get("OOMKilled"))
        chunks: list[bytes] = []
        self.run(["cat", *_MEMORY_EVENTS], chunks.append)
        return bool(re.search(rb"^oom_kill [1-9]", b"".join(chunks), re.MULTILINE))
