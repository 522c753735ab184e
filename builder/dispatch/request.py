"""What `build` was asked for: which of its arguments are names, paths and requirements."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.errors import InputError
from builder.pipeline.plan import Options
from builder.recipe.loading import recipe_files
from builder.sources.layout import is_project
from builder.sources.tree import Trial
from builder.spec import needs_resolving, parse_spec
from builder.workspace import Workspace

_ARCHIVES = (".tar.gz", ".tar.bz2", ".tar.xz", ".tgz")
_ALSO_NAMES = (".zip", ".tar")
"""Packages are called so too."""


@dataclass(frozen=True)
class Request:
    """The arguments of `build`, sorted. `options` has lost a `--source` that was only a path."""

    options: Options
    specs: tuple[str, ...] = ()
    paths: tuple[Path, ...] = ()
    files: tuple[str, ...] = ()
    """Requirements files."""
    excluded: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    is_application: bool = False
    """`files` and `specs` are resolved together, and all that they need is gathered."""
    everything: bool = False
    released: bool = False
    name: str | None = None
    """What `build NAME --source DIR` calls the project."""


def is_path(text: str) -> bool:
    """A bare word is a package's name, even where a folder is called so."""
    if text in (".", "..") or text.startswith(("./", "../", "/", "~")):
        return True
    if "/" in text or text.lower().endswith(_ARCHIVES):
        # `demo @ https://example.org/demo.tar.gz` is a requirement.
        return Path(text).exists() or not set(text) & set("=@<>;[")
    return text.lower().endswith(_ALSO_NAMES) and Path(text).is_file()


def read_request(
    workspace: Workspace,
    texts: Sequence[str],
    options: Options,
    *,
    files: Sequence[str] = (),
    excluded: Sequence[str] = (),
    overrides: Sequence[str] = (),
    everything: bool = False,
    released: bool = False,
) -> Request:
    paths = tuple(Path(text).expanduser() for text in texts if is_path(text))
    specs = tuple(text for text in texts if not is_path(text))
    is_application = bool(files) or any(map(needs_resolving, specs))
    request = Request(
        options,
        specs,
        paths,
        tuple(files),
        tuple(excluded),
        tuple(overrides),
        is_application,
        everything,
        released,
    )

    if (excluded or overrides) and not is_application:
        raise InputError("--exclude and --override go only with -r or extras")
    if paths and options.trial:
        raise InputError(f"{options.trial} is for a package's name, not for a path", "leave one of them out")
    if paths and (everything or is_application):
        raise InputError(f"{paths[0]} does not go with --all, -r or extras", "build it in a run of its own")
    if is_application and (everything or options.trial or options.build_tag or options.only_pythons):
        raise InputError(
            "-r and extras do not go with --all, --ref, --pr, --source, --build-tag or --only-python"
        )
    if not (paths or everything or is_application):
        request = _with_implied_path(workspace, request)
    return _with_checked_paths(request) if request.paths else request


def _with_implied_path(workspace: Workspace, request: Request) -> Request:
    """A project may be meant without a PATH: by `--source`, or by standing in its folder."""
    trial, recipes = request.options.trial, recipe_files(workspace.recipes)
    if not request.specs:
        if trial.source:
            return replace(request, paths=(trial.source,), options=replace(request.options, trial=Trial()))
        if not trial and is_project(workspace.root) and not recipes:
            return replace(request, paths=(workspace.root,))
    elif trial.source and len(request.specs) == 1 and is_project(trial.source):
        name = canonicalize_name(parse_spec(request.specs[0]).name)
        if name not in recipes:
            return replace(request, paths=(trial.source,), specs=(), name=name)
    return request


def _with_checked_paths(request: Request) -> Request:
    absolute = []
    for path in request.paths:
        if not path.exists():
            raise InputError(f"{path}: no such folder or file", "give a project's folder, or its sdist")
        absolute.append(Path(os.path.abspath(path)))  # noqa: PTH100, as a link must stay a link
    options = request.options
    if options.out is None and (out := os.environ.get("CIBW_OUTPUT_DIR")):
        options = replace(options, out=Path(out))
    return replace(request, paths=tuple(dict.fromkeys(absolute)), options=options)
