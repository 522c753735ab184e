"""Which arguments of `build` are projects, and what building one changes for the run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.disk import listed, write_atomically
from builder.errors import InputError
from builder.pipeline.plan import Options
from builder.recipe.loading import recipe_files
from builder.sources.layout import is_project
from builder.sources.tree import Trial
from builder.spec import parse_spec
from builder.workspace import Workspace

_ARCHIVES = (".tar.gz", ".tar.bz2", ".tar.xz", ".tgz")
_ALSO_NAMES = (".zip", ".tar")
"""Packages are called so too."""


@dataclass(frozen=True)
class ProjectRequest:
    workspace: Workspace
    options: Options
    paths: tuple[Path, ...]
    specs: tuple[str, ...]
    """The other arguments."""
    name: str | None = None
    """What `build NAME --source DIR` calls the project."""


def is_path(text: str) -> bool:
    """A bare word is a package's name, even where a folder is called so."""
    if text in (".", "..") or text.startswith(("./", "../", "/", "~")):
        return True
    if "/" in text or text.lower().endswith(_ARCHIVES):
        return Path(text).exists() or not set(text) & set("=@<>;[")
    return text.lower().endswith(_ALSO_NAMES) and Path(text).is_file()


def find_projects(
    workspace: Workspace, texts: Sequence[str], options: Options, *, has_other_work: bool
) -> ProjectRequest:
    """`has_other_work` is for `--all`, `-r` and extras, which leave no room for a project."""
    paths = [Path(text).expanduser() for text in texts if is_path(text)]
    specs, trial, name = [text for text in texts if not is_path(text)], options.trial, None
    if paths and trial:
        raise InputError(f"{trial} is for a package's name, not for a path", "leave one of them out")
    if paths and has_other_work:
        raise InputError(f"{paths[0]} does not go with --all, -r or extras", "build it in a run of its own")
    if not texts and not has_other_work:
        if trial.source:
            paths, options = [trial.source], replace(options, trial=Trial())
        elif not trial and is_project(workspace.root) and not recipe_files(workspace.recipes):
            paths = [workspace.root]
    elif trial.source and len(specs) == 1 and not has_other_work and is_project(trial.source):
        wanted = canonicalize_name(parse_spec(specs[0]).name)
        if wanted not in recipe_files(workspace.recipes):
            paths, specs, name = [trial.source], [], wanted
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such folder or file", "give a project's folder, or its sdist")
    found = tuple(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))  # noqa: PTH100
    if found and options.out is None and (out := os.environ.get("CIBW_OUTPUT_DIR")):
        options = replace(options, out=Path(out))
    return ProjectRequest(workspace, options, found, tuple(specs), name)


def hide_from_git(source: Path, state: Path, out: Path | None) -> None:
    """Keep the checkout clean, and its hash the same. An `out` that holds other things is left alone."""
    for folder in (state, *([out] if out and not listed(out) else [])):
        if source.resolve() in folder.resolve().parents and not (folder / ".gitignore").exists():
            write_atomically(folder / ".gitignore", "*\n")
