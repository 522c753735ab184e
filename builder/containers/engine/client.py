"""The one interface to Docker and Podman. Every container belongs to a run, and ends with it."""

import os
import resource
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.utils import kwargs_from_env
from requests import RequestException

from builder.containers.engine.container import (
    GUEST,
    STARTED_LABEL,
    Container,
    Mount,
    StoppedError,
    network_settings,
)
from builder.containers.engine.service import end_monitors, find_socket, private_podman
from builder.errors import NotReadyError

API_TIMEOUT = 1800
OWNER_LABEL = "rvwheels.owner"
RUN_LABEL = "rvwheels.run"

ENGINE_ERRORS = (DockerException, RequestException)

# A commit keeps the entry point, so it has to be one that runs any command.
_ENTRY_POINT = ["/usr/bin/env"]
# As process 1, the shell reaps what a build orphans.
_IDLE = ["/bin/sh", "-c", "while :; do sleep 86400 & wait; done"]


@dataclass
class StopScope:
    """Containers that can be stopped together, from any thread."""

    parent: "StopScope | None" = None
    reason: str | None = None
    containers: set[str] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def lineage(self) -> list["StopScope"]:
        return [self, *self.parent.lineage()] if self.parent else [self]

    def raise_if_stopped(self) -> None:
        for scope in self.lineage():
            if scope.reason:
                raise StoppedError(scope.reason)


@dataclass(frozen=True)
class Engine:
    api: Any
    host: str
    private: bool
    is_podman: bool
    rootless: bool
    labels: dict[str, str]
    scope: StopScope

    @property
    def leaves_foreign_files(self) -> bool:
        """Whether what root writes in a container belongs to someone else than the caller."""
        return not self.rootless and os.geteuid() != 0

    def subscope(self) -> "Engine":
        return replace(self, scope=StopScope(self.scope))

    def stop(self, reason: str) -> None:
        """Kill this scope's containers; their commands, and any new ones, raise StoppedError."""
        with self.scope.lock:
            self.scope.reason = self.scope.reason or reason
            running = list(self.scope.containers)
        for container in running:
            with suppress(*ENGINE_ERRORS):
                self.api.kill(container)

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

    def create(
        self, image: str, mounts: Sequence[Mount], *, network: bool, memory: int | None = None, **options: Any
    ) -> str:
        config = self.api.create_host_config(
            binds=[f"{mount.source}:{mount.target}:{'rw' if mount.writable else 'ro'}" for mount in mounts],
            network_mode="host" if network else "none",
            cap_drop=["MKNOD", "NET_RAW"],
            security_opt=["no-new-privileges", "label=disable"],
            log_config={"type": "none"},
            mem_limit=memory,
            memswap_limit=memory,
            ulimits=[{"Name": name, "Soft": most, "Hard": most} for name, most in self.ulimits().items()],
        )
        created = self.api.create_container(
            image,
            host_config=config,
            labels=self.labels,
            hostname=None if network else "rvwheels",
            use_config_proxy=False,
            stop_signal="SIGKILL",  # Podman's forced removal would first wait ten seconds for a polite end
            **options,
        )
        return str(created["Id"])

    @contextmanager
    def container(
        self, image: str, mounts: Sequence[Mount] = (), *, network: bool = False, memory: int | None = None
    ) -> Iterator[Container]:
        self.scope.raise_if_stopped()
        shared, env = network_settings() if network else ([], {})
        everything = [GUEST, *shared, *mounts]
        created = self.create(
            image,
            everything,
            network=network,
            memory=memory,
            entrypoint=_ENTRY_POINT,
            command=_IDLE,
            user="0:0",
        )
        with self.adopted(created, mounts) as container:
            self.api.start(created)
            yield replace(container, env=env)

    @contextmanager
    def adopted(self, container_id: str, mounts: Sequence[Mount] = ()) -> Iterator[Container]:
        """Take charge of a container: it is stopped with this scope, and removed at the end."""
        for scope in self.scope.lineage():
            with scope.lock:
                scope.containers.add(container_id)
        container = Container(self.api, container_id, raise_if_stopped=self.scope.raise_if_stopped)
        try:
            yield container
        finally:
            written = [mount.target for mount in mounts if mount.writable and mount.hand_back]
            if written and self.leaves_foreign_files:
                self._hand_back(container_id, written)
            self.remove(container_id)
            for scope in self.scope.lineage():
                with scope.lock:
                    scope.containers.discard(container_id)

    def _hand_back(self, container_id: str, folders: Sequence[str]) -> None:
        with suppress(*ENGINE_ERRORS):
            self.api.start(container_id)  # it may have been killed
            command = ["chown", "-hR", f"{os.getuid()}:{os.getgid()}", *folders]
            Container(self.api, container_id).run(command, lambda _: None)

    def remove(self, container_id: str) -> None:
        with suppress(NotFound):
            self.api.remove_container(container_id, force=True, v=True)
        if self.private:
            end_monitors(container_id)


def engine_problem(error: Exception) -> NotReadyError:
    cause = getattr(error, "explanation", None) or error
    return NotReadyError(f"the container engine failed: {cause}", "run `rvwheels doctor`")


@contextmanager
def connect(owner: str, run: str) -> Iterator[Engine]:
    with ExitStack() as stack:
        existing = find_socket()
        if existing is None and (chosen := os.environ.get("DOCKER_HOST")):
            raise NotReadyError(f"nothing answers at DOCKER_HOST={chosen}", "start that engine, or unset it")
        host = existing or stack.enter_context(private_podman())
        try:
            settings = kwargs_from_env(environment={**os.environ, "DOCKER_HOST": host})
            api = stack.enter_context(
                docker.APIClient(timeout=API_TIMEOUT, max_pool_size=64, **_version(existing), **settings)
            )
            is_podman = existing is None or "Podman" in str(api.version().get("Components"))
            rootless = os.geteuid() != 0 and (
                existing is None or "rootless" in str(api.info()["SecurityOptions"])
            )
            labels = {OWNER_LABEL: owner, RUN_LABEL: run, STARTED_LABEL: "yes"}
            yield Engine(api, host, existing is None, is_podman, rootless, labels, StopScope())
        except ENGINE_ERRORS as error:
            raise engine_problem(error) from error


def _version(existing: str | None) -> dict[str, Any]:
    # Asking Podman for its version takes longer than starting it.
    return {"version": "auto" if existing else "1.41"}
