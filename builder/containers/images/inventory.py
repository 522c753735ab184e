"""The images that rvwheels made or uses, and removing the old ones."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from docker.errors import APIError, NotFound

from builder.cache import is_alive
from builder.containers import REPOSITORY
from builder.containers.engine.client import OWNER_LABEL, RUN_LABEL, Engine
from builder.errors import NotReadyError

_OWN_KINDS = ("layer", "debian", "loaded", "judge")


@dataclass(frozen=True)
class ListedImage:
    reference: str
    digest: str
    kind: str
    """`debian`, `layer`, `replaced` (a newer one took its name), `manylinux` for the official image,
    `loaded` for a registry's image that came from a file, or `judge` for one that tests upstream's wheels."""
    created: int
    size: int


def _repository(reference: str) -> str:
    folder, slash, last = reference.partition("@")[0].rpartition("/")
    return folder + slash + last.partition(":")[0]


def names_of(image: dict[str, Any]) -> list[str]:
    tags = [name for name in image["RepoTags"] or () if not name.startswith("<none>")]
    # Podman lists a digest for an image that has lost its name, too.
    pulled = [name for name in image["RepoDigests"] or () if not name.startswith(("<none>", REPOSITORY))]
    return tags or pulled


def layers_of(engine: Engine, image_id: str) -> list[str]:
    return list(engine.api.inspect_image(image_id)["RootFS"].get("Layers") or ())


def layers_by_id(engine: Engine, images: Sequence[dict[str, Any]]) -> dict[str, list[str]]:
    """The layers of each listed image that is still there. Another run may have removed some."""
    layers = {}
    for image in images:
        with suppress(NotFound):
            layers[image["Id"]] = layers_of(engine, image["Id"])
    return layers


def _is_ours(engine: Engine, image: dict[str, Any]) -> bool:
    """For a nameless image. Someone's image on top of ours inherits our labels, the very same run's."""
    if not (run := (image["Labels"] or {}).get(RUN_LABEL)) or OWNER_LABEL not in image["Labels"]:
        return False
    same_run = layers_by_id(engine, engine.api.images(all=True, filters={"label": f"{RUN_LABEL}={run}"}))
    own = same_run.pop(image["Id"], None)
    return own is not None and not any(own[: len(layers)] == layers for layers in same_run.values())


def list_images(engine: Engine, manylinux: str | None) -> list[ListedImage]:
    """Newest first."""
    kinds = {_repository(manylinux): "manylinux"} if manylinux else {}
    kinds |= {f"{REPOSITORY}/{kind}": kind for kind in _OWN_KINDS}
    found = []
    for image in engine.api.images():
        names = {name: kinds.get(_repository(name)) for name in names_of(image)}
        if not names and _is_ours(engine, image):
            names = {image["Id"]: "replaced"}
        found += [
            ListedImage(name, image["Id"], kind, image["Created"], image["Size"])
            for name, kind in names.items()
            if kind
        ]
    return sorted(found, key=lambda image: -image.created)


def layers_on(engine: Engine, image_id: str) -> dict[str, str]:
    """The id of each of our layers on top of an image, by its name."""
    base = layers_of(engine, image_id)
    images = engine.api.images(name=f"{REPOSITORY}/layer")
    layers = layers_by_id(engine, images)
    return {
        name: image["Id"]
        for image in images
        if image["Id"] != image_id and layers.get(image["Id"], [])[: len(base)] == base
        for name in names_of(image)
        if _repository(name) == f"{REPOSITORY}/layer"
    }


def require_no_other_run(engine: Engine) -> None:
    """Between two containers, the engine cannot tell that a build still needs its image."""
    if any(folder != engine.scratch and is_alive(folder) for folder in engine.scratch.parent.glob("*/")):
        raise NotReadyError("another run is using this machine's images", "prune when it has ended")


def prune_images(engine: Engine, images: Sequence[ListedImage], keep: int, current: str) -> list[ListedImage]:
    """Remove all but the `keep` newest of each kind of ours, except what is in use or underlies another."""
    in_use = {container["ImageID"].removeprefix("sha256:") for container in engine.api.containers(all=True)}
    old = [image for image in images if image.kind == "replaced"]
    for kind in _OWN_KINDS:
        own = [image for image in images if image.kind == kind]
        newest = list(dict.fromkeys(image.digest for image in own))[:keep]
        old += [image for image in own if image.digest not in newest]
    old = [image for image in old if image.digest.removeprefix("sha256:") not in in_use]
    old = [image for image in old if keep == 0 or image.reference != current]
    layers = layers_by_id(engine, engine.api.images())
    removed = []
    for image in sorted(old, key=lambda image: -len(layers.get(image.digest, ()))):
        base = layers.get(image.digest, [])
        if any(len(other) > len(base) and other[: len(base)] == base for other in layers.values()):
            continue
        try:
            engine.api.remove_image(image.reference)
        except APIError:
            continue  # a container has started on it meanwhile
        removed.append(image)
        if engine.image_id(image.digest) is None:
            layers.pop(image.digest, None)
    return removed
