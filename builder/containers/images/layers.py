"""Cached layers on top of an image, and the one that holds system packages."""

from collections.abc import Callable

from builder.containers.engine.client import Engine
from builder.containers.engine.container import Sink
from builder.containers.facts import Image, ImageFacts
from builder.containers.images.managers import manager_of
from builder.containers.images.store import image_once, layer_name, with_layer
from builder.containers.images.updates import with_updates
from builder.errors import FailedError, InputError, NotReadyError
from builder.recipe.model import SystemPackages


def layer(engine: Engine, image: Image, contents: object, make: Callable[[str], ImageFacts | None]) -> Image:
    """`make` commits the layer under the given reference, and returns its facts if it knows them."""
    reference, known = layer_name(image, contents), []
    image_id = image_once(engine, reference, lambda: known.append(make(reference)))
    return with_layer(engine, image, reference, image_id, *known)


def with_packages(engine: Engine, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    """`image` plus the packages listed for its package manager, never with weak dependencies, up to date."""
    image = _with_required(engine, image, packages, sink)
    if manager_of(image) is None:
        return image
    for name in packages.optional:
        try:
            image = _with_required(engine, image, SystemPackages(apt=(name,), dnf=(name,)), sink)
        except (FailedError, InputError):
            engine.say(f"going on without the optional package {name}, which cannot be installed")
    return image


def _with_required(engine: Engine, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    image = image.without_repos(packages.disable_repos)
    manager, lists_any = manager_of(image), bool(packages.apt or packages.dnf)
    if manager is None:
        if lists_any:
            raise NotReadyError(
                f"image {image.name} has neither apt nor dnf, so it cannot take system-packages"
            )
        return image
    listed = getattr(packages, manager.name)
    if lists_any and not listed:
        sink(f"note: system-packages lists nothing for {manager.name}, which this image uses\n".encode())
    wanted = sorted(set(listed) - set(image.facts.packages))
    if not wanted:
        return with_updates(engine, image, sink)

    def make(reference: str) -> ImageFacts | None:
        # On top of the image's updates, which each layer would otherwise install for itself.
        updated = manager_of(with_updates(engine, image, sink))
        assert updated is not None
        engine.say(f"installing {', '.join(wanted)} as a cached layer")
        return updated.install(engine, wanted, reference, sink)

    installed = layer(engine, image, (wanted, manager.options), make)
    return with_updates(engine, installed, sink)
