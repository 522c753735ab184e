"""Cached layers on top of an image, and the one that holds system packages."""

from collections.abc import Callable, Sequence

from builder.containers.engine.client import Engine
from builder.containers.engine.container import Sink
from builder.containers.facts import Image, ImageFacts
from builder.containers.images.debs import dpkg_status, install_debs
from builder.containers.images.store import image_once, layer_name, with_layer
from builder.containers.images.updates import with_updates
from builder.errors import FailedError, InputError, NotReadyError
from builder.recipe.model import SystemPackages
from builder.sources.debian import DebianArchive
from builder.sources.debian_mirrors import SUITE


def layer(engine: Engine, image: Image, contents: object, make: Callable[[str], ImageFacts | None]) -> Image:
    """`make` commits the layer under the given reference, and returns its facts if it knows them."""
    reference, known = layer_name(image, contents), []
    image_id = image_once(engine, reference, lambda: known.append(make(reference)))
    return with_layer(engine, image, reference, image_id, *known)


def with_packages(engine: Engine, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    """`image` plus the packages listed for its package manager, never with weak dependencies, up to date."""
    image = _with_required(engine, image, packages, sink)
    for name in packages.optional if image.facts.package_manager else ():
        try:
            image = _with_required(engine, image, SystemPackages(apt=(name,), dnf=(name,)), sink)
        except (FailedError, InputError):
            engine.say(f"going on without the optional package {name}, which cannot be installed")
    return image


def _with_required(engine: Engine, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    manager = image.facts.package_manager
    if manager is None and (packages.apt or packages.dnf):
        raise NotReadyError(f"image {image.name} has neither apt nor dnf, so it cannot take system-packages")
    listed, other = (packages.apt, packages.dnf) if manager == "apt" else (packages.dnf, packages.apt)
    if other and not listed:
        sink(f"note: system-packages lists nothing for {manager}, which this image uses\n".encode())
    image = image.without_repos(packages.disable_repos)
    wanted = sorted(set(listed) - set(image.facts.packages))
    if not wanted:
        return with_updates(engine, image, sink)

    def make(reference: str) -> ImageFacts | None:
        # On top of the image's updates, which each layer would otherwise install for itself.
        below, what = with_updates(engine, image, sink), f"installing {', '.join(wanted)}"
        engine.say(f"{what} as a cached layer")
        if image.name == "debian":
            archive = DebianArchive(engine.cache, SUITE, "riscv64")
            debs = archive.with_dependencies(wanted, dpkg_status(engine, below))
            return install_debs(engine, below, debs, reference, what, sink)
        with engine.container(below.id, network=True) as container:
            if code := container.run(_install_command(image, wanted), sink):
                raise FailedError(f"{what} exited with code {code}")
            container.commit(reference)
        return None

    installed = layer(engine, image, (wanted, image.disabled_repos if manager == "dnf" else ()), make)
    return with_updates(engine, installed, sink)


def _install_command(image: Image, packages: Sequence[str]) -> list[str]:
    if image.facts.package_manager == "apt":
        script = 'apt-get update && apt-get install -y --no-install-recommends "$@" && apt-get clean'
        return ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh", *packages]
    # The official image leaves documents out, and some packages have their licence among those.
    install = image.dnf("install", "--setopt=install_weak_deps=False", "--setopt=tsflags=", *packages)
    return ["sh", "-c", '"$@" && rm -rf /var/cache/dnf/* /var/cache/libdnf5', "sh", *install]
