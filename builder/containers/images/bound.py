"""Keeping layers, and built-in images that are no longer the current one, within a size."""

from dataclasses import dataclass

from docker.errors import APIError

from builder.containers.engine.client import ENGINE_ERRORS, Engine
from builder.containers.images.holds import last_used, unless_held
from builder.containers.images.inventory import layers_by_id, list_images, names_of
from builder.containers.images.store import Prepared


@dataclass(frozen=True)
class _Stored:
    """Any image in the engine."""

    id: str
    names: list[str]
    layers: list[str]
    size: int
    """With all that it is built on."""
    created: int

    def is_on(self, other: "_Stored") -> bool:
        return len(self.layers) > len(other.layers) and self.layers[: len(other.layers)] == other.layers


def bound_layers(engine: Engine, max_bytes: int, current: str) -> None:
    """Remove what was used longest ago until the rest fits. `current` is the built-in image, which stays."""
    if not engine.kept(Prepared):
        return  # nothing has grown
    # A removal can uncover an image that lay below, and another run may be removing images too.
    try:
        while _remove_some(engine, max_bytes, current):
            pass
    except ENGINE_ERRORS:
        return  # the run's result stands, and the next run tries again


def _remove_some(engine: Engine, max_bytes: int, current: str) -> bool:
    """Returns whether anything was removed."""
    listed = list_images(engine, manylinux=None)
    ours = {image.digest: image for image in listed if image.kind != "loaded" and image.reference != current}
    if sum(image.size for image in ours.values()) <= max_bytes:
        return False  # even if they shared nothing
    images = engine.api.images(all=True)
    layers = layers_by_id(engine, images)
    stored = [
        _Stored(each["Id"], names_of(each), layers[each["Id"]], each["Size"], each["Created"])
        for each in images
        if each["Id"] in layers
    ]
    own_names = {image.reference for image in listed} - {current}
    candidates = [image for image in stored if image.id in ours and own_names.issuperset(image.names)]
    visible = [image for image in stored if image.names or image.id in ours]
    sizes = {image.id: _own_size(image, visible) for image in candidates}
    excess, in_use = sum(sizes.values()) - max_bytes, _with_containers(engine)

    has_removed = False
    while excess > 0:
        tops = [image for image in candidates if not any(other.is_on(image) for other in visible)]
        if not tops:
            break
        oldest = min(tops, key=lambda image: max(image.created, last_used(image.id)))
        candidates.remove(oldest)
        if oldest.id.removeprefix("sha256:") not in in_use and _remove(engine, oldest, stored):
            visible.remove(oldest)
            excess -= sizes[oldest.id]
            has_removed = True
    return has_removed


def _own_size(image: _Stored, others: list[_Stored]) -> int:
    """What removing the image would free."""
    return image.size - max((other.size for other in others if image.is_on(other)), default=0)


def _with_containers(engine: Engine) -> set[str]:
    return {container["ImageID"].removeprefix("sha256:") for container in engine.api.containers(all=True)}


def _remove(engine: Engine, image: _Stored, stored: list[_Stored]) -> bool:
    # The engine also removes the nameless images below it, which a run may have taken while they had a name.
    nameless_below = [other.id for other in stored if image.is_on(other) and not other.names]
    with unless_held(image.id, *nameless_below) as is_free:
        if not is_free:
            return False
        try:
            for name in image.names or [image.id]:
                engine.api.remove_image(name)
        except APIError:
            return False  # a container has started on it meanwhile
    return True
