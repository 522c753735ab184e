"""The one interface to Docker and Podman. Every container belongs to a run, and ends with it."""

import copy
import os
import platform
import resource
import secrets
import shutil
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import docker
from docker.errors import APIError, DockerException, NotFound
from docker.utils import kwargs_from_env
from requests import RequestException
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from builder.cache import RUNS, key_of
from builder.containers import REPOSITORY
from builder.containers.engine.container import (
    GUEST,
    STARTED_LABEL,
    Container,
    Mount,
    StoppedError,
    TimeLimitError,
    network_settings,
)
from builder.containers.engine.sandbox import Sandbox
from builder.containers.engine.service import (
    can_limit_memory,
    end_monitors,
    find_socket,
    has_apparmor,
    private_podman,
)
from builder.containers.engine.storage import needs_own_storage, own_storage
from builder.errors import NotReadyError
from builder.recipe.values import seconds_of

API_TIMEOUT = 1800
OWNER_LABEL = "rvwheels.owner"
RUN_LABEL = "rvwheels.run"

ENGINE_ERRORS = (DockerException, RequestException)

# Podman fails a question about images with status 500 if another process adds or removes one meanwhile.
_ASK_AGAIN = Retry(
    status=6,
    status_forcelist=[500],
    allowed_methods=["GET"],
    backoff_factor=0.05,
    raise_on_status=False,
    connect=0,
    read=False,
    other=0,
)

# A commit keeps the entry point, so it has to be one that runs any command.
_ENTRY_POINT = ["/usr/bin/env"]
# As process 1, the shell reaps what a build orphans. Its arguments, if any, are a command to run meanwhile.
_IDLE = ["/bin/sh", "-c", '"$@" & while :; do sleep 86400 & wait; done', "sh"]
SNAPSHOTS = f"{REPOSITORY}/snapshot"


def default_memory() -> int:
    """What a container gets without `limits.memory`: a runaway test is killed, and the host goes on."""
    return os.sysconf("SC_PAGE_SIZE") * (os.sysconf("SC_PHYS_PAGES") * 7 // 8)


class Closable(Protocol):
    def close(self) -> None: ...


Kept = TypeVar("Kept", bound=Closable)


@dataclass
class StopScope:
    """Containers that can be stopped together, from any thread."""

    parent: "StopScope | None" = None
    reason: StoppedError | None = None
    containers: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def lineage(self) -> list["StopScope"]:
        return [self, *self.parent.lineage()] if self.parent else [self]


@dataclass(frozen=True)
class Engine:
    """One run's connection to Docker or Podman, and the folders that its containers are given."""

    api: Any
    host: str
    private: bool
    is_podman: bool
    rootless: bool
    labels: dict[str, str]
    scope: StopScope
    cache: Path
    say: Callable[[str], None]
    """Tells the user about slow preparations."""
    is_under_apparmor: bool = False
    """Whether the runtime itself runs under a profile: root's Podman on Ubuntu, and Docker from the snap."""
    has_own_storage: bool = False
    """Whether it keeps its images apart from those of the user's Podman."""
    _kept: dict[type, Closable] = field(default_factory=dict)

    @property
    def scratch(self) -> Path:
        return self.cache / RUNS / self.labels[RUN_LABEL]

    @property
    def leaves_foreign_files(self) -> bool:
        """Whether what root writes in a container belongs to someone else than the caller."""
        return not self.rootless and os.geteuid() != 0

    @property
    def is_stopped(self) -> bool:
        return any(scope.reason for scope in self.scope.lineage())

    def kept(self, kind: type[Kept]) -> Kept:
        """The run's one instance of this class. It is closed when the run ends."""
        return cast(Kept, self._kept.setdefault(kind, kind()))

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()

    def memory_limit(self, wanted: int | None) -> int | None:
        """Docker passes over a limit that the kernel cannot enforce, where Podman starts no container."""
        return wanted or (default_memory() if not self.is_podman or can_limit_memory() else None)

    def stop(self, reason: StoppedError) -> None:
        """Kill this scope's containers; their commands, and any new ones, raise `reason`."""
        with self.scope.lock:
            self.scope.reason = self.scope.reason or reason
            running = list(self.scope.containers)
        for container in running:
            with suppress(*ENGINE_ERRORS):
                self.api.kill(container)

    def raise_if_stopped(self) -> None:
        for scope in self.scope.lineage():
            if scope.reason:
                raise copy.copy(scope.reason)  # each thread gives its own a traceback

    @contextmanager
    def time_limit(self, timeout: str) -> Iterator["Engine"]:
        """Yield this engine such that the containers it starts are all killed once the time is up."""
        limited = replace(self, scope=StopScope(self.scope))
        reason = TimeLimitError(f"timed out after {timeout} (limits.timeout)")
        timer = threading.Timer(seconds_of(timeout), limited.stop, [reason])
        timer.daemon = True
        timer.start()
        try:
            yield limited
        finally:
            timer.cancel()

    def without_time_limit(self) -> "Engine":
        return replace(self, scope=self.scope.lineage()[-1])

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A scratch folder that containers may write."""
        folder = self.scratch / secrets.token_hex(4)
        folder.mkdir()
        try:
            yield folder
        finally:
            self.remove_folder(folder)

    def remove_folder(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if folder.exists():
            subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True, check=False)
            shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        # Files of another user: only a container can remove them, and any image of ours will do.
        for image in self.api.images(filters={"label": OWNER_LABEL})[:1]:
            with (
                suppress(APIError),
                self.container(image["Id"], [Mount(folder, "/job", writable=True)]) as box,
            ):
                box.run(["find", "/job", "-mindepth", "1", "-delete"], lambda _: None)
        shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def temporary_reference(self) -> Iterator[str]:
        """A name for an image that is not to outlive the run."""
        reference = f"{SNAPSHOTS}:{self.labels[OWNER_LABEL]}-{self.labels[RUN_LABEL]}-{secrets.token_hex(4)}"
        try:
            yield reference
        finally:
            with suppress(APIError):
                self.api.remove_image(reference)

    def image_id(self, reference: str) -> str | None:
        try:
            return str(self.api.inspect_image(reference)["Id"])
        except NotFound:
            return None

    def ulimits(self) -> dict[str, int]:
        """Podman's defaults may exceed the caller's hard limits, and then no container starts."""
        wanted = {"nofile": (resource.RLIMIT_NOFILE, 65536), "nproc": (resource.RLIMIT_NPROC, 32768)}
        hard = {name: (resource.getrlimit(kind)[1], most) for name, (kind, most) in wanted.items()}
        limits = {name: most if limit < 0 else min(limit, most) for name, (limit, most) in hard.items()}
        return limits if self.is_podman else {}

    def sandbox(self, mounts: Sequence[Mount], *, network: bool, memory: int | None) -> Sandbox:
        limit = self.memory_limit(memory)
        return Sandbox(mounts, network, limit, memory, self.ulimits(), self.labels, self.is_under_apparmor)

    def create(
        self, image: str, mounts: Sequence[Mount], *, network: bool, memory: int | None = None, **options: Any
    ) -> str:
        sandbox = self.sandbox(mounts, network=network, memory=memory)
        created = self.api.create_container(image, **sandbox.for_the_api(self.api), **options)
        return str(created["Id"])

    @contextmanager
    def container(
        self,
        image: str,
        mounts: Sequence[Mount] = (),
        *,
        network: bool = False,
        memory: int | None = None,
        in_background: Sequence[str] = (),
    ) -> Iterator[Container]:
        self.raise_if_stopped()
        shared, env = network_settings() if network else ([], {})
        everything = [GUEST, *shared, *mounts]
        created = self.create(
            image,
            everything,
            network=network,
            memory=memory,
            entrypoint=_ENTRY_POINT,
            command=[*_IDLE, *in_background],
            user="0:0",
        )
        with self.adopted(created, mounts) as container:
            self.api.start(created)
            yield replace(container, env=env)

    @contextmanager
    def adopted(self, container_id: str, mounts: Sequence[Mount] = ()) -> Iterator[Container]:
        """Take charge of a container: it is stopped with this scope, and removed at the end."""
        with self.stopping(container_id):
            try:
                yield Container(self.api, container_id, raise_if_stopped=self.raise_if_stopped)
            finally:
                written = [mount.target for mount in mounts if mount.writable and mount.hand_back]
                if written and self.leaves_foreign_files:
                    self._hand_back(container_id, written)
                self.remove(container_id)

    @contextmanager
    def stopping(self, container_id: str) -> Iterator[None]:
        """Meanwhile, stopping this scope kills that container too."""
        joined = [scope for scope in self.scope.lineage() if container_id not in scope.containers]
        for scope in joined:
            with scope.lock:
                scope.containers.add(container_id)
        try:
            yield
        finally:
            for scope in joined:
                with scope.lock:
                    scope.containers.discard(container_id)

    def _hand_back(self, container_id: str, folders: Sequence[str]) -> None:
        with suppress(*ENGINE_ERRORS):
            self.api.start(container_id)  # it may have been killed
            command = ["chown", "-hR", f"{os.getuid()}:{os.getgid()}", *folders]
            Container(self.api, container_id).run(command, lambda _: None)

    def remove(self, container_id: str) -> None:
        has_monitors = False
        with suppress(NotFound):
            has_monitors = self.private and bool(self.api.inspect_container(container_id)["ExecIDs"])
            self.api.remove_container(container_id, force=True, v=True)
        if has_monitors and not end_monitors(container_id):
            self.say("warning: Podman's conmon processes were not found, and may stay for five minutes")


def engine_problem(error: Exception) -> NotReadyError:
    cause = getattr(error, "explanation", None) or error
    return NotReadyError(f"the container engine failed: {cause}", "run `rvwheels doctor`")


@contextmanager
def connect(cache: Path, run: str, say: Callable[[str], None]) -> Iterator[Engine]:
    with ExitStack() as stack:
        existing = find_socket()
        if existing is None and (chosen := os.environ.get("DOCKER_HOST")):
            raise NotReadyError(f"nothing answers at DOCKER_HOST={chosen}", "start that engine, or unset it")
        host, has_own_storage = (existing, False) if existing else _start_podman(stack)
        try:
            settings = kwargs_from_env(environment={**os.environ, "DOCKER_HOST": host})
            api = stack.enter_context(
                docker.APIClient(timeout=API_TIMEOUT, max_pool_size=64, **_version(existing), **settings)
            )
            for adapter in api.adapters.values():
                cast(HTTPAdapter, adapter).max_retries = _ASK_AGAIN
            is_podman = existing is None or "Podman" in str(api.version().get("Components"))
            rootless = os.geteuid() != 0 and (
                existing is None or "rootless" in str(api.info()["SecurityOptions"])
            )
            owner = key_of(platform.node(), cache)[:12]
            labels = {OWNER_LABEL: owner, RUN_LABEL: run, STARTED_LABEL: "yes"}
            confined = has_apparmor() and not rootless and (is_podman or _is_from_the_snap(api))
            engine = Engine(
                api,
                host,
                existing is None,
                is_podman,
                rootless,
                labels,
                StopScope(),
                cache,
                say,
                confined,
                has_own_storage,
            )
            yield stack.enter_context(closing(engine))
        except ENGINE_ERRORS as error:
            raise engine_problem(error) from error


def _start_podman(stack: ExitStack) -> tuple[str, bool]:
    """Its address, and whether it has a storage of its own. An old kernel or NFS cannot have that."""
    if needs_own_storage():
        with suppress(NotReadyError):
            return stack.enter_context(private_podman(own_storage())), True
    return stack.enter_context(private_podman()), False


def _is_from_the_snap(api: Any) -> bool:
    return str(api.info()["DockerRootDir"]).startswith("/var/snap/")


def _version(existing: str | None) -> dict[str, Any]:
    # Asking Podman for its version takes longer than starting it.
    return {"version": "auto" if existing else "1.41"}
