"""Cached layers on top of an image: system packages, and further Pythons for the built-in image."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from builder.cache import key_of
from builder.containers.container import Sink
from builder.containers.debs import stage_debs
from builder.containers.facts import Image, probe
from builder.containers.image_names import REPOSITORY
from builder.containers.images import image_once
from builder.containers.kit import SUITE
from builder.containers.mounts import GUEST, Mount
from builder.containers.session import Session
from builder.errors import FailedError, NotReadyError
from builder.recipe.model import SystemPackages
from builder.sources.debian import Archive

LAYERS = f"{REPOSITORY}/layer"


def layer(session: Session, image: Image, contents: object, make: Callable[[str], None]) -> Image:
    reference = f"{LAYERS}:{key_of(image.id, contents)[:16]}"
    image_id = image_once(session, reference, lambda: make(reference))
    return replace(image, reference=reference, id=image_id, facts=probe(session, image_id, image.name))


def with_packages(session: Session, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    """`image` plus the packages listed for its package manager, never with weak dependencies."""
    manager = image.facts.package_manager
    if manager is None and (packages.apt or packages.dnf):
        raise NotReadyError(f"image {image.name} has neither apt nor dnf, so it cannot take system-packages")
    listed, other = (packages.apt, packages.dnf) if manager == "apt" else (packages.dnf, packages.apt)
    if other and not listed:
        sink(f"note: system-packages lists nothing for {manager}, which this image uses\n".encode())
    wanted = sorted(set(listed) - set(image.facts.packages))
    if not wanted:
        return image

    def make(reference: str) -> None:
        session.say(f"installing {', '.join(wanted)} as a cached layer")
        with session.folder() as stage:
            from_host = image.name == "debian"
            with session.engine.container(
                image.id, [Mount(stage, "/stage")], network=not from_host
            ) as container:
                if from_host:
                    container.copy_out("/var/lib/dpkg/status", stage / "status")
                    archive = Archive(session.cache, SUITE, "riscv64")
                    debs = archive.with_dependencies(wanted, (stage / "status").read_text())
                    stage_debs(debs, stage)
                    command = ["bash", f"{GUEST.target}/install-debs.sh"] if debs else ["true"]
                else:
                    command = install_command(manager, wanted, packages.disable_repos)
                if code := container.run(command, sink):
                    raise FailedError(f"installing {', '.join(wanted)} exited with code {code}")
                container.commit(reference)

    return layer(session, image, (wanted, packages.disable_repos), make)


def install_command(manager: str | None, packages: Sequence[str], disable_repos: Sequence[str]) -> list[str]:
    if manager == "apt":
        script = 'apt-get update && apt-get install -y --no-install-recommends "$@" && apt-get clean'
        return ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh", *packages]
    script = 'dnf install -y --setopt=install_weak_deps=False "$@" && dnf clean all'
    return ["sh", "-c", script, "sh", *(f"--disablerepo={name}" for name in disable_repos), *packages]
