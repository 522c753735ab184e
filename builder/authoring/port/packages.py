"""Which system package has a header, a library, a program or a Perl module: for apt, and for dnf."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePosixPath

from builder.authoring.port.changes import RecipeChange
from builder.authoring.port.tree import stem_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import Container
from builder.containers.facts import Image
from builder.diagnosis.signatures import known_failures
from builder.sources.debian_index import MULTIARCH, DebianIndex

_SEARCHED = {
    "headers": ("/usr/include", f"/usr/include/{MULTIARCH}"),
    "libraries": ("/usr/lib", f"/usr/lib/{MULTIARCH}"),
}
_VARIABLES = {"headers": ("CPATH",), "libraries": ("LIBRARY_PATH", "LD_LIBRARY_PATH")}
_DEEPEST = 2
"""Further down than this, as in `include/hdf5/serial`, a file is some other project's private copy."""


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

    @cached_property
    def build_depends(self) -> list[str]:
        return self.debian.build_depends(self.project)

    def providing(self, kind: str, name: str) -> SystemPackage:
        """The table's entry stands, since it chooses among flavours. The indexes answer for the rest."""
        listed = known_failures().package_with(kind, name)
        if listed and "apt" not in listed:
            return SystemPackage()  # a Python package has it
        owner, folder = self._debian_owner(kind, name, listed.get("apt"))
        apt = listed.get("apt") or owner
        dnf = listed.get("dnf") or (apt and self._dnf_name_of(apt))
        if self.image.facts.package_manager == "dnf" and not dnf:
            dnf = self._dnf_owner(kind, name)
        return SystemPackage(apt, dnf, folder)

    def named(self, apt: str) -> SystemPackage:
        """Debian's package, and dnf's name for it."""
        dnf = self._dnf_name_of(apt)
        if self.image.facts.package_manager == "dnf" and not dnf:
            files = self.debian.files_of(apt)
            names = [PurePosixPath(path).stem for path in files if path.endswith((".pc", ".so"))]
            dnf = next(filter(None, (self._dnf_owner("libraries", name) for name in names[:3])), None)
        return SystemPackage(apt, dnf)

    def for_dnf_name(self, dnf: str) -> SystemPackage:
        listed = next((each["apt"] for each in known_failures().packages if each.get("dnf") == dnf), None)
        alike = (apt for apt in self.build_depends if stem_of(apt) == stem_of(dnf))
        library = re.sub(r"^lib|-devel$", "", dnf)
        return SystemPackage(listed or next(alike, None) or self._debian_owner("libraries", library)[0], dnf)

    def changes_for(self, package: SystemPackage, reason: str) -> Iterator[RecipeChange]:
        """Nothing unless this image gains by it."""
        facts = self.image.facts
        here = package.dnf if facts.package_manager == "dnf" else package.apt
        if here and here not in facts.packages:
            for manager, name in (("apt", package.apt), ("dnf", package.dnf)):
                if name:
                    yield RecipeChange(("system-packages", manager), name, reason, is_item=True)

    def search_path_for(self, kind: str, name: str) -> Iterator[RecipeChange]:
        """For a file that is still missing once its package is there."""
        if self.image.facts.package_manager == "apt" and (folder := self.providing(kind, name).folder):
            for variable in _VARIABLES[kind]:
                yield RecipeChange(("env", variable), f"${variable}:{folder}", f"Debian keeps {name} there")

    def _dnf_name_of(self, apt: str) -> str | None:
        listed = (each["dnf"] for each in known_failures().packages if each.get("apt") == apt)
        alike = (name for name in self.dnf_names if stem_of(name) == stem_of(apt))
        return next(listed, None) or next(alike, None)

    def _debian_owner(self, kind: str, name: str, listed: str | None = None) -> tuple[str | None, str | None]:
        stem = stem_of(re.split(r"[/.]", name)[0] if kind == "headers" else name)
        ranked = []
        for path, package in self.debian.owners(_pattern(kind, name)):
            folder = path.removesuffix(f"/{name}") if kind == "headers" else path.rpartition("/")[0]
            is_found = kind not in _SEARCHED or folder in _SEARCHED[kind] or path.endswith((".pc", ".cmake"))
            is_expected = package == listed or package in self.build_depends
            likeness = SequenceMatcher(None, stem, stem_of(package)).ratio()
            below = [part for part in folder.split("/")[3:] if part != MULTIARCH]
            if is_found or (len(below) <= _DEEPEST and package.endswith("-dev")):
                rank = (not is_expected, not is_found, path.endswith(".a"), -likeness, len(package), path)
                ranked.append((rank, package, None if is_found else folder))
        # Several packages that each hide a file of that name say nothing of which is meant.
        if not ranked or (min(ranked)[0][:2] == (True, True) and not _is_clear(stem, ranked)):
            return None, None
        return min(ranked)[1:]

    @cached_property
    def _container(self) -> Container:
        """One for all questions: dnf first downloads its indexes."""
        return self.stack.enter_context(self.engine.container(self.image.id, [], network=True))

    def _dnf_owner(self, kind: str, name: str) -> str | None:
        for capability in _capabilities(kind, name):
            chunks: list[bytes] = []
            self._container.run(self.image.dnf(*_dnf_query(capability)), chunks.append)
            if names := re.findall(
                r"^package=(\w[\w.+-]*)$", b"".join(chunks).decode(errors="replace"), re.M
            ):
                return str(min(names, key=lambda each: (len(each), each)))
        return None


def _is_clear(stem: str, ranked: Iterable[tuple[object, str, str | None]]) -> bool:
    packages = {package for _, package, _ in ranked}
    return len(packages) == 1 or any(stem_of(package).startswith(stem) for package in packages)


def _pattern(kind: str, name: str) -> str:
    text, bare = re.escape(name), re.escape(name.removeprefix("lib"))
    return {
        "headers": f"/{text}",
        "libraries": rf"/(?i:(?:lib)?{bare}(?:\.pc|-?config\.cmake)|lib{bare}\.(?:so|a))",
        "programs": f"bin/{text}(?<=usr/bin/{text})",
        "perl-modules": f"/{text}",
    }[kind]


def _capabilities(kind: str, name: str) -> list[str]:
    bare = name.removeprefix("lib")
    return {
        "headers": [f"/usr/include/{name}", f"/usr/include/*/{name}"],
        "libraries": [f"pkgconfig({name})", f"cmake({name})", f"/usr/lib64/lib{bare}.so"],
        "programs": [f"/usr/bin/{name}"],
        "perl-modules": [f"perl({name.removesuffix('.pm').replace('/', '::')})"],
    }[kind]


def _dnf_query(capability: str) -> list[str]:
    """`dnf provides`, in the form whose output is made for programs."""
    options = ["--setopt=*.skip_if_unavailable=1", "--queryformat", "package=%{name}\n"]
    options.append("--setopt=optional_metadata_types=filelists")  # without them, no header has an owner
    return ["--quiet", "repoquery", *options, "--whatprovides", capability]
