"""What an image holds, probed once and then cached under its id."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel, ConfigDict

from builder.containers.engine.container import CERTIFICATE_VARIABLES
from builder.image_kinds import ImageKind, ManagerName, kind_of
from builder.sources.index.target import TargetPython


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Interpreter(_Frozen):
    version: str
    executable: str
    magic: str
    suffixes: str
    """Of extension modules, with commas between. Debian's Python has one more than upstream's."""
    uncompiled: str | None = None
    """The standard library's folder, if it lacks bytecode."""


class WheelProgram(_Frozen):
    version: str
    path: str


class IncludeFolder(_Frozen):
    path: str
    cxx_only: bool
    under_sysroot: bool


class Clang(_Frozen):
    path: str
    version: str
    target: str
    resources: str
    configuration: str | None
    """The folder of the configuration file that it reads unasked."""
    lld: str | None


class ImageFacts(_Frozen):
    machine: str
    glibc: str
    env: dict[str, str]
    pythons: dict[str, Interpreter]
    package_manager: ManagerName | None
    packages: dict[str, str]
    gcc: str | None
    compilers: dict[str, str]
    ninja: str | None
    includes: tuple[IncludeFolder, ...]
    files: dict[str, str]
    """The real path of each program that may have a twin."""
    sizes: dict[str, int]
    """By real path. An image may replace a program without telling its package manager."""
    wheel_programs: dict[str, WheelProgram] = {}
    """The tools on PATH that were installed from wheels."""
    drivers: dict[str, str] = {}
    """The real paths of `gcc` and `g++`."""
    clang: Clang | None = None
    has_plain_perl: bool = False
    """Whether it has Debian's Perl, with no compiled modules but its own."""

    @property
    def env_for_containers(self) -> dict[str, str]:
        """A container inherits the rest anyway, unless it has the network and so the host's certificates."""
        return {name: value for name, value in self.env.items() if name not in CERTIFICATE_VARIABLES}

    def target(self, python: str) -> TargetPython:
        return TargetPython(python, self.pythons[python].version, int(self.glibc.split(".")[1]))


@dataclass(frozen=True)
class UpdateCheck:
    """The outcome of asking an image's repositories for updates."""

    mark: str = ""
    """The check holds for as long as a new one would get the same mark. Empty if it must be repeated."""
    problem: str | None = None
    """Why updates may be missing."""


@dataclass(frozen=True)
class Image:
    name: str
    """As the user wrote it."""
    reference: str
    id: str
    digest: str
    """Of the image that `name` stands for, before any layer of ours."""
    facts: ImageFacts
    disabled_repos: tuple[str, ...] = ()
    """What the recipe leaves off, for every dnf command."""
    pristine_id: str | None = None
    """If a project's script has changed the image: its id before that."""
    updating: Literal["never", "when-due", "now"] = "when-due"
    """When to ask its repositories for updates."""
    check: UpdateCheck = UpdateCheck()
    updated: frozenset[str] = frozenset()
    """The packages that our layers have replaced with another version."""

    @property
    def kind(self) -> ImageKind:
        return kind_of(self.name)

    def without_repos(self, names: Iterable[str]) -> "Image":
        return replace(self, disabled_repos=tuple(sorted({*self.disabled_repos, *names})))
