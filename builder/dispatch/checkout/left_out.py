"""Naming each of a project's settings for cibuildwheel that is left out, and leaves the wheel the same."""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cibuildwheel.selector import BuildSelector, selector_matches
from cibuildwheel.typing import PLATFORMS

from builder.dispatch.checkout.translation import image_of, named_pythons
from builder.image_kinds import kind_of
from builder.pipeline.drivers.drop_in import installs_for_build, installs_for_tests
from builder.pipeline.drivers.project_settings.reader import (
    COMMANDS,
    STRUCTURE,
    SettingsReader,
    identifier_of,
)
from builder.pipeline.drivers.project_settings.repair_command import read_repair_command
from builder.pipeline.plan import PlannedBuild
from builder.pythons import oldest_first

LeftOut = tuple[str, str]
"""What, and why."""

_NEVER: dict[str, str] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
_OTHER_PLATFORMS = PLATFORMS - {"linux"}
_ELSEWHERE = "for other platforms"
_FOR_OTHER_PLATFORMS = re.compile(r"(?!manylinux-riscv64-).*-image|xbuild-.*|pyodide-.*")
_ONLY_VARIABLES = {"inherit", "output-dir", "allow-empty", "project-requires-python"}
_FOR_AN_INSTALLER = re.compile(r"\b(?:PIP|UV)_\w*(?:CONSTRAINT|INDEX|INDEX_URL|FIND_LINKS|BINARY|PRE)(?==)")


def left_out(reader: SettingsReader, selector: BuildSelector, build: PlannedBuild) -> Iterator[LeftOut]:
    yield from _options(reader, build.pythons)
    yield from _variables(reader, reader.env)
    yield from _pythons(selector, build)
    yield from _in_scripts(reader, build)
    for python in build.pythons:
        for part in read_repair_command(reader.settings(python).repair_command).left_out:
            yield f"`{part}` in repair-wheel-command", "rvwheels repairs, tags and audits the wheel itself"
    if any(not reader.option("repair-wheel-command", python, COMMANDS).strip() for python in build.pythons):
        yield "the empty repair-wheel-command", "every wheel is repaired"
    for image in {image_of(reader, python) for python in build.pythons} - {None, build.image}:
        yield f"manylinux-riscv64-image {image}", f"this build uses {build.image} for every Python"


def lines_of(found: Sequence[LeftOut]) -> list[str]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for what, why in dict.fromkeys(found):
        by_reason[why].append(what)
    return [f"left out {', '.join(names)}: {why}" for why, names in by_reason.items()]


def _reason(reader: SettingsReader, name: str) -> str | None:
    """None for an option that is followed."""
    if _FOR_OTHER_PLATFORMS.fullmatch(name):
        return _ELSEWHERE
    if name not in reader.default_options:
        return "cibuildwheel has no such option now"
    return _NEVER.get(name)


def _options(reader: SettingsReader, pythons: Sequence[str]) -> Iterator[LeftOut]:
    for name in reader.table:
        if name in _OTHER_PLATFORMS:
            yield f"[{name}]", _ELSEWHERE
    tables = [reader.table, reader.table.get("linux", {})]
    for table, parsed in zip(reader.table.get("overrides", ()), reader.overrides, strict=True):
        if any(selector_matches(parsed.select_pattern, identifier_of(python)) for python in pythons):
            tables.append(table)
            for name in {"build", "skip"} & set(table):
                yield f"{name} in an override", "cibuildwheel does not read it there either"
        else:
            yield f'the override for "{parsed.select_pattern}"', "it selects none of these builds"
    for table in tables:
        for name in table:
            if name not in STRUCTURE and (reason := _reason(reader, name)):
                yield name, reason


def _variables(reader: SettingsReader, variables: Mapping[str, str]) -> Iterator[LeftOut]:
    for variable, value in sorted(variables.items()):
        if reason := _reason_for_variable(reader, variable, value):
            yield variable, reason


def _reason_for_variable(reader: SettingsReader, variable: str, value: str) -> str | None:
    # CIBW_BEFORE_ALL_LINUX has the name before-all-linux, and sets the option before-all.
    name = variable.removeprefix("CIBW_").lower().replace("_", "-")
    option = name.removesuffix("-linux")
    if name in _ONLY_VARIABLES or (name == "platform" and value in ("", "auto", "linux")):
        return None
    if name == "platform":
        return _NEVER["archs"]
    if name.rpartition("-")[2] in _OTHER_PLATFORMS:
        return _ELSEWHERE
    if option in ("build", "skip", "test-skip") and option != name:
        return "cibuildwheel does not read it either"
    if option not in reader.default_options:
        return "it is no option of a build"
    return _reason(reader, option)


def _pythons(selector: BuildSelector, build: PlannedBuild) -> Iterator[LeftOut]:
    for python in oldest_first(named_pythons(selector)):
        if python in build.pythons or not selector(identifier_of(python)):
            continue
        if kind_of(build.image).python_problem(python):
            yield python, f"the {build.image} image has no such Python"
        else:
            yield python, "name it with --python"
    if any(selector(f"{python}-musllinux_riscv64") for python in build.pythons):
        yield "musllinux", "rvwheels builds only manylinux wheels"


def _in_scripts(reader: SettingsReader, build: PlannedBuild) -> Iterator[LeftOut]:
    project, recipe = reader.project, build.recipe
    for python in build.pythons:
        settings = reader.settings(python)
        if settings.test_command.strip() and recipe.test.run.strip():
            yield "before-test, test-environment and test-command", "test.run replaces them"
        for_the_build = _FOR_AN_INSTALLER.findall(settings.environment)
        unfollowed = [
            name for name in for_the_build if not name.endswith(("CONSTRAINT", "INDEX", "INDEX_URL"))
        ]
        for name in (*unfollowed, *_FOR_AN_INSTALLER.findall(settings.test_environment)):
            yield name, "the host resolves the requirements; see build.overrides and extra-indexes"
        scanned = {
            "build": (installs_for_build(project, settings), recipe.build.network),
            "test": (installs_for_tests(project, settings), recipe.test.network),
        }
        for section, (found, has_network) in scanned.items():
            for argument in (*found.unknown, *found.unknown_packages):
                yield f"`{argument}`", "only named packages and requirements files are installed beforehand"
            # What a build downloads gets pinned.
            if section == "test" and not has_network:
                for command in found.downloads:
                    remedy = "`test.network = true` in [tool.rvwheels] gives it one"
                    yield f"the network for `{command}`", f"the test has none; {remedy}"
