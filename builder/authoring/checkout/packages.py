"""From what a project's scripts install to the fields of its recipe."""

import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from builder.diagnosis.signatures import known_failures
from builder.errors import FailedError, InputError
from builder.pipeline.drivers.cibuildwheel.installs import Installs
from builder.sources.debian import DebianArchive
from builder.sources.debian_mirrors import SUITE
from builder.sources.index.candidates import ALL, CandidateFinder, Restrictions
from builder.sources.index.resolve import choose, parse_requirements
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import usual_target
from builder.workspace import Workspace

_DNF_NAMES: dict[str, str] = tomllib.loads(Path(__file__).with_name("dnf_names.toml").read_text())


@dataclass(frozen=True)
class TranslatedPackages:
    section: dict[str, list[str]]
    """For `system-packages`."""
    lacking: list[str]
    """The packages of dnf that the built-in image has nothing for."""
    passed_over: list[str]
    """The same, where the script would go on without them."""


def packages_of(found: Sequence[Installs], image: str, cache: Path) -> TranslatedPackages:
    apt = _once(name for each in found for name in each.packages["apt"])
    dnf = _once(name for each in found for name in each.packages["dnf"])
    optional = _once(name for each in found for name in each.optional_packages)
    if image != "debian":
        return TranslatedPackages(_section(apt=apt, dnf=dnf, optional=optional), [], [])
    names = {name: _debian_name(name, cache) for name in ([] if apt else dnf)}
    tried = {name: _debian_name(name, cache) for name in optional}
    apt = _once(filter(None, [*apt, *names.values(), *tried.values()]))
    return TranslatedPackages(_section(apt=apt, dnf=dnf), _without_name(names), _without_name(tried))


def with_wheels(
    requirements: Iterable[str], workspace: Workspace, image: str, pythons: Sequence[str]
) -> list[str]:
    """Those that pip could install for all these Pythons without compiling."""
    finder = CandidateFinder(configured_indexes(workspace.settings.extra_indexes), workspace.cache)
    found = []
    for text in _once(requirements):
        wanted = parse_requirements([text], "the project")
        with suppress(FailedError):
            for python in pythons:
                choose(wanted, usual_target(image, python), finder, Restrictions(only_binary={ALL}))
            found.append(text)
    return found


def _once(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _section(**lists: list[str]) -> dict[str, list[str]]:
    return {name: packages for name, packages in lists.items() if packages}


def _without_name(names: dict[str, str | None]) -> list[str]:
    return [name for name, debians in names.items() if debians is None]


def _debian_name(name: str, cache: Path) -> str | None:
    """Empty for a package that Debian has no need of, and None for one that it does not seem to have."""
    stem = name.removesuffix("-devel").lower()
    for package in known_failures().packages:
        libraries = [library.lower() for library in package.get("libraries", ())] if stem != name else []
        if "apt" in package and (name == package.get("dnf") or stem in libraries):
            return str(package["apt"])
    for glob, debians in _DNF_NAMES.items():
        if fnmatchcase(name, glob):
            return debians
    guesses = [f"lib{stem.removeprefix('lib')}-dev", f"{stem}-dev"] if name.endswith("-devel") else [stem]
    for guess in guesses:
        with suppress(InputError):
            debs = DebianArchive(cache, SUITE, "riscv64").alone([guess])
            if any(deb.name.startswith(f"{guess}_") for deb in debs):
                return guess
    return None
