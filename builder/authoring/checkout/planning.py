"""From a checkout or an sdist to a planned build."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cibuildwheel.util.helpers import strtobool
from packaging.version import Version
from pydantic import ValidationError

from builder.authoring.checkout import identity, translation
from builder.authoring.checkout.left_out import LeftOut, left_out, lines_of
from builder.authoring.checkout.obstacles import Obstacle, obstacles
from builder.authoring.checkout.packages import packages_of, with_wheels
from builder.authoring.checkout.request import hide_from_git
from builder.cache import key_of
from builder.disk import sha256_of
from builder.errors import FailedError, InputError
from builder.pipeline.drivers.cibuildwheel.installs import Installs
from builder.pipeline.drivers.cibuildwheel.settings import SettingsReader
from builder.pipeline.drivers.drop_in import installs_for_build, installs_for_tests
from builder.pipeline.environment.project import Project, project_in
from builder.pipeline.events import Message
from builder.pipeline.plan import PlannedBuild, plan_build
from builder.pipeline.run import Run
from builder.pythons import oldest_first
from builder.recipe.loading import describe, inconsistencies
from builder.recipe.model import PinnedRecipe, Recipe, merge
from builder.sources.archive import Archive
from builder.sources.git.worktree import tracked_in
from builder.sources.layout import PROJECT_FILES
from builder.workspace import RECIPE_FIELDS, SETTINGS

UNKNOWN_VERSION = "0"

_FOR_THE_DRIVER = (
    "BEFORE_",
    "CONFIG_SETTINGS",
    "ENVIRONMENT",
    "TEST_",
    "INHERIT",
    "REPAIR_",
    "BUILD_FRONTEND",
)
"""The other variables choose what is built, and must not make a finished result look outdated."""


def plan_project(
    run: Run, path: Path, name: str | None = None, *, dry_run: bool = False
) -> PlannedBuild | None:
    """None if the project selects no Python, and allows that. Only a dynamic version needs the engine."""
    with _opened(run, path) as (project, pin):
        try:
            stated = identity.stated(project, is_archive="sha256" in pin)
            stand_in = {
                "name": stated[0] or name or f"unnamed-{key_of(path)[:8]}",
                "version": stated[1] or UNKNOWN_VERSION,
            }
            planned = _plan(run, project, stand_in | pin, path)
        except FailedError as error:
            raise InputError(f"{path}: {error.message}") from error
    if planned is None:
        return None
    build, notes = planned
    # A dry run of `build NAME --source DIR` needs no engine, so it does without a dynamic version.
    will_ask = not all(stated) and not (dry_run and name)
    if path.is_dir() and (will_ask or not dry_run):
        hide_from_git(project.root, run.workspace.state, None if dry_run else run.out)
    label = stated[0] or path.name
    for line in notes:
        run.report(Message(f"{label}: {line}"))
    if will_ask:
        if (project.root / ".git/shallow").is_file():
            run.report(
                Message(f"{label}: warning: the checkout is shallow, so tags may give a wrong version")
            )
        told = dict(zip(("name", "version"), identity.from_backend(run, build, label), strict=True))
        build = replace(build, recipe=_valid(build.recipe.model_dump(exclude_unset=True) | told, path))
    if name and build.recipe.canonical_name != name:
        raise InputError(f"{path} is the project {build.recipe.name}, not {name}", "leave the name out")
    return build


@contextmanager
def _opened(run: Run, path: Path) -> Iterator[tuple[Project, dict[str, Any]]]:
    """The project's files, and the fields that name its source."""

    def opened(root: Path, subdir: str) -> Project:
        try:
            project = project_in(root, subdir)
        except FailedError as error:
            raise InputError(f"{path}: {error.message}") from error
        if not project.is_python_project:
            raise InputError(
                f"{path} holds none of {', '.join(PROJECT_FILES)}", "give the project's own folder"
            )
        return project

    def address(of: Path) -> str:
        # Relative, so that it travels to a worker; with a dot, so that no name is taken for a server's.
        relative = os.path.relpath(of, run.workspace.root)
        return relative if relative.split("/")[0] in (".", "..") else f"./{relative}"

    if path.is_dir():
        folder = path.resolve()
        root = workdir = folder if run.options.trial else _top_of(folder, run.workspace.root)
        if not run.options.trial and not identity.stated(opened(folder, "."), is_archive=False)[1]:
            root = _top_of(folder, None)  # the version may come from tags, which only the repository has
        places = {"subdir": str(folder.relative_to(root)), "workdir": str(workdir.relative_to(root))}
        source = {"path": address(root)} | {name: place for name, place in places.items() if place != "."}
        yield replace(opened(root, places["subdir"]), workdir=places["workdir"]), {"source": source}
        return
    archive = Archive(path, path.name)
    if not archive.is_archive():
        raise InputError(
            f"{path} is neither a folder nor an sdist", "give a project's folder, or its .tar.gz"
        )
    with TemporaryDirectory() as scratch:
        archive.unpack(tree := Path(scratch, "src"))
        yield opened(tree, "."), {"source": {"url": address(path)}, "sha256": sha256_of(path)}


def _top_of(folder: Path, current: Path | None) -> Path:
    """A package in a repository sees all of that. As with cibuildwheel, it ends at the `current` folder."""
    top = next((up for up in (folder, *folder.parents) if up == current or (up / ".git").exists()), folder)
    return top if top != folder and tracked_in(folder) else folder


def _plan(
    run: Run, project: Project, pin: dict[str, Any], path: Path
) -> tuple[PlannedBuild, list[str]] | None:
    workspace, options = run.workspace, run.options
    variables = {name: value for name, value in os.environ.items() if name.startswith("CIBW_")}
    reader, (own, unused) = SettingsReader(project, variables), _own_fields(run, project, path)
    selector = translation.selector_of(reader)
    fields = _for_the_driver(variables) | (
        {"image": image} if (image := translation.image_of(reader)) else {}
    )
    draft = _valid(merge(fields, own) | pin, path)
    image = workspace.image_for(draft, options.image)
    is_set = draft.pythons or workspace.settings.pythons
    selected = translation.selected_pythons(
        selector, image, workspace.pythons_for(draft, image) if is_set else ()
    )
    if not (pythons := options.pythons or selected):
        problem = (
            f"{path}: its build, skip and requires-python select no Python of {image} on manylinux_riscv64"
        )
        if not strtobool(variables.get("CIBW_ALLOW_EMPTY", "0")):
            raise InputError(problem, "change them, or name one with --python")
        run.report(Message(problem))
        return None

    settings = [reader.settings(python) for python in oldest_first(pythons)]
    for_build = [installs_for_build(project, each) for each in settings]
    for_tests = [installs_for_tests(project, each) for each in settings if each.test_command.strip()]
    packages = packages_of(for_build, image, workspace.cache)
    # cibuildwheel tests in the container that built, so the tests may count on its packages.
    all_packages = packages_of([*for_build, *for_tests], image, workspace.cache) if for_tests else packages
    fields |= {"system-packages": packages.section, "repair": translation.repair_of(settings)}
    if for_tests:
        fields["test"] = {"system-packages": all_packages.section}
    fields = merge(fields, own)
    if indexes := translation.extra_indexes_of(settings):
        fields["extra-indexes"] = [*draft.extra_indexes, *indexes]
    # What a script only tries to install becomes a requirement if it has a wheel.
    for section, found, given in (("build", for_build, draft.build), ("test", for_tests, draft.test)):
        tried = [text for each in found for text in each.optional_requirements]
        available = with_wheels(tried, workspace, image, pythons)
        if available:
            fields = merge(fields, {section: {"requires": [*given.requires, *available]}})
        unused += [(text, "it is optional, and has no wheel") for text in tried if text not in available]
    recipe = _valid(fields | pin | {"pythons": selected}, path)
    build = plan_build(workspace, recipe, replace(options, pythons=pythons), "project" if own else "none")

    if recipe.build.driver == "drop-in":
        has_own_packages = bool(draft.system_packages.apt or draft.system_packages.dnf)
        lacking = [] if has_own_packages else _package_obstacles(for_build, packages.lacking)
        _refuse(path, [*obstacles(reader, build), *lacking])
    unused += left_out(reader, selector, build)
    for name in (*all_packages.lacking, *all_packages.passed_over):
        unused.append((f"the package {name}", "Debian has none so named; see system-packages"))
    if recipe.build.driver != "drop-in":
        unused += [("[tool.cibuildwheel], or part of it", f"build.driver is {recipe.build.driver}")]
    untested = [p for p in build.pythons if not (reader.settings(p).test_command + recipe.test.run).strip()]
    notes = [f"no test-command for {', '.join(untested)}: the modules are only imported"] if untested else []
    return build, [*lines_of(unused), *notes]


def _package_obstacles(found: Sequence[Installs], lacking: Sequence[str]) -> list[Obstacle]:
    """A build that goes on without a library may lose a feature in silence."""
    hint = "list what the build needs in system-packages of [tool.rvwheels]"
    problems = [f"Debian has no package for dnf's {name}" for name in lacking]
    for installs in found:
        problems += [f"`{word}` is installed, and is no package's name" for word in installs.unknown_packages]
    return [(problem, hint) for problem in problems]


def _refuse(path: Path, found: Sequence[Obstacle]) -> None:
    if found:
        problems = dict.fromkeys(f"{path}: {problem}" for problem, _ in found)
        raise InputError("\n".join(problems), "; ".join(dict.fromkeys(hint for _, hint in found)))


def _for_the_driver(variables: Mapping[str, str]) -> dict[str, Any]:
    kept = {
        name: value
        for name, value in sorted(variables.items())
        if name.removeprefix("CIBW_").startswith(_FOR_THE_DRIVER) and "ENVIRONMENT_PASS" not in name
    }
    return {"build": {"driver": "drop-in", "cibuildwheel-variables": kept}}


def _own_fields(run: Run, project: Project, path: Path) -> tuple[dict[str, Any], list[LeftOut]]:
    """The recipe fields of `[tool.rvwheels]`, and the settings in it that do not apply."""
    tools = project.document.get("tool", {})
    table = tools.get("rvwheels", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise InputError(f"{path}: [tool.rvwheels] in pyproject.toml must be a table")
    for name in {"name", "version", "versions", "source", "sha256", "commit", "tag"} & set(table):
        raise InputError(f'{path}: [tool.rvwheels] in pyproject.toml cannot set "{name}"')
    own = {name: value for name, value in table.items() if name in RECIPE_FIELDS or name not in SETTINGS}
    if path.resolve() == run.workspace.root:
        return own, []  # opening the workspace has named those that it ignores
    reason = "a setting counts only in the workspace's own file"
    return own, [(f"{name} in [tool.rvwheels]", reason) for name in table if name not in own]


def _valid(fields: dict[str, Any], path: Path) -> PinnedRecipe:
    try:
        recipe = PinnedRecipe.model_validate(fields)
    except ValidationError as error:
        problems = [(details["loc"], describe(details)) for details in error.errors()]
    else:
        shared = recipe.model_dump(exclude_unset=True, exclude={"version", "sha256"})
        whole = Recipe.model_validate(shared | {"versions": {recipe.version: {"sha256": recipe.sha256}}})
        if not (problems := list(inconsistencies(whole))):
            return recipe.model_copy(update={"version": str(Version(recipe.version))})
    table = "[tool.rvwheels] in pyproject.toml: "
    lines = (f"{path}: {'' if at[0] in ('name', 'version') else table}{problem}" for at, problem in problems)
    raise InputError("\n".join(lines))
