"""Opening the engine for a run, and clearing away what it and killed runs leave behind."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from docker.errors import APIError

from builder.cache import RUNS, is_alive, live_run, lock_for
from builder.containers.engine.client import OWNER_LABEL, RUN_LABEL, SNAPSHOTS, Engine, connect
from builder.containers.engine.container import STARTED_LABEL
from builder.containers.engine.host import Check, Consent, raise_unless_ready, repair_host
from builder.containers.engine.watchdog import if_killed
from builder.errors import InputError, NotReadyError

_SLOW_STORAGE = "; its vfs storage copies the image for each container, which is slow"
# Through variables, so that `pkill -9 -f rvwheels` does not match the waiting shell.
_CLEAR_LATER = 'exec "$PYTHON" -P -m "$MODULE"'


@contextmanager
def open_engine(
    cache: Path, say: Callable[[str], None], consent: Consent, *, debian_image: bool = False
) -> Iterator[Engine]:
    if ":" in str(cache):
        raise InputError(f"{cache}: a container cannot mount a path with a colon", "set RVWHEELS_CACHE")
    raise_unless_ready(repair_host(cache, consent, debian_image and not any(cache.glob("apt/*/"))))
    with live_run(cache) as scratch, connect(cache, scratch.name, say) as engine:
        _clear_dead_runs(engine)
        # The time limits are kept by this process, so no container may outlive it.
        with if_killed(_CLEAR_LATER, {"PYTHON": sys.executable, "MODULE": __name__, "RUN": str(scratch)}):
            try:
                yield engine
            finally:
                _clear_own(engine, scratch.name)


def try_engine(check: Check, cache: Path) -> Check:
    """Put the engine's check to the proof: a socket or a program that is there may still not work."""
    if check.name != "engine" or not check.ok:
        return check
    try:
        with connect(cache, "doctor", lambda _: None) as engine:
            version = f"{'Podman' if engine.is_podman else 'Docker'} {engine.api.version()['Version']}"
            warning = _SLOW_STORAGE if engine.api.info().get("Driver") == "vfs" else ""
    except NotReadyError as error:
        return Check(check.name, False, error.message)
    return Check(check.name, True, f"{check.detail} ({version}){warning}")


def _clear_own(engine: Engine, run: str) -> None:
    try:
        _clear_leftovers(engine, lambda other: other == run)
    except KeyboardInterrupt:  # only the first signal raises, so the second attempt gets to its end
        _clear_leftovers(engine, lambda other: other == run)
        raise


def _clear_dead_runs(engine: Engine) -> None:
    runs = engine.cache / RUNS
    with lock_for(runs):
        if dead := [folder for folder in runs.iterdir() if not is_alive(folder)]:
            _clear_leftovers(engine, lambda run: not is_alive(runs / run))
            for folder in dead:
                engine.remove_folder(folder)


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


def _clear_after_kill(killed: Path) -> None:
    """Runs in a process of its own, once the run with this scratch folder has died."""
    cache = killed.parents[1]
    with live_run(cache) as scratch, connect(cache, scratch.name, lambda _: None) as engine:
        _clear_leftovers(engine, lambda run: run == killed.name)
        _clear_dead_runs(engine)


if __name__ == "__main__":
    _clear_after_kill(Path(os.environ["RUN"]))
