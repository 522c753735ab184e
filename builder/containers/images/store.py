"""Images that are made once, and the facts that are kept of each."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from builder.cache import code_key, key_of
from builder.containers import REPOSITORY
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST
from builder.containers.facts import Image, ImageFacts
from builder.containers.images.holds import held_id
from builder.containers.twin.table import twin_table
from builder.disk import write_atomically
from builder.errors import NotReadyError

LAYERS = f"{REPOSITORY}/layer"

_WITH_ANY_PYTHON = 'for p in /opt/python/cp31*/bin/python; do [ -x "$p" ] && exec "$p" -IB "$@"; done; exit 9'


class Prepared(set[str]):
    """The names of the images that a run has made or tried to make."""

    def close(self) -> None:
        self.clear()


def image_once(engine: Engine, reference: str, make: Callable[[], None], *, refresh: bool = False) -> str:
    """The id of `reference`, after calling `make` if the engine lacks it."""
    if not refresh and (known := held_id(engine, reference)):
        return known
    with preparing(engine, reference):
        if refresh or not engine.image_id(reference):
            make()
    image_id = held_id(engine, reference)
    if image_id is None:
        raise NotReadyError(f"the engine does not list {reference} after it was prepared")
    return image_id


@contextmanager
def preparing(engine: Engine, reference: str) -> Iterator[None]:
    """Meanwhile, no other run prepares an image of this name."""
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
        engine.kept(Prepared).add(reference)
        yield
    finally:
        lock.release()


def layer_name(image: Image, contents: object) -> str:
    return f"{LAYERS}:{key_of(image.id, contents)[:16]}"


def with_layer(
    engine: Engine, image: Image, reference: str, layer_id: str, known: ImageFacts | None = None
) -> Image:
    """`image` as one of its layers, which the engine has, leaves it."""
    facts, before = probe(engine, layer_id, image.name, known), image.facts.packages
    updated = {name for name, version in facts.packages.items() if before.get(name, version) != version}
    return replace(image, reference=reference, id=layer_id, facts=facts, updated=image.updated | updated)


def probe(engine: Engine, image_id: str, name: str, known: ImageFacts | None = None) -> ImageFacts:
    """Whoever has just made the image may know the answer."""
    wanted = twin_table().questions
    file = engine.cache / "images" / f"{key_of(image_id, wanted, code_key('guest/image/probe.py'))[:32]}.json"
    if known:
        write_atomically(file, known.model_dump_json())
    try:
        return ImageFacts.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        pass
    chunks: list[bytes] = []
    with engine.container(image_id) as container:
        code = container.run(
            ["sh", "-c", _WITH_ANY_PYTHON, "sh", f"{GUEST.target}/image/probe.py", *wanted], chunks.append
        )
    lines = b"".join(chunks).decode(errors="replace").splitlines() or [
        "it has no /opt/python/cp3*/bin/python"
    ]
    if code:
        raise NotReadyError(f"image {name} is not in the manylinux layout: {lines[-1]}", "try --image debian")
    write_atomically(file, lines[-1])
    return ImageFacts.model_validate_json(lines[-1])
