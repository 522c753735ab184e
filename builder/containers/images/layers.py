"""Cached layers on top of an image, and the one that holds system packages."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from builder.cache import key_of
from builder.containers import REPOSITORY
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Container, Mount, Sink
from builder.containers.facts import Image, ImageFacts
from builder.containers.images.store import image_once, probe
from builder.containers.twin.dpkg import host_dpkg
from builder.containers.twin.host_tools import SUITE
from builder.containers.twin.table import twin_table
from builder.errors import FailedError, NotReadyError
from builder.recipe.model import SystemPackages
from builder.sources.debian import DebianArchive, name_and_version, stage_debs

LAYERS = f"{REPOSITORY}/layer"


def layer(engine: Engine, image: Image, contents: object, make: Callable[[str], ImageFacts | None]) -> Image:
    """`make` commits the layer under the given reference, and returns its facts if it knows them."""
    reference, known = f"{LAYERS}:{key_of(image.id, contents)[:16]}", []
    image_id = image_once(engine, reference, lambda: known.append(make(reference)))
    return replace(image, reference=reference, id=image_id, facts=probe(engine, image_id, image.name, *known))


def with_packages(engine: Engine, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    """`image` plus the packages listed for its package manager, never with weak dependencies."""
    manager = image.facts.package_manager
    if manager is None and (packages.apt or packages.dnf):
        raise NotReadyError(f"image {image.name} has neither apt nor dnf, so it cannot take system-packages")
    listed, other = (packages.apt, packages.dnf) if manager == "apt" else (packages.dnf, packages.apt)
    if other and not listed:
        sink(f"note: system-packages lists nothing for {manager}, which this image uses\n".encode())
    image = image.without_repos(packages.disable_repos)
    wanted = sorted(set(listed) - set(image.facts.packages))
    if not wanted:
        return image

    def install(container: Container, command: Sequence[str], reference: str) -> None:
        if code := container.run(command, sink):
            raise FailedError(f"installing {', '.join(wanted)} exited with code {code}")
        container.commit(reference)

    def from_the_images_repositories(reference: str) -> None:
        with engine.container(image.id, network=True) as container:
            install(container, _install_command(image, wanted), reference)

    def from_the_hosts_mirror(reference: str) -> ImageFacts | None:
        dpkg = host_dpkg(engine)
        with (
            engine.folder() as stage,
            engine.container(image.id, [Mount(stage, "/stage"), *(each.mount for each in dpkg)]) as container,
        ):
            container.copy_out("/var/lib/dpkg/status", stage / "status")
            archive = DebianArchive(engine.cache, SUITE, "riscv64")
            stage_debs(debs := archive.with_dependencies(wanted, (stage / "status").read_text()), stage)
            command = ["bash", f"{GUEST.target}/install-debs.sh", *(each.home for each in dpkg)]
            install(container, command if debs else ["true"], reference)
        added = dict(name_and_version(deb.name) for deb in debs)
        if any(twin.package in added for twin in twin_table().twins) or any("python" in n for n in added):
            return None
        return image.facts.model_copy(update={"packages": image.facts.packages | added})

    def make(reference: str) -> ImageFacts | None:
        engine.say(f"installing {', '.join(wanted)} as a cached layer")
        return (from_the_hosts_mirror if image.name == "debian" else from_the_images_repositories)(reference)

    return layer(engine, image, (wanted, image.disabled_repos if manager == "dnf" else ()), make)


def _install_command(image: Image, packages: Sequence[str]) -> list[str]:
    if image.facts.package_manager == "apt":
        script = 'apt-get update && apt-get install -y --no-install-recommends "$@" && apt-get clean'
        return ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh", *packages]
    # The official image leaves documents out, and some packages have their licence among those.
    install = image.dnf("install", "--setopt=install_weak_deps=False", "--setopt=tsflags=", *packages)
    return ["sh", "-c", '"$@" && rm -rf /var/cache/dnf/* /var/cache/libdnf5', "sh", *install]
