"""What is pinned in a recipe and not yet in the ledger, as the jobs of a CI matrix."""

import difflib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_version
from packaging.version import Version

from builder.errors import InputError
from builder.recipe.loading import MAX_PROBLEMS_SHOWN, load_recipe, recipe_files
from builder.recipe.model import PinnedRecipe
from builder.recipe.spec import Spec
from builder.recipe.values import seconds_of
from builder.release.changes import Changes
from builder.release.ledger import unserved
from builder.release.ledger_scan import released_filenames
from builder.workspace import Workspace

MAX_JOBS = 256
LONGEST_JOB_MINUTES = 5 * 24 * 60
NAMES_SHOWN = 60


@dataclass(frozen=True)
class MatrixJob:
    name: str
    version: str
    pythons: tuple[str, ...]
    runner: str
    timeout_minutes: int


@dataclass(frozen=True)
class Matrix:
    jobs: tuple[MatrixJob, ...]
    deprecated: tuple[str, ...]
    """Packages with unreleased versions that are left out, because no SPEC names them."""


def plan_matrix(workspace: Workspace, specs: Sequence[Spec] = (), changes: Changes | None = None) -> Matrix:
    files = recipe_files(workspace.recipes)
    for spec in specs:
        if spec.name not in files:
            raise no_such_package(spec, files, "recipe")
    names = {spec.name for spec in specs} or (files.keys() & changes.names if changes else files.keys())
    jobs: list[MatrixJob] = []
    deprecated: list[str] = []
    problems: list[InputError] = []
    for name in sorted(names):
        own = [spec for spec in specs if spec.name == name]
        try:
            wanted = _wanted(workspace, files[name], own)
        except InputError as error:
            problems.append(error)
            continue
        for pinned, pythons in wanted:
            if changes and not changes.touch(name, pinned.version):
                continue
            if pinned.deprecated and not own:
                deprecated.append(name)
            else:
                jobs.append(_job(workspace, pinned, pythons))
    if problems:
        raise InputError("\n".join(e.message for e in problems[:MAX_PROBLEMS_SHOWN]), problems[0].hint)
    return Matrix(tuple(jobs), tuple(dict.fromkeys(deprecated)))


def no_such_package(spec: Spec, known: Collection[str], kind: str) -> InputError:
    """Lists what exists, the nearest names first."""
    names = list(dict.fromkeys([*difflib.get_close_matches(spec.name, known), *sorted(known)]))
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    listing = f"there are: {', '.join(names[:NAMES_SHOWN])}{more}" if names else "there is none at all"
    return InputError(f"{spec} matches no {kind}", listing)


def _wanted(
    workspace: Workspace, file: Path, specs: Sequence[Spec]
) -> list[tuple[PinnedRecipe, tuple[str, ...]]]:
    recipe = load_recipe(file)
    released = released_filenames(workspace, recipe.canonical_name)
    rebuilt = {version for spec in specs if spec.glob for version in spec.select(recipe.versions)}
    only_globs = specs and all(spec.glob for spec in specs)
    wanted = []
    plain: PinnedRecipe | None = None
    for version in sorted(rebuilt if only_globs else recipe.versions, key=Version):
        # Merging is the slow part, and most versions differ only in their pin, which a matrix does not show.
        if recipe.versions[version].model_fields_set <= {"sha256", "commit", "tag", "warning"}:
            plain = plain or recipe.at(version)
            pinned = plain.model_copy(update={"version": version})
        else:
            pinned = recipe.at(version)
        pythons = workspace.pythons_for(pinned, workspace.image_for(pinned))
        if version not in rebuilt:
            pythons = unserved(pythons, released.get(canonicalize_version(version), ()))
        if pythons:
            wanted.append((pinned, pythons))
    return wanted


def _job(workspace: Workspace, pinned: PinnedRecipe, pythons: tuple[str, ...]) -> MatrixJob:
    runner = workspace.settings.native_runner if pinned.limits.native else workspace.settings.runner
    minutes = min(math.ceil(seconds_of(pinned.limits.timeout) / 60), LONGEST_JOB_MINUTES)
    return MatrixJob(pinned.canonical_name, pinned.version, pythons, runner, minutes)
