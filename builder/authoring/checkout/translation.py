"""The settings for cibuildwheel that become recipe fields. The drop-in driver follows the scripts."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import bracex
from cibuildwheel.projectfiles import get_requires_python_str
from cibuildwheel.selector import BuildSelector
from packaging.specifiers import SpecifierSet

from builder.containers.images.pythons import is_packaged
from builder.diagnosis.signatures import known_failures
from builder.errors import FailedError, InputError
from builder.pipeline.drivers.cibuildwheel.installs import Installs, commands_in
from builder.pipeline.drivers.cibuildwheel.settings import COMMANDS, NAMES, SettingsReader, identifier_of
from builder.pythons import PLATFORM, default_pythons, oldest_first, python_problem
from builder.sources.debian import DebianArchive
from builder.sources.debian_mirrors import SUITE

CPYTHONS = oldest_first(f"cp3{minor}{threads}" for minor in range(9, 20) for threads in ("", "t"))
"""More than any image has."""


def selector_of(reader: SettingsReader) -> BuildSelector:
    project = reader.project
    try:
        declared = get_requires_python_str(project.root / project.subdir, project.document)
        requires = SpecifierSet(reader.env.get("CIBW_PROJECT_REQUIRES_PYTHON") or declared or "")
    except Exception as error:  # its readers of setup.cfg and setup.py let every error through
        raise FailedError(f"the Pythons that the project requires cannot be read: {error}") from error
    return BuildSelector(
        build_config=reader.option("build", None, NAMES) or "*",
        skip_config=reader.option("skip", None, NAMES),
        requires_python=requires,
    )


def selected_pythons(selector: BuildSelector, image: str, among: Sequence[str]) -> tuple[str, ...]:
    """On `manylinux`, all that cibuildwheel would build. Another image's set grows only by those named."""
    wanted = [python for python in CPYTHONS if selector(identifier_of(python))]
    if among:
        return tuple(python for python in wanted if python in among)
    possible = [python for python in wanted if not python_problem(image, python)]
    if image == "manylinux":
        return tuple(possible)
    named = [python for python in possible if python in named_pythons(selector)]
    # The built-in image would compile the others first, for ten minutes each.
    quick = [python for python in named if image != "debian" or is_packaged(python)]
    return oldest_first([*(p for p in possible if p in default_pythons(image)), *quick]) or tuple(named)


def named_pythons(selector: BuildSelector) -> set[str]:
    patterns = (each for pattern in selector.build_config.split() for each in bracex.expand(pattern))
    return {re.split(r"-|\*$", pattern)[0] for pattern in patterns} & set(CPYTHONS)


def image_of(reader: SettingsReader, python: str | None = None) -> str | None:
    chosen = reader.option("manylinux-riscv64-image", python)
    return None if chosen in ("", PLATFORM.removesuffix("_riscv64")) else chosen


def repair_of(reader: SettingsReader, pythons: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """The `repair` section, and the commands in `repair-wheel-command` that it does not stand for."""
    repair: dict[str, Any] = {}
    others = []
    for script in dict.fromkeys(
        reader.option("repair-wheel-command", python, COMMANDS) for python in pythons
    ):
        for words in commands_in(script):
            if "repair" not in words or not any(Path(word).name == "auditwheel" for word in words):
                others.append(" ".join(words))
                continue
            parts = [part for word in words for part in (word.split("=", 1) if word[:2] == "--" else [word])]
            for option, value in zip(parts, [*parts[1:], ""], strict=True):
                if option == "--exclude" and value not in repair.setdefault("exclude", []):
                    repair["exclude"].append(value)
                elif option == "--strip":
                    repair["strip"] = True
                elif option[:1] == "-" and option not in ("--exclude", "-w", "--wheel-dir", "-m", "-v"):
                    others.append(option)
    return repair, list(dict.fromkeys(others))


def packages_of(found: Sequence[Installs], image: str, cache: Path) -> tuple[dict[str, list[str]], list[str]]:
    """A `system-packages` section, and the packages of dnf that the built-in image has nothing for."""
    apt, dnf = (
        list(dict.fromkeys(name for each in found for name in each.packages[manager]))
        for manager in ("apt", "dnf")
    )
    lacking = []
    if image == "debian" and not apt:
        names = {name: _debian_name(name, cache) for name in dnf}
        apt = list(dict.fromkeys(filter(None, names.values())))
        lacking = [name for name in dnf if not names[name]]
    return {manager: names for manager, names in (("apt", apt), ("dnf", dnf)) if names}, lacking


def _debian_name(name: str, cache: Path) -> str | None:
    stem = name.removesuffix("-devel").lower()
    for package in known_failures().packages:
        libraries = [library.lower() for library in package.get("libraries", ())] if stem != name else []
        if "apt" in package and (name == package.get("dnf") or stem in libraries):
            return str(package["apt"])
    guesses = [f"lib{stem.removeprefix('lib')}-dev", f"{stem}-dev"] if name.endswith("-devel") else [stem]
    for guess in guesses:
        with suppress(InputError):
            if any(
                deb.name.startswith(f"{guess}_")
                for deb in DebianArchive(cache, SUITE, "riscv64").alone([guess])
            ):
                return guess
    return None
