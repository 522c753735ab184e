"""From a checkout or an sdist to a planned build: where its source lies, and what it is called."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from builder.cache import key_of
from builder.disk import listed, sha256_of, write_atomically
from builder.dispatch.checkout import naming
from builder.dispatch.checkout.made_up_recipe import plan_from_settings, valid_recipe
from builder.errors import FailedError, InputError
from builder.pipeline.environment.project import Project, project_in
from builder.pipeline.events import Message
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.sources.archive import Archive
from builder.sources.git.worktree import tracked_in
from builder.sources.layout import PROJECT_FILES

_UNKNOWN_VERSION = "0"


def plan_projects(run: Run, paths: Sequence[Path], name: str | None) -> list[PlannedBuild]:
    builds = {}
    for path in paths:
        if build := plan_project(run, path, name):
            builds[build.label] = build
    return list(builds.values())


def plan_project(run: Run, path: Path, name: str | None = None) -> PlannedBuild | None:
    """None if the project selects no Python, and allows that. `name` is what the user calls it."""
    try:
        with _opened(run, path) as (project, pin):
            stated = naming.stated(project, is_archive=not path.is_dir())
            pin["name"] = stated.name or name or f"unnamed-{key_of(path)[:8]}"
            pin["version"] = stated.version or _UNKNOWN_VERSION
            planned = plan_from_settings(run, project, pin, path)
            pkg_info = None if stated.version else project.read("PKG-INFO")
    except FailedError as error:  # the fault of a build, but here of the input
        raise InputError(f"{path}: {error.message}") from error
    if planned is None:
        return None
    build, notes = planned
    label = stated.name or path.name
    for line in notes:
        run.report(Message(f"{label}: {line}"))

    # A dry run of `build NAME --source DIR` needs no engine, so it does without a dynamic version.
    will_guess = not (stated.name and stated.version) and not (run.options.is_dry_run and name)
    if path.is_dir() and (will_guess or not run.options.is_dry_run):
        _hide_from_git(run, project.root)
    if will_guess:
        if (project.root / ".git/shallow").is_file():
            run.report(
                Message(f"{label}: warning: the checkout is shallow, so tags may give a wrong version")
            )
        unsure_of: tuple[Literal["name", "version"], ...] = ("version",)
        if not (stated.name or name):
            unsure_of = ("name", "version")
        build = _with_guess(run, replace(build, unsure_of=unsure_of), pkg_info, path, label)
    if name and build.recipe.canonical_name != name:
        raise InputError(f"{path} is the project {build.recipe.name}, not {name}", "leave the name out")
    return build


def _with_guess(
    run: Run, build: PlannedBuild, pkg_info: bytes | None, path: Path, label: str
) -> PlannedBuild:
    guessed = naming.guess(run, build, pkg_info)
    if not (guessed.name and guessed.version):
        run.report(Message(f"{label}: only its build can tell the version; until then it is shown as 0"))
        return build
    fields = build.recipe.model_dump(exclude_unset=True) | {"name": guessed.name, "version": guessed.version}
    return replace(build, recipe=valid_recipe(fields, path))


def _hide_from_git(run: Run, source: Path) -> None:
    """Keep the checkout clean, and its hash the same. A wheelhouse that holds other things is left alone."""
    folders = [run.workspace.state]
    if not run.options.is_dry_run and not listed(run.out):
        folders.append(run.out)
    for folder in folders:
        if source.resolve() in folder.resolve().parents and not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", "*\n")


@contextmanager
def _opened(run: Run, path: Path) -> Iterator[tuple[Project, dict[str, Any]]]:
    """The project's files, and the recipe fields that name its source."""
    if path.is_dir():
        yield _opened_folder(run, path)
        return
    archive = Archive(path, path.name)
    if not archive.is_archive():
        raise InputError(
            f"{path} is neither a folder nor an sdist", "give a project's folder, or its .tar.gz"
        )
    with TemporaryDirectory() as scratch:
        tree = Path(scratch, "src")
        archive.unpack(tree)
        yield (
            _project_in(tree, ".", path),
            {"source": {"url": _address(run, path)}, "sha256": sha256_of(path)},
        )


def _opened_folder(run: Run, path: Path) -> tuple[Project, dict[str, Any]]:
    folder = root = workdir = path.resolve()
    if not run.options.trial:
        root = workdir = _top_of(folder, run.workspace.root)
        if not naming.stated(_project_in(folder, ".", path), is_archive=False).version:
            root = _top_of(folder, None)  # the version may come from tags, which only the repository has
    source = {"path": _address(run, root)}
    if folder != root:
        source["subdir"] = str(folder.relative_to(root))
    if workdir != root:
        source["workdir"] = str(workdir.relative_to(root))
    project = _project_in(root, source.get("subdir", "."), path)
    return replace(project, workdir=source.get("workdir", ".")), {"source": source}


def _project_in(root: Path, subdir: str, given: Path) -> Project:
    project = project_in(root, subdir)
    if not project.is_python_project:
        raise InputError(f"{given} holds none of {', '.join(PROJECT_FILES)}", "give the project's own folder")
    return project


def _address(run: Run, path: Path) -> str:
    """Relative, so that it travels to a worker. With a dot, so that no name is taken for a server's."""
    relative = os.path.relpath(path, run.workspace.root)
    if relative.split("/")[0] in (".", ".."):
        return relative
    return f"./{relative}"


def _top_of(folder: Path, current: Path | None) -> Path:
    """A package in a repository sees all of that. As with cibuildwheel, it ends at the `current` folder."""
    for above in (folder, *folder.parents):
        if above == current or (above / ".git").exists():
            return above if above != folder and tracked_in(folder) else folder
    return folder
