"""apt and dnf, behind one protocol. Nothing else needs to know which of them an image has."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Container, Sink
from builder.containers.facts import Image, ImageFacts, UpdateCheck
from builder.containers.images.checks import archive_check, periodic_check
from builder.containers.images.debs import dpkg_status, install_debs
from builder.containers.images.holds import held_id
from builder.containers.images.store import probe
from builder.errors import FailedError, LackingPackagesError, NotReadyError
from builder.image_kinds import ManagerName
from builder.sources.debian import BrokenPackagesError, DebianArchive, name_and_version
from builder.sources.debian_mirrors import SUITE

# The version of base-files. It matches 13.8+deb13u8, and not Ubuntu's 13.8ubuntu1 or Debian testing's 14.
_DEBIAN_13 = re.compile(r"13\.8(\+deb13u\d+)?")
_NO_SUCH_PACKAGE = re.compile(r"^No match for argument: (\S+)", re.M)


class PackageManager(Protocol):
    """Installs into one image. Each change is committed as the image that `reference` names."""

    @property
    def name(self) -> ManagerName:
        """Also the key of its list in a recipe's `system-packages`."""

    @property
    def options(self) -> tuple[str, ...]:
        """What decides the outcome of an install, besides the packages' names."""

    @property
    def is_quick_to_ask(self) -> bool:
        """Whether every run can afford to ask for updates."""

    def install(self, engine: Engine, names: Sequence[str], reference: str, sink: Sink) -> ImageFacts | None:
        """Leaves out weak dependencies. Returns the new image's facts if it knows them."""

    def update(self, engine: Engine, reference: str, sink: Sink) -> str | None:
        """Commits nothing if all is current. Returns why updates could not be had."""


def manager_of(image: Image) -> PackageManager | None:
    if image.facts.package_manager is None:
        return None
    return _MANAGERS[image.facts.package_manager](image)


def check_for(manager: PackageManager) -> UpdateCheck:
    """What asking for updates would give now."""
    return archive_check() if manager.is_quick_to_ask else periodic_check()


@dataclass(frozen=True)
class Apt:
    image: Image
    name: ManagerName = "apt"
    options: tuple[str, ...] = ()

    @property
    def is_quick_to_ask(self) -> bool:
        """For Debian 13 the host reads the archive itself, and no apt runs under emulation."""
        return bool(_DEBIAN_13.fullmatch(self.image.facts.packages.get("base-files", "")))

    def install(self, engine: Engine, names: Sequence[str], reference: str, sink: Sink) -> ImageFacts | None:
        if self.image.kind.is_built_in:
            archive = DebianArchive(engine.cache, SUITE, "riscv64")
            debs = archive.with_dependencies(names, dpkg_status(engine, self.image.id))
            return install_debs(engine, self.image, debs, reference, f"installing {', '.join(names)}", sink)
        # Another image may have repositories of its own.
        script = 'apt-get update && apt-get install -y --no-install-recommends "$@" && apt-get clean'
        command = ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh"]
        _install_in_container(engine, self.image, command, names, reference, sink)
        return None

    def update(self, engine: Engine, reference: str, sink: Sink) -> str | None:
        if not self.is_quick_to_ask:
            return _update_in_container(engine, self.image, (), reference, sink)
        status = dpkg_status(engine, self.image.id)
        try:
            debs = DebianArchive(engine.cache, SUITE, "riscv64").updates(status)
        except BrokenPackagesError:
            raise  # unlike a missing network, this would never pass
        except NotReadyError as error:
            return error.message
        if debs:
            what = f"updating {', '.join(name_and_version(deb.name)[0] for deb in debs)}"
            engine.say(f"{what} as a cached layer")
            facts = install_debs(engine, self.image, debs, reference, what, sink)
            probe(engine, held_id(engine, reference) or reference, self.image.name, facts)
        return None


@dataclass(frozen=True)
class Dnf:
    image: Image
    name: ManagerName = "dnf"
    is_quick_to_ask: bool = False

    @property
    def options(self) -> tuple[str, ...]:
        return self.image.disabled_repos

    def command(self, *arguments: str) -> list[str]:
        disabling = [f"--disablerepo={name}" for name in self.image.disabled_repos]
        return ["dnf", "--assumeyes", *disabling, *arguments]

    def install(self, engine: Engine, names: Sequence[str], reference: str, sink: Sink) -> ImageFacts | None:
        # The official image leaves documents out, and some packages have their licence among those.
        install = self.command("install", "--setopt=install_weak_deps=False", "--setopt=tsflags=")
        command = ["sh", "-c", '"$@" && rm -rf /var/cache/dnf/* /var/cache/libdnf5', "sh", *install]
        _install_in_container(engine, self.image, command, names, reference, sink)
        return None

    def update(self, engine: Engine, reference: str, sink: Sink) -> str | None:
        return _update_in_container(engine, self.image, self.command(), reference, sink)

    def provider_of(self, container: Container, capability: str) -> str | None:
        """`dnf provides`, in the form whose output is made for programs. The shortest name wins."""
        query = self.command(
            "--quiet",
            "repoquery",
            "--setopt=*.skip_if_unavailable=1",
            "--queryformat",
            "package=%{name}\n",
            "--setopt=optional_metadata_types=filelists",  # without them, no header has an owner
            "--whatprovides",
            capability,
        )
        output = bytearray()
        container.run(query, output.extend)
        names: list[str] = re.findall(r"^package=(\w[\w.+-]*)$", output.decode(errors="replace"), re.M)
        return min(names, key=lambda name: (len(name), name), default=None)


_MANAGERS: dict[ManagerName, type[Apt] | type[Dnf]] = {"apt": Apt, "dnf": Dnf}


def _install_in_container(
    engine: Engine, image: Image, command: Sequence[str], names: Sequence[str], reference: str, sink: Sink
) -> None:
    output = bytearray()

    def keep(data: bytes) -> None:
        output.extend(data)
        sink(data)

    with engine.container(image.id, network=True) as container:
        if code := container.run([*command, *names], keep):
            if lacking := _NO_SUCH_PACKAGE.findall(output.decode(errors="replace")):
                raise LackingPackagesError(image.name, lacking)
            raise FailedError(f"installing {', '.join(names)} exited with code {code}")
        container.commit(reference)


def _update_in_container(
    engine: Engine, image: Image, dnf_command: Sequence[str], reference: str, sink: Sink
) -> str | None:
    """Without a `dnf_command`, the script uses apt."""
    manager = image.facts.package_manager
    engine.say(f"asking {manager} for updates to image {image.name}")
    with engine.container(image.id, network=True) as container:
        if code := container.run(["sh", f"{GUEST.target}/image/update-packages.sh", *dnf_command], sink):
            raise FailedError(f"updating the packages of image {image.name} exited with code {code}")
        outcome = container.output(["sh", "-c", "cat /tmp/outcome && rm /tmp/outcome"], "read the outcome")
        if "updated" in outcome:
            container.commit(reference)
    if "incomplete" in outcome:
        return f"{manager} cannot reach a repository of image {image.name}"
    return None
