"""`outdated --bundled`: released wheels whose bundled libraries have had an update since."""

import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from builder.errors import InputError, NotReadyError
from builder.image_kinds import kind_of
from builder.recipe.model import SystemPackages
from builder.release.ledger import BundledFile, Release, ReleasedFile, ledger_names, read_ledger
from builder.release.rivals import build_tag, outranks
from builder.sources.debian import DebianArchive, current_mirrors
from builder.sources.debian_mirrors import SUITE
from builder.sources.debian_source import all_versions
from builder.workspace import Workspace

if TYPE_CHECKING:
    from builder.containers.engine.client import Engine

OpenEngine = Callable[[], AbstractContextManager["Engine"]]


@dataclass(frozen=True)
class LibraryUpdate:
    package: str
    bundled: str
    current: str


@dataclass(frozen=True)
class ReleasedWheel:
    name: str
    version: str
    file: ReleasedFile
    next_build_tag: int
    """The lowest that outranks every wheel of this version."""
    updates: tuple[LibraryUpdate, ...] = ()

    @property
    def image(self) -> str:
        return (self.file.build and self.file.build.image) or ""

    @property
    def libraries(self) -> Sequence[BundledFile]:
        return self.file.build.bundled if self.file.build else ()


def released_wheels(workspace: Workspace, names: Sequence[str]) -> list[ReleasedWheel]:
    """Those that an installer may still choose: not yanked, and not replaced under a higher build tag."""
    wheels: list[ReleasedWheel] = []
    for name in names or ledger_names(workspace):
        ledger = read_ledger(workspace, name)
        if names and not ledger.versions:
            raise InputError(f"{name} has no released version in {workspace.packages}", "check the name")
        for version, release in ledger.versions.items():
            wheels += _wheels_of(ledger.name, version, release)
    return wheels


def _wheels_of(name: str, version: str, release: Release) -> Iterator[ReleasedWheel]:
    files = [file for file in release.files if file.filename.endswith(".whl")]
    numbers = [tag[0] for file in files if (tag := build_tag(file.filename))]
    offered = [file for file in files if file.yank_reason is None]
    for file in offered:
        if not any(outranks(other.filename, file.filename) for other in offered):
            yield ReleasedWheel(name, version, file, max(numbers, default=0) + 1)


def needing_a_rebuild(
    workspace: Workspace, wheels: Sequence[ReleasedWheel], open_engine: OpenEngine
) -> list[ReleasedWheel]:
    """Raises if an archive does not answer: "nothing to rebuild" must be the truth."""
    found = []
    for image in sorted({wheel.image for wheel in wheels if wheel.image}):
        own = [wheel for wheel in wheels if wheel.image == image]
        libraries = [library for wheel in own for library in wheel.libraries]
        packages = sorted({each.package for each in libraries if each.package and not each.built_from})
        current: dict[str, str] = {}
        if packages and kind_of(image).is_built_in:
            current = _newest_in_debian(workspace, packages)
        elif packages:
            with open_engine() as engine:
                current = _newest_in_image(workspace, engine, image, packages)
        revisions = _newest_revisions(workspace, {each.built_from for each in libraries if each.built_from})
        for wheel in own:
            if updates := _updates_for(wheel, current, revisions):
                found.append(replace(wheel, updates=updates))
    return found


def _updates_for(
    wheel: ReleasedWheel, current: dict[str, str], revisions: dict[str, str]
) -> tuple[LibraryUpdate, ...]:
    updates = {}
    for library in wheel.libraries:
        version, newest = library.version, current.get(library.package or "")
        if library.built_from:
            version, newest = library.built_from.partition("=")[2], revisions.get(library.built_from)
        if library.package and version and newest and _is_newer(newest, version):
            updates[library.package] = LibraryUpdate(library.package, version, newest)
    return tuple(updates.values())


def _newest_revisions(workspace: Workspace, sources: set[str]) -> dict[str, str]:
    """For each source package of Debian's: the release of the first suite that is not behind it."""
    newest = {}
    for source in sorted(source for source in sources if "=" in source):
        if problem := current_mirrors().problem:
            raise NotReadyError(problem, "check the network")
        name, _, release = source.partition("=")
        for offered in all_versions(workspace.cache, name):
            if not _is_newer(release, offered.release):
                newest[source] = offered.release
                break
    return newest


def _is_newer(current: str, bundled: str) -> bool:
    """dpkg orders rpm's versions too, as far as one package's updates go. An image's facts omit the epoch."""
    if ":" not in current:
        bundled = bundled.rpartition(":")[2]
    comparing = ["dpkg", "--compare-versions", "--", current, "gt", bundled]
    try:
        return subprocess.run(comparing, capture_output=True, check=False).returncode == 0
    except FileNotFoundError:  # a repository's versions only ever rise
        return current != bundled


def _newest_in_debian(workspace: Workspace, packages: Sequence[str]) -> dict[str, str]:
    """A point release takes in the security updates, so the main archive counts too."""
    if problem := current_mirrors().problem:
        raise NotReadyError(problem, "check the network")
    return DebianArchive(workspace.cache, SUITE, "riscv64").newest_versions(packages)


def _newest_in_image(
    workspace: Workspace, engine: "Engine", name: str, packages: Sequence[str]
) -> dict[str, str]:
    """The versions that a build would get today."""
    from builder.containers.images.layers import with_packages
    from builder.containers.images.names import reference_of
    from builder.containers.images.prepare import prepare_image

    image = replace(prepare_image(engine, name, reference_of(name, workspace.settings)), updating="now")
    wanted = SystemPackages(apt=tuple(packages), dnf=tuple(packages))
    image = with_packages(engine, image, wanted, lambda _: None)
    if image.check.problem:
        raise NotReadyError(image.check.problem, "check the network")
    return image.facts.packages
