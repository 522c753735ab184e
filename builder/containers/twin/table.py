"""Which programs can have a twin, from data/twins.toml, and which of an image's do."""

import functools
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass

from builder.containers import DATA
from builder.containers.facts import ImageFacts


@dataclass(frozen=True)
class TwinProgram:
    name: str
    package: str
    image: str
    host: str
    wrapper: str | None
    is_compiler: bool
    like: tuple[str, ...]
    """The packages that a later release of this program can stand in for."""
    bare: bool

    def is_same_release(self, facts: ImageFacts, versions: Mapping[str, str]) -> bool:
        own = facts.packages.get(self.package)
        return own is not None and same_release(own, versions[self.package])

    def is_compatible(self, facts: ImageFacts, versions: Mapping[str, str]) -> bool:
        ours = numbers_of(versions[self.package])[:2]
        theirs = [numbers_of(facts.packages[name])[:2] for name in self.like if name in facts.packages]
        is_no_older = any(each[:1] == ours[:1] and each <= ours for each in theirs)
        return self.is_compiler or is_no_older or self.is_same_release(facts, versions)


@dataclass(frozen=True)
class Generator:
    package: str
    name: str
    portable: bool = False
    wrapper: str | None = None

    @property
    def image(self) -> str:
        return f"/usr/bin/{self.name}"


@dataclass(frozen=True)
class TwinTable:
    gcc_major: str
    suites: tuple[str, ...]
    packages: tuple[str, ...]
    wheels: tuple[str, ...]
    zig_wheel: str
    modules: tuple[str, ...]
    env: dict[str, str]
    twins: tuple[TwinProgram, ...]
    generators: tuple[Generator, ...]

    @property
    def questions(self) -> list[str]:
        """The arguments of guest/image/probe.py."""
        files = [each.image for each in self.twins] + [each.image for each in self.generators]
        return files + [f"wheel:{name}" for name in self.wheels]

    def is_about(self, package: str) -> bool:
        """Whether installing this package of Debian's may change the probe's answers."""
        listed = {each.package for each in self.twins} | {each.package for each in self.generators}
        return package in listed or any(word in package for word in ("python", "clang", "lld", "perl"))

    def present_in(self, facts: ImageFacts) -> list[TwinProgram]:
        """Not those that are links to one program of many names, which no single twin can replace."""
        paths = [facts.files.get(twin.image) for twin in self.twins]
        return [twin for twin, path in zip(self.twins, paths, strict=True) if path and paths.count(path) == 1]


@functools.cache
def twin_table() -> TwinTable:
    table = tomllib.loads((DATA / "twins.toml").read_text())
    twins = tuple(
        TwinProgram(
            name=name,
            package=group["package"],
            image=(image := group.get("image", "/usr/bin/{}").format(name)),
            host=group.get("host", image.lstrip("/")).format(name),
            wrapper=group.get("wrapper"),
            is_compiler=group.get("compiler", False),
            like=(group["package"], *group["like"]) if "like" in group else (),
            bare=group.get("bare", False),
        )
        for group in table["groups"]
        for name in group.get("names", [group["package"]])
    )
    return TwinTable(
        gcc_major=table["gcc-major"],
        suites=tuple(table["suites"]),
        packages=tuple(table["packages"]),
        wheels=tuple(table["wheels"]),
        zig_wheel=table["zig-wheel"],
        modules=tuple(table["modules"]),
        env=table["env"],
        twins=twins,
        generators=tuple(Generator(**{"name": each["package"]} | each) for each in table["generators"]),
    )


def same_release(one: str, other: str) -> bool:
    """Debian marks a cross build and a rebuild for one architecture with a suffix."""
    return len({re.sub(r"(cross\d+)?(\+b\d+)?$", "", version) for version in (one, other)}) == 1


def numbers_of(version: str) -> tuple[int, ...]:
    """Upstream's part of a package's version: (4, 4, 1) for 1:4.4.1-9.el10."""
    found = re.match(r"(?:\d+:)?(\d+(?:\.\d+)*)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


def nearest_first(gcc: str, offered: Mapping[str, str]) -> list[str]:
    """The suites that offer this major version. GCC's 14.3.1 is a state between 14.3 and 14.4."""

    def place(version: str) -> float:
        _, minor, patch = (*numbers_of(version), 0, 0, 0)[:3]
        return minor + (0.5 if patch else 0)

    suites = [suite for suite, version in offered.items() if numbers_of(version)[:1] == numbers_of(gcc)[:1]]
    return sorted(suites, key=lambda suite: abs(place(offered[suite]) - place(gcc)))
