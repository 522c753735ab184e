"""A run's hold on the machine: its engine and scratch folder, and the clean-up after killed runs."""

import fcntl
import platform
import secrets
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from docker.errors import APIError

from builder.cache import RUNS, is_alive, key_of, lock_for
from builder.containers import REPOSITORY
from builder.containers.engine.client import OWNER_LABEL, RUN_LABEL, Engine, connect
from builder.containers.engine.container import STARTED_LABEL, Mount
from builder.containers.engine.host import Check, Consent, raise_unless_ready, repair_host
from builder.errors import InputError, NotReadyError

SNAPSHOTS = f"{REPOSITORY}/snapshot"

_SLOW_STORAGE = "; its vfs storage copies the image for each container, so switch it to overlay"


@dataclass(frozen=True)
class Session:
    engine: Engine
    cache: Path
    scratch: Path
    say: Callable[[str], None]
    """Tells the user about slow preparations."""

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """A scratch folder that containers may write."""
        folder = self.scratch / secrets.token_hex(4)
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove_folder(self.engine, folder)

    @contextmanager
    def temporary_reference(self) -> Iterator[str]:
        """A name for an image that is not to outlive the run."""
        labels = self.engine.labels
        reference = f"{SNAPSHOTS}:{labels[OWNER_LABEL]}-{labels[RUN_LABEL]}-{secrets.token_hex(4)}"
        try:
            yield reference
        finally:
            with suppress(APIError):
                self.engine.api.remove_image(reference)


@contextmanager
def open_session(
    cache: Path, say: Callable[[str], None], consent: Consent, *, debian_image: bool = False
) -> Iterator[Session]:
    if ":" in str(cache):
        raise InputError(f"{cache}: a container cannot mount a path with a colon", "set RVWHEELS_CACHE")
    # Asking apt for its mirror takes a second, and package lists in the cache show that it has one.
    raise_unless_ready(repair_host(cache, consent, debian_image and not any(cache.glob("apt/*/"))))
    runs, run = cache / RUNS, secrets.token_hex(6)
    owner = key_of(platform.node(), cache)[:12]
    scratch = runs / run
    with lock_for(runs):
        scratch.mkdir(mode=0o700, parents=True)
        lock = (scratch / "lock").open("w")
        fcntl.flock(lock, fcntl.LOCK_EX)
    try:
        with lock, connect(owner, run) as engine:
            _clear_dead_runs(engine, runs)
            try:
                yield Session(engine, cache, scratch, say)
            finally:
                _clear_leftovers(engine, lambda other: other == run)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def try_engine(check: Check) -> Check:
    """Put the engine's check to the proof: a socket or a program that is there may still not work."""
    if check.name != "engine" or not check.ok:
        return check
    try:
        with connect("doctor", "doctor") as engine:
            version = f"{'Podman' if engine.is_podman else 'Docker'} {engine.api.version()['Version']}"
            warning = _SLOW_STORAGE if engine.api.info().get("Driver") == "vfs" else ""
    except NotReadyError as error:
        return Check(check.name, False, error.message)
    return Check(check.name, True, f"{check.detail} ({version}){warning}")


def _clear_dead_runs(engine: Engine, runs: Path) -> None:
    with lock_for(runs):
        if dead := [folder for folder in runs.iterdir() if not is_alive(folder)]:
            _clear_leftovers(engine, lambda run: not is_alive(runs / run))
            for folder in dead:
                _remove_folder(engine, folder)


def _clear_leftovers(engine: Engine, is_over: Callable[[str], bool]) -> None:
    owner = engine.labels[OWNER_LABEL]
    for container in engine.api.containers(all=True, filters={"label": f"{OWNER_LABEL}={owner}"}):
        if container["Labels"].get(STARTED_LABEL) == "yes" and is_over(container["Labels"][RUN_LABEL]):
            engine.remove(container["Id"])
    if is_over(engine.labels[RUN_LABEL]):
        return  # a live run removes its own snapshots
    for image in engine.api.images(name=SNAPSHOTS):
        for reference in image["RepoTags"] or ():
            if reference.startswith(f"{SNAPSHOTS}:{owner}-") and is_over(reference.split("-")[-2]):
                with suppress(APIError):
                    engine.api.remove_image(reference)


def _remove_folder(engine: Engine, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        subprocess.run(["chmod", "-R", "u+rwX", folder], capture_output=True, check=False)
        shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    # Files of another user: only a container can remove them, and any image of ours will do.
    for image in engine.api.images(filters={"label": OWNER_LABEL})[:1]:
        with suppress(APIError), engine.container(image["Id"], [Mount(folder, "/job", writable=True)]) as box:
            box.run(["find", "/job", "-mindepth", "1", "-delete"], lambda _: None)
    shutil.rmtree(folder, ignore_errors=True)
