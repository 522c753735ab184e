"""The settings for cibuildwheel that become recipe fields. The drop-in driver follows the scripts."""

import re
from collections.abc import Sequence
from typing import Any

import bracex
from cibuildwheel.projectfiles import get_requires_python_str
from cibuildwheel.selector import BuildSelector
from packaging.specifiers import SpecifierSet

from builder.errors import FailedError
from builder.image_kinds import MANYLINUX, kind_of
from builder.pipeline.drivers.project_settings.reader import (
    NAMES,
    ProjectSettings,
    SettingsReader,
    identifier_of,
)
from builder.pipeline.drivers.project_settings.repair_command import read_repair_command
from builder.pythons import PLATFORM, oldest_first

CPYTHONS = oldest_first(f"cp3{minor}{threads}" for minor in range(9, 20) for threads in ("", "t"))
"""Every Python that a selector is tried on. No image has all of them."""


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
    """The Pythons that the project's `build`, `skip` and `requires-python` select on this image."""
    kind = kind_of(image)
    wanted = [python for python in CPYTHONS if selector(identifier_of(python))]
    if among:
        return tuple(python for python in wanted if python in among)
    possible = [python for python in wanted if not kind.python_problem(python)]
    if kind == MANYLINUX:
        return tuple(possible)  # exactly what cibuildwheel would build

    # Another image builds its default Pythons, and those that `build` names outright.
    named = [python for python in possible if python in named_pythons(selector)]
    chosen = []
    for python in possible:
        # A Python that is not ready would be compiled first, for ten minutes.
        if python in kind.default_pythons or (python in named and kind.is_ready(python)):
            chosen.append(python)
    return oldest_first(chosen or named)


def named_pythons(selector: BuildSelector) -> set[str]:
    patterns = (each for pattern in selector.build_config.split() for each in bracex.expand(pattern))
    return {re.split(r"-|\*$", pattern)[0] for pattern in patterns} & set(CPYTHONS)


def image_of(reader: SettingsReader, python: str | None = None) -> str | None:
    chosen = reader.option("manylinux-riscv64-image", python)
    return None if chosen in ("", PLATFORM.removesuffix("_riscv64")) else chosen


def repair_of(settings: Sequence[ProjectSettings]) -> dict[str, Any]:
    """The `repair` section. The drop-in driver follows the variables of `repair-wheel-command`."""
    commands = [read_repair_command(each.repair_command) for each in settings]
    repair: dict[str, Any] = {}
    if exclude := [pattern for command in commands for pattern in command.exclude]:
        repair["exclude"] = list(dict.fromkeys(exclude))
    if any(command.strip for command in commands):
        repair["strip"] = True
    return repair


def extra_indexes_of(settings: Sequence[ProjectSettings]) -> list[str]:
    urls = (url for each in settings for url in each.variables.get("PIP_EXTRA_INDEX_URL", "").split())
    return list(dict.fromkeys(url for url in urls if re.fullmatch(r"https?://[^$`]+", url)))
