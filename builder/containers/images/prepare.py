"""Getting an image ready by its name: built, pulled or already there."""

import queue
import subprocess
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

from docker.errors import APIError

from builder.cache import key_of
from builder.containers import REPOSITORY
from builder.containers.engine.client import ENGINE_ERRORS, Engine
from builder.containers.engine.storage import users_image_id
from builder.containers.facts import Image
from builder.containers.images.names import reference_of
from builder.containers.images.store import image_once, probe
from builder.errors import CannotPullError, NotReadyError
from builder.image_kinds import AUTO, DEBIAN, MANYLINUX, kind_of
from builder.workspace import Settings

FIRST_ANSWER_TIMEOUT = 25
LOADED = f"{REPOSITORY}/loaded"
"""Where `image load` puts an image that came from a registry."""


def prepare_named(engine: Engine, name: str, settings: Settings, *, refresh: bool = False) -> Image:
    """For a command that plans no builds, and so can settle `auto` on the spot."""
    if name == AUTO:
        try:
            return prepare_named(engine, MANYLINUX.name, settings, refresh=refresh)
        except CannotPullError as error:
            engine.say(f"using the debian image: {error.message}")
            name = DEBIAN.name
    return prepare_image(engine, name, reference_of(name, settings), refresh=refresh)


def prepare_image(engine: Engine, name: str, reference: str, *, refresh: bool = False) -> Image:
    if engine.has_own_storage and not kind_of(name).is_built_in and not refresh:
        _copy_users_image(engine, reference)
    if kind_of(name).is_built_in:
        image_id = image_once(engine, reference, lambda: _build_debian(engine, reference), refresh=refresh)
    elif not refresh and not engine.image_id(reference) and (loaded := _loaded(engine, name, reference)):
        return loaded
    else:
        image_id = image_once(engine, reference, lambda: _pull(engine, name, reference), refresh=refresh)
    details = engine.api.inspect_image(image_id)
    # Docker's containerd store states none for a foreign platform of a multi-platform image.
    machine = details.get("Architecture") or probe(engine, image_id, name).machine
    if machine != "riscv64":
        raise NotReadyError(f"image {reference} is for {machine}, not riscv64")
    digest = _digest(name, reference, image_id, details.get("RepoDigests") or ())
    return Image(name, reference, image_id, digest, probe(engine, image_id, name))


def _copy_users_image(engine: Engine, reference: str) -> None:
    """An image that the user has built or pulled counts, although it is in another storage."""
    # A copy would lose its digest, and the registry has those very bytes.
    if "@" in reference or users_image_id(reference) in (None, engine.image_id(reference)):
        return
    engine.say(f"copying {reference} from your own Podman storage")
    with subprocess.Popen(["podman", "save", "--quiet", "--", reference], stdout=subprocess.PIPE) as saving:
        assert saving.stdout
        events = list(engine.api.load_image(iter(partial(saving.stdout.read, 1 << 20), b"")))
    if saving.returncode or any("error" in event for event in events):
        raise NotReadyError(f"cannot copy {reference} from your own Podman storage")


def loaded_name(reference: str, digest: str) -> str:
    return f"{LOADED}:{key_of(reference)[:16]}-{digest.removeprefix('sha256:')}"


def _loaded(engine: Engine, name: str, reference: str) -> Image | None:
    start = loaded_name(reference, "")
    for image in sorted(engine.api.images(name=LOADED), key=lambda image: -image["Created"]):
        for tag in image["RepoTags"] or ():
            if tag.startswith(start):
                digest = f"sha256:{tag.removeprefix(start)}"
                return Image(name, reference, image["Id"], digest, probe(engine, image["Id"], name))
    return None


def _build_debian(engine: Engine, reference: str) -> None:
    from builder.containers.images.debian import build_debian_image

    build_debian_image(engine, reference)


def _digest(name: str, reference: str, image_id: str, from_registries: Sequence[str]) -> str:
    if "@" in reference:
        return reference.partition("@")[2]
    is_local = kind_of(name).is_built_in or reference.startswith("localhost/") or not from_registries
    return image_id if is_local else from_registries[0].partition("@")[2]


def _pull(engine: Engine, name: str, reference: str) -> None:
    engine.say(f"pulling {reference}")
    events: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

    def read_events() -> None:
        try:
            for event in engine.api.pull(reference, stream=True, decode=True, platform="linux/riscv64"):
                events.put(event)
        except ENGINE_ERRORS as error:
            events.put({"error": str(error.explanation if isinstance(error, APIError) else error)})
        finally:
            events.put(None)

    # In a thread: behind a firewall that drops packets, the engine would wait for minutes.
    threading.Thread(target=read_events, daemon=True).start()
    try:
        event = events.get(timeout=FIRST_ANSWER_TIMEOUT)
    except queue.Empty:
        event = {"error": f"no answer from the registry in {FIRST_ANSWER_TIMEOUT} seconds"}
    while event is not None:
        if "error" in event:
            advice = "--image debian needs no registry"
            raise CannotPullError(f"cannot pull image {name}: {event['error']}", advice)
        if event.get("status") in ("Download complete", "Pull complete"):
            engine.say(f"{event.get('id', 'layer')}: {event['status'].lower()}")
        event = events.get()
