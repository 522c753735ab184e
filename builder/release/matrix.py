"""What is pinned in a recipe and not yet in the ledger, as the jobs of a CI matrix."""

import functools
import math
import os
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name, canonicalize_version
from packaging.version import Version

from builder.cache import code_key, key_of
from builder.containers.images.names import is_fixed, reference_of
from builder.errors import InputError, NotReadyError
from builder.recipe.loading import LIBRARIES, MAX_PROBLEMS_SHOWN, load_recipe, recipe_files
from builder.recipe.model import PinnedRecipe
from builder.recipe.values import seconds_of
from builder.release.failures import fingerprint, standing_failure
from builder.release.ledger import read_ledger, unserved
from builder.release.workers import for_each_package
from builder.sources.libraries import known_libraries, libraries_of
from builder.spec import Spec, no_such_package
from builder.workspace import Settings, Workspace

MAX_JOBS = 256
LONGEST_JOB_MINUTES = 5 * 24 * 60
SPARE_MINUTES = 45
"""For what `limits.timeout` does not count: the set-up, the image, and saving the wheels and the cache."""


@dataclass(frozen=True)
class Changes:
    recipes: frozenset[str]
    patched: frozenset[tuple[str, str]]
    """Names and versions, both canonical."""

    @property
    def names(self) -> frozenset[str]:
        return self.recipes | {name for name, _version in self.patched}

    def touch(self, name: str, version: str) -> bool:
        return name in self.recipes or (name, canonicalize_version(version)) in self.patched


def changes_since(workspace: Workspace, ref: str) -> Changes:
    """What the working tree changed since it branched off `ref`, new files included."""
    root = workspace.root
    if (repository := _git(root, "rev-parse", "--git-dir")).returncode:
        raise InputError(f"--changed-since needs a git checkout: {repository.stderr.strip()}")
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode:
        raise InputError(
            f'--changed-since: "{ref}" is not a commit of this repository',
            "fetch it first; in a workflow, check out with fetch-depth: 0",
        )
    # A shallow clone may lack the common ancestor. Comparing with `ref` itself then lists more, never less.
    base = _git(root, "merge-base", commit.stdout.strip(), "HEAD").stdout or commit.stdout
    paths = [
        *_listed(root, "diff", "--name-only", "--no-renames", "--relative", base.strip()),
        *_listed(root, "ls-files", "--others", "--exclude-standard"),
    ]
    files = [path for path in paths if path.suffix.lower() in (".yaml", ".yml")]
    recipes = {canonicalize_name(path.stem) for path in files if str(path.parent) == "recipes"}
    libraries = {canonicalize_name(path.stem) for path in files if str(path.parent) == f"recipes/{LIBRARIES}"}
    patches = [path.parts for path in paths if path.parts[0] == "patches" and len(path.parts) > 3]
    patched = frozenset((canonicalize_name(parts[1]), canonicalize_version(parts[2])) for parts in patches)
    libraries |= {name for name, _version in patched} & set(known_libraries(workspace))
    return Changes(frozenset(recipes | _needing(workspace, libraries)), patched)


def _needing(workspace: Workspace, libraries: Collection[str]) -> set[str]:
    """The packages that are built with any of these. One whose recipe is faulty is named, for its error."""
    found = set()
    for name, file in recipe_files(workspace.recipes).items() if libraries else ():
        try:
            recipe = load_recipe(file)
            used = [
                each for version in recipe.versions for each in libraries_of(workspace, recipe.at(version))
            ]
            if any(library.recipe.canonical_name in libraries for library in used):
                found.add(name)
        except InputError:
            found.add(name)
    return found


def _listed(root: Path, *arguments: str) -> list[PurePosixPath]:
    done = _git(root, *arguments, "-z", "--", "recipes", "patches")
    if done.returncode:
        raise NotReadyError(f"git {arguments[0]} failed in {root}: {done.stderr.strip()}")
    return [PurePosixPath(name) for name in done.stdout.split("\0") if name]


def _git(root: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            ["git", "-C", root, *arguments],
            env=os.environ | {"GIT_OPTIONAL_LOCKS": "0"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise NotReadyError("--changed-since needs git, which is not installed") from None


@dataclass(frozen=True)
class MatrixJob:
    name: str
    version: str
    pythons: tuple[str, ...]
    runner: str
    timeout_minutes: int
    image: str
    image_key: str | None
    """For a CI cache of the prepared image. None if its tag can move."""
    test_machine: str | None
    """None if neither the recipe nor the settings choose."""


@dataclass(frozen=True)
class Matrix:
    jobs: tuple[MatrixJob, ...] = ()
    deprecated: tuple[str, ...] = ()
    """Packages with unreleased versions that are left out, because no SPEC names them."""
    failed: tuple[str, ...] = ()
    """A line for each version that is left out, because it failed with these very inputs."""
    problems: tuple[InputError, ...] = ()


@dataclass(frozen=True)
class MatrixRequest:
    specs: Sequence[Spec]
    changes: Changes | None
    only: Spec | None
    retry: bool


def plan_matrix(
    workspace: Workspace,
    specs: Sequence[Spec] = (),
    changes: Changes | None = None,
    *,
    only: Spec | None = None,
    retry: bool = False,
    keep_going: bool = False,
) -> Matrix:
    files = recipe_files(workspace.recipes)
    for spec in specs:
        if spec.name not in files:
            raise no_such_package(spec, files, "recipe")
    names = {spec.name for spec in specs} or (files.keys() & changes.names if changes else files.keys())
    plan = functools.partial(_plan_package, workspace, MatrixRequest(specs, changes, only, retry))
    ordered = sorted(name for name in names if not only or name == only.name)
    parts = for_each_package(plan, ordered, [files[name] for name in ordered])
    problems = tuple(problem for part in parts for problem in part.problems)
    if problems and not keep_going:
        raise InputError("\n".join(e.message for e in problems[:MAX_PROBLEMS_SHOWN]), problems[0].hint)
    return Matrix(
        tuple(job for part in parts for job in part.jobs),
        tuple(name for part in parts for name in part.deprecated),
        tuple(line for part in parts for line in part.failed),
        problems,
    )


def first_jobs(jobs: Sequence[MatrixJob]) -> Sequence[MatrixJob]:
    """As many as a matrix holds. A version is not split: half of its Pythons could not be published."""
    if len(jobs) <= MAX_JOBS:
        return jobs
    cut = jobs[MAX_JOBS]
    return [job for job in jobs[:MAX_JOBS] if (job.name, job.version) != (cut.name, cut.version)]


def versions_of(workspace: Workspace, jobs: Sequence[MatrixJob]) -> list[dict[str, str]]:
    """Each version once, with a hash that tells whether the workspace still asks for the same build."""
    files = recipe_files(workspace.recipes)
    return [
        {
            "name": name,
            "version": version,
            "inputs": fingerprint(workspace, load_recipe(files[name]).at(version)),
        }
        for name, version in dict.fromkeys((job.name, job.version) for job in jobs)
    ]


def _plan_package(workspace: Workspace, request: MatrixRequest, name: str, file: Path) -> Matrix:
    """An error is returned, not raised, so that one run names every broken file."""
    own = [spec for spec in request.specs if spec.name == name]
    changes, only = request.changes, request.only
    jobs: list[MatrixJob] = []
    deprecated, failed = set(), []
    try:
        for pinned, pythons in _wanted(workspace, file, own):
            if (changes and not changes.touch(name, pinned.version)) or (
                only and not only.matches(pinned.version)
            ):
                continue
            if pinned.deprecated and not own:
                deprecated.add(name)
            elif not (own or request.retry) and (note := standing_failure(workspace, pinned, pythons)):
                failed.append(f"{name} {pinned.version}: {note.problem}")
            else:
                jobs += _jobs(workspace, pinned, pythons)
    except InputError as error:
        return Matrix(problems=(error,))
    return Matrix(tuple(jobs), tuple(deprecated), tuple(failed))


def _wanted(
    workspace: Workspace, file: Path, specs: Sequence[Spec]
) -> list[tuple[PinnedRecipe, tuple[str, ...]]]:
    recipe = load_recipe(file)
    ledger = read_ledger(workspace, recipe.canonical_name)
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
            pythons = unserved(pythons, [file.filename for file in ledger.release(version).files])
        if pythons:
            wanted.append((pinned, pythons))
    return wanted


def _jobs(workspace: Workspace, pinned: PinnedRecipe, pythons: tuple[str, ...]) -> list[MatrixJob]:
    settings, limits, image = workspace.settings, pinned.limits, workspace.image_for(pinned)
    runner = limits.runner or (settings.native_runner if limits.native else settings.runner)
    minutes = min(math.ceil(seconds_of(limits.timeout) / 60) + SPARE_MINUTES, LONGEST_JOB_MINUTES)
    chosen = settings.test_machine if "test_machine" in settings.model_fields_set else None
    machine = chosen if "test-machine" in workspace.overridden else pinned.test.machine or chosen
    # One wheel for several Pythons must come from one job.
    is_split = limits.job_per_python and pinned.build.kind == "per-python"
    return [
        MatrixJob(
            pinned.canonical_name,
            pinned.version,
            own,
            runner,
            minutes,
            image,
            _image_key(image, settings),
            machine,
        )
        for own in ([(python,) for python in pythons] if is_split else [pythons])
    ]


@functools.cache
def _image_key(image: str, settings: Settings) -> str | None:
    reference = reference_of(image, settings)
    if not is_fixed(reference):
        return None
    return key_of(reference, settings.accel, code_key("containers/**/*", "guest/**/*"))[:32]
