"""The system package for something that a build lacks, under its names for both apt and dnf."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from builder.containers.engine.client import Engine
from builder.containers.engine.container import Container
from builder.containers.facts import Image
from builder.containers.images.managers import Dnf, manager_of
from builder.package_table import entry_with, listed_dnf_name
from builder.recipe.changes import RecipeChange
from builder.sources.debian_index import DebianIndex
from builder.sources.debian_packages import debian_name_of, owner_of, stem_of
from builder.wheel.libraries import library_name

_SEARCH_PATHS = {"headers": ("CPATH",), "libraries": ("LIBRARY_PATH", "LD_LIBRARY_PATH")}
_MOST_QUESTIONS = 3
"""About one package: each takes dnf some seconds under emulation."""


@dataclass(frozen=True)
class SystemPackage:
    apt: str | None = None
    dnf: str | None = None
    folder: str | None = None
    """Where Debian has the file, if no compiler looks there unasked."""


@dataclass
class PackageFinder:
    engine: Engine
    image: Image
    project: str
    dnf_names: Sequence[str]
    """Those that the project itself installs in its own builds."""
    stack: ExitStack
    debian: DebianIndex
    _offered: dict[str, bool] = field(default_factory=dict)

    @cached_property
    def build_depends(self) -> list[str]:
        return self.debian.build_depends(self.project)

    def providing(self, kind: str, name: str) -> SystemPackage:
        """The table's entry stands, since it chooses among flavours. The indexes answer for the rest."""
        if entry := entry_with(kind, name):
            if entry.apt is None:
                return SystemPackage()  # a Python package has it
            owner = owner_of(self.debian, kind, name, [entry.apt, *self.build_depends])
            return SystemPackage(entry.apt, entry.dnf, owner.folder if owner else None)
        owner = owner_of(self.debian, kind, name, self.build_depends)
        if owner is None:
            return SystemPackage(dnf=self._ask_dnf(kind, name))
        dnf = self._dnf_name_of(owner.package) or self._ask_dnf(kind, name)
        return SystemPackage(owner.package, dnf, owner.folder)

    def named(self, apt: str) -> SystemPackage:
        """Debian's package, and dnf's name for it."""
        if dnf := self._dnf_name_of(apt):
            return SystemPackage(apt, dnf)
        if self._dnf:
            files = [path for path in self.debian.files_of(apt) if path.endswith((".pc", ".so"))]
            for path in files[:_MOST_QUESTIONS]:
                if dnf := self._ask_dnf("libraries", PurePosixPath(path).stem):
                    return SystemPackage(apt, dnf)
        return SystemPackage(apt)

    def for_dnf_name(self, dnf: str) -> SystemPackage:
        return SystemPackage(debian_name_of(dnf, self.debian) or None, dnf)

    def changes_for(self, package: SystemPackage, reason: str) -> Iterator[RecipeChange]:
        """Both names, so that the recipe works on either image. Nothing unless this image gains by it."""
        names = {"apt": package.apt, "dnf": package.dnf}
        here = names.get(self.image.facts.package_manager or "")
        if not here or here in self.image.facts.packages:
            return
        for manager, name in names.items():
            if name:
                yield RecipeChange(("system-packages", manager), name, reason, is_item=True)

    def is_offered(self, package: SystemPackage) -> bool:
        """Whether this image has the package, or can install it. Debian's names come from its own index."""
        if not self._dnf:
            return bool(package.apt)
        if package.dnf and package.dnf not in self._offered:
            is_there = package.dnf in self.image.facts.packages
            self._offered[package.dnf] = is_there or bool(self._dnf.provider_of(self._container, package.dnf))
        return self._offered.get(package.dnf or "", False)

    def libraries_in(self, apt: str) -> list[str]:
        """The shared libraries of a development package, as `-l` names them."""
        return [library_name(path) for path in self.debian.files_of(apt) if path.endswith(".so")]

    def search_path_for(self, kind: str, name: str) -> Iterator[RecipeChange]:
        """For a file that is still missing once its package is there."""
        if not self._dnf and (folder := self.providing(kind, name).folder):
            for variable in _SEARCH_PATHS[kind]:
                yield RecipeChange(("env", variable), f"${variable}:{folder}", f"Debian keeps {name} there")

    def _dnf_name_of(self, apt: str) -> str | None:
        if listed := listed_dnf_name(apt):
            return listed
        for name in self.dnf_names:
            if stem_of(name) == stem_of(apt):
                return name
        return None

    @cached_property
    def _dnf(self) -> Dnf | None:
        """Only an image with dnf can be asked for dnf's names. Debian's index is read on the host."""
        manager = manager_of(self.image)
        return manager if isinstance(manager, Dnf) else None

    @cached_property
    def _container(self) -> Container:
        """One for all questions: dnf first downloads its indexes."""
        return self.stack.enter_context(self.engine.container(self.image.id, [], network=True))

    def _ask_dnf(self, kind: str, name: str) -> str | None:
        if self._dnf:
            for capability in _capabilities(kind, name):
                if provider := self._dnf.provider_of(self._container, capability):
                    return provider
        return None


def _capabilities(kind: str, name: str) -> list[str]:
    bare = name.removeprefix("lib")
    return {
        "headers": [f"/usr/include/{name}", f"/usr/include/*/{name}"],
        "libraries": [f"pkgconfig({name})", f"cmake({name})", f"/usr/lib64/lib{bare}.so"],
        "programs": [f"/usr/bin/{name}"],
        "perl-modules": [f"perl({name.removesuffix('.pm').replace('/', '::')})"],
    }[kind]
