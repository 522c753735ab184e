"""The recipe of a project that has none: its settings for cibuildwheel, with `[tool.rvwheels]` on top."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cibuildwheel.util.helpers import strtobool
from packaging.version import Version
from pydantic import ValidationError

from builder.dispatch.checkout import translation
from builder.dispatch.checkout.left_out import LeftOut, left_out, lines_of
from builder.dispatch.checkout.obstacles import Obstacle, obstacles
from builder.dispatch.checkout.packages import packages_of, with_wheels
from builder.errors import InputError
from builder.pipeline.drivers.drop_in import installs_for_build, installs_for_tests
from builder.pipeline.drivers.project_settings.installs import Installs
from builder.pipeline.drivers.project_settings.reader import SettingsReader
from builder.pipeline.environment.project import Project
from builder.pipeline.events import Message
from builder.pipeline.plan import PlannedBuild, plan_build
from builder.pipeline.run import Run
from builder.pythons import oldest_first
from builder.recipe.consistency import inconsistencies
from builder.recipe.loading import describe
from builder.recipe.model import PinnedRecipe, Recipe, merge
from builder.sources.debian_index import DebianIndex
from builder.sources.debian_mirrors import SUITE
from builder.workspace import RECIPE_FIELDS, SETTINGS

_FOR_THE_DRIVER = (
    "BEFORE_",
    "CONFIG_SETTINGS",
    "ENVIRONMENT",
    "TEST_",
    "INHERIT",
    "REPAIR_",
    "BUILD_FRONTEND",
)
"""The other variables choose what is built, and must not make a stored result look outdated."""
_SET_BY_THE_PATH = {"name", "version", "versions", "source", "sha256", "commit", "tag"}


@dataclass(frozen=True)
class _FromScripts:
    """What the project's scripts install, as recipe fields."""

    fields: dict[str, Any]
    added: dict[str, Any]
    """Lists that hold the project's own entries already, and so go on top of `[tool.rvwheels]`."""
    obstacles: list[Obstacle]
    unused: list[LeftOut]


def plan_from_settings(
    run: Run, project: Project, pin: Mapping[str, Any], path: Path
) -> tuple[PlannedBuild, list[str]] | None:
    """The build, and lines for the user. None if the project selects no Python, and allows that."""
    workspace, options = run.workspace, run.options
    variables = {name: value for name, value in os.environ.items() if name.startswith("CIBW_")}
    reader = SettingsReader(project, variables)
    own, unused = _own_fields(run, project, path)
    selector = translation.selector_of(reader)

    # A first draft tells the image and the Pythons. What the scripts install depends on both.
    fields = _for_the_driver(variables)
    if named_image := translation.image_of(reader):
        fields["image"] = named_image
    draft = valid_recipe({**merge(fields, own), **pin}, path)
    image = workspace.image_for(draft, options.image)
    among = workspace.pythons_for(draft, image) if draft.pythons or workspace.settings.pythons else ()
    selected = translation.selected_pythons(selector, image, among)
    pythons = oldest_first(options.pythons or selected)
    if not pythons:
        problem = (
            f"{path}: its build, skip and requires-python select no Python of {image} on manylinux_riscv64"
        )
        if not strtobool(variables.get("CIBW_ALLOW_EMPTY", "0")):
            raise InputError(problem, "change them, or name one with --python")
        run.report(Message(problem))
        return None

    scripts = _read_scripts(run, reader, draft, image, pythons)
    fields = merge(merge(fields | scripts.fields, own), scripts.added)
    recipe = valid_recipe({**fields, **pin, "pythons": selected}, path)
    build = plan_build(workspace, recipe, replace(options, pythons=pythons), "project" if own else "none")
    is_named = workspace.named_pythons(draft, options.pythons) or translation.named_pythons(selector)
    build = replace(build, has_default_pythons=not is_named)

    unused += [*scripts.unused, *left_out(reader, selector, build)]
    if recipe.build.driver == "drop-in":
        _refuse(path, [*obstacles(reader, build), *scripts.obstacles])
    else:
        unused.append(("[tool.cibuildwheel], or part of it", f"build.driver is {recipe.build.driver}"))
    return build, [*lines_of(unused), *_notes_on_tests(reader, build)]


def _read_scripts(
    run: Run, reader: SettingsReader, draft: PinnedRecipe, image: str, pythons: Sequence[str]
) -> _FromScripts:
    settings = [reader.settings(python) for python in pythons]
    for_build, for_tests = [], []
    for each in settings:
        for_build.append(installs_for_build(reader.project, each))
        if each.test_command.strip():
            for_tests.append(installs_for_tests(reader.project, each))

    debian = DebianIndex(run.workspace.cache, SUITE, lambda text: run.report(Message(text)))
    packages = all_packages = packages_of(for_build, image, debian)
    fields: dict[str, Any] = {"system-packages": packages.section, "repair": translation.repair_of(settings)}
    if for_tests:
        # cibuildwheel tests in the container that built, so the tests may count on its packages.
        all_packages = packages_of([*for_build, *for_tests], image, debian)
        fields["test"] = {"system-packages": all_packages.section}
    unused = []
    for name in (*all_packages.lacking, *all_packages.passed_over):
        unused.append((f"the package {name}", "Debian has none so named; see system-packages"))

    added: dict[str, Any] = {}
    if indexes := translation.extra_indexes_of(settings):
        added["extra-indexes"] = [*draft.extra_indexes, *indexes]
    # What a script only tries to install becomes a requirement if it has a wheel.
    for section, found, given in (("build", for_build, draft.build), ("test", for_tests, draft.test)):
        tried = []
        for installs in found:
            tried += installs.optional_requirements
        available = with_wheels(tried, run.workspace, image, pythons)
        if available:
            added[section] = {"requires": [*given.requires, *available]}
        unused += [(text, "it is optional, and has no wheel") for text in tried if text not in available]

    lists_its_own = draft.system_packages.apt or draft.system_packages.dnf
    found_obstacles = [] if lists_its_own else _package_obstacles(for_build, packages.lacking)
    return _FromScripts(fields, added, found_obstacles, unused)


def _notes_on_tests(reader: SettingsReader, build: PlannedBuild) -> list[str]:
    if build.recipe.test.run.strip():
        return []
    untested = [python for python in build.pythons if not reader.settings(python).test_command.strip()]
    if not untested:
        return []
    return [f"no test-command for {', '.join(untested)}: the modules are only imported"]


def _package_obstacles(found: Sequence[Installs], lacking: Sequence[str]) -> list[Obstacle]:
    """A build that goes on without a library may lose a feature in silence."""
    hint = "list what the build needs in system-packages of [tool.rvwheels]"
    problems = [(f"Debian has no package for dnf's {name}", hint) for name in lacking]
    for installs in found:
        for word in installs.unknown_packages:
            problems.append((f"`{word}` is installed, and is no package's name", hint))
    return problems


def _refuse(path: Path, found: Sequence[Obstacle]) -> None:
    hints = {f"{path}: {problem}": hint for problem, hint in found}
    if hints:
        raise InputError("\n".join(hints), "; ".join(dict.fromkeys(hints.values())))


def _for_the_driver(variables: Mapping[str, str]) -> dict[str, Any]:
    kept = {}
    for name, value in sorted(variables.items()):
        if name.removeprefix("CIBW_").startswith(_FOR_THE_DRIVER) and "ENVIRONMENT_PASS" not in name:
            kept[name] = value
    return {"build": {"driver": "drop-in", "cibuildwheel-variables": kept}}


def _own_fields(run: Run, project: Project, path: Path) -> tuple[dict[str, Any], list[LeftOut]]:
    """The recipe fields of `[tool.rvwheels]`, and the settings in it that do not apply."""
    tools = project.document.get("tool", {})
    table = tools.get("rvwheels", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise InputError(f"{path}: [tool.rvwheels] in pyproject.toml must be a table")
    # In the workspace's own file the settings do apply, and opening it has named those that it ignores.
    is_the_workspace = path.resolve() == run.workspace.root
    own, unused = {}, []
    for name, value in table.items():
        if name in _SET_BY_THE_PATH:
            raise InputError(f'{path}: [tool.rvwheels] in pyproject.toml cannot set "{name}"')
        if name in RECIPE_FIELDS or name not in SETTINGS:
            own[name] = value
        elif not is_the_workspace:
            unused.append((f"{name} in [tool.rvwheels]", "a setting counts only in the workspace's own file"))
    return own, unused


def valid_recipe(fields: dict[str, Any], path: Path) -> PinnedRecipe:
    try:
        recipe = PinnedRecipe.model_validate(fields)
    except ValidationError as error:
        problems = [(details["loc"], describe(details)) for details in error.errors()]
    else:
        shared = recipe.model_dump(exclude_unset=True, exclude={"version", "sha256"})
        whole = Recipe.model_validate(shared | {"versions": {recipe.version: {"sha256": recipe.sha256}}})
        problems = list(inconsistencies(whole))
        if not problems:
            return recipe.model_copy(update={"version": str(Version(recipe.version))})
    lines = []
    for location, problem in problems:
        if location[0] not in ("name", "version"):
            problem = f"[tool.rvwheels] in pyproject.toml: {problem}"
        lines.append(f"{path}: {problem}")
    raise InputError("\n".join(lines))
