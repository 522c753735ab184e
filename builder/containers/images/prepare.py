"""Getting an image ready by its name: built, pulled or already there."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from docker.errors import APIError
from filelock import FileLock, Timeout
from pydantic import ValidationError

from builder.cache import code_key, key_of
from builder.containers import REPOSITORY
from builder.containers.engine.client import ENGINE_ERRORS, Engine
from builder.containers.engine.container import GUEST
from builder.containers.facts import Image, ImageFacts
from builder.containers.twin.table import twin_table
from builder.disk import write_atomically
from builder.errors import NotReadyError

FIRST_ANSWER_TIMEOUT = 25
LOADED = f"{REPOSITORY}/loaded"
"""Where `image load` puts an image that came from a registry."""
_WITH_ANY_PYTHON = 'for p in /opt/python/cp31*/bin/python; do [ -x "$p" ] && exec "$p" -IB "$@"; done; exit 9'


def prepare_image(engine: Engine, name: str, reference: str, *, refresh: bool = False) -> Image:
    if name == "debian":
        image_id = image_once(engine, reference, lambda: _build_debian(engine, reference), refresh=refresh)
    elif not refresh and not engine.image_id(reference) and (loaded := _loaded(engine, name, reference)):
        return loaded
    else:
        image_id = image_once(engine, reference, lambda: _pull(engine, name, reference), refresh=refresh)
    details = engine.api.inspect_image(image_id)
    if details["Architecture"] != "riscv64":
        raise NotReadyError(f"image {reference} is for {details['Architecture']}, not riscv64")
    digest = _digest(name, reference, image_id, details.get("RepoDigests") or ())
    return Image(name, reference, image_id, digest, probe(engine, image_id, name))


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
    is_local = name == "debian" or reference.startswith("localhost/") or not from_registries
    return image_id if is_local else from_registries[0].partition("@")[2]


def image_once(engine: Engine, reference: str, make: Callable[[], None], *, refresh: bool = False) -> str:
    """The id of `reference`, after calling `make` if the engine lacks it."""
    if not refresh and (known := engine.image_id(reference)):
        return known
    # Not in the cache folder: callers with different caches still share one engine.
    lock = FileLock(Path("/tmp", f"rvwheels-{os.getuid()}-{key_of(reference)[:16]}.lock"))
    with suppress(Timeout):
        lock.acquire(timeout=0)
    if not lock.is_locked:
        engine.say(f"waiting for another run that is preparing {reference}")
    while not lock.is_locked:
        engine.raise_if_stopped()
        with suppress(Timeout):
            lock.acquire(timeout=1)
    try:
        if refresh or not engine.image_id(reference):
            make()
    finally:
        lock.release()
    image_id = engine.image_id(reference)
    if image_id is None:
        raise NotReadyError(f"the engine does not list {reference} after it was prepared")
    return image_id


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
            raise NotReadyError(f"cannot pull image {name}: {event['error']}", advice)
        if event.get("status") in ("Download complete", "Pull complete"):
            engine.say(f"{event.get('id', 'layer')}: {event['status'].lower()}")
        event = events.get()


def probe(engine: Engine, image_id: str, name: str, known: ImageFacts | None = None) -> ImageFacts:
    """Whoever has just made the image may know the answer."""
    wanted = [twin.image for twin in twin_table().twins] + [f"wheel:{name}" for name in twin_table().wheels]
    file = engine.cache / "images" / f"{key_of(image_id, wanted, code_key('guest/probe.py'))[:32]}.json"
    if known:
        write_atomically(file, known.model_dump_json())
    try:
        return ImageFacts.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        pass
    chunks: list[bytes] = []
    with engine.container(image_id) as container:
        code = container.run(
            ["sh", "-c", _WITH_ANY_PYTHON, "sh", f"{GUEST.target}/probe.py", *wanted], chunks.append
        )
    lines = b"".join(chunks).decode(errors="replace").splitlines() or [
        "it has no /opt/python/cp3*/bin/python"
    ]
    if code:
        raise NotReadyError(f"image {name} is not in the manylinux layout: {lines[-1]}", "try --image debian")
    write_atomically(file, lines[-1])
    return ImageFacts.model_validate_json(lines[-1])
