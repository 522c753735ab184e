"""From SPECs and flags to builds and jobs. Needs no engine, and no network for a recipe."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from builder.containers.images.names import reference_of
from builder.errors import InputError
from builder.pipeline.application import Application
from builder.pythons import check_python, is_free_threaded, oldest_first, python_problem
from builder.recipe.document import read_document
from builder.recipe.loading import find_recipe, label_of, load_recipe, recipe_files
from builder.recipe.model import Limits, PinnedRecipe, Recipe
from builder.recipe.values import bytes_of
from builder.record import RecipeOrigin, Requirement, RustUsed
from builder.sources.carrying import NotCarriedError, recipe_for_release
from builder.sources.catalogue import shipped_recipe, takes_sdists
from builder.sources.tree import Trial
from builder.spec import Spec
from builder.workspace import Accel, TestMachine, Workspace

BYTES_PER_COMPILE = 1 << 30


@dataclass(frozen=True)
class Options:
    """The flags of `build`. What is None falls to the recipe or the workspace."""

    pythons: tuple[str, ...] = ()
    image: str | None = None
    accel: Accel | None = None
    out: Path | None = None
    cores: int | None = None
    force: bool = False
    no_cache: bool = False
    build_tag: str | None = None
    trial: Trial = field(default_factory=Trial)
    build_deps: bool = True
    pins: tuple[Requirement, ...] = ()
    """Build requirements to use in place of a new resolution, for `verify`."""
    local_wheels: tuple[Path, ...] = ()
    """Wheels that requirements may be met with, besides those on the indexes."""
    test_machine: TestMachine | None = None
    port: bool = True
    """Work out a recipe for a package that has none."""
    release: frozenset[str] | None = None
    """For `build PATH`: the packages that were asked for. The wheels of any other are delivered apart."""

    def __post_init__(self) -> None:
        try:
            for python in self.pythons:
                check_python(python)
        except ValueError as error:
            raise InputError(f"--python: {error}") from None
        if self.build_tag is not None and not re.fullmatch(r"[0-9][A-Za-z0-9_]*", self.build_tag):
            raise InputError(
                f'--build-tag: "{self.build_tag}" must start with a digit and hold no dash or dot'
            )


@dataclass(frozen=True)
class Job:
    python: str
    serves: tuple[str, ...]
    """The Pythons that its wheel is tested on, `python` among them."""


@dataclass(frozen=True)
class PlannedBuild:
    recipe: PinnedRecipe
    image: str
    reference: str
    pythons: tuple[str, ...]
    needed_by: tuple[str, ...] = ()
    """For the build of a requirement: the packages that led to it, outermost first."""
    origin: RecipeOrigin = "workspace"
    rust: RustUsed | None = None
    gcc: str | None = None
    """For `verify`: the compilers and crates to use in place of a new choice."""
    layer: str | None = None
    """For `verify`: the id of the image to build in, with all its layers, if the engine still has it."""
    takes_updates: bool = True
    """False where the image must stay as it is: a bisection compares images, and `verify` repeats a build."""
    application: Application = field(default_factory=Application)
    """For `build -r`: the versions to build and test with."""

    @property
    def config_settings(self) -> dict[str, tuple[str, ...]]:
        """What a requirements file gives the backend, over the recipe's own settings."""
        packages = self.application.on(self.pythons[0])
        return packages.config_settings(self.recipe.canonical_name, self.recipe.version)

    @property
    def label(self) -> str:
        return f"{self.recipe.canonical_name} {self.recipe.version}"

    @property
    def jobs(self) -> tuple[Job, ...]:
        kind = self.recipe.build.kind
        apart = [p for p in self.pythons if kind == "per-python" or (kind == "abi3" and is_free_threaded(p))]
        shared = tuple(python for python in self.pythons if python not in apart)
        jobs = {python: Job(python, (python,)) for python in apart}
        jobs |= {shared[0]: Job(shared[0], shared)} if shared else {}
        return tuple(jobs[python] for python in oldest_first(jobs))


def plan_build(
    workspace: Workspace, recipe: PinnedRecipe, options: Options, origin: RecipeOrigin = "workspace"
) -> PlannedBuild:
    image = workspace.image_for(recipe, options.image)
    pythons = workspace.pythons_for(recipe, image, options.pythons)
    for python in pythons:
        if problem := python_problem(image, python):
            where = "--python" if options.pythons else _where_pythons(workspace, recipe, python)
            raise InputError(f"{where}: {problem}")
    return PlannedBuild(recipe, image, reference_of(image, workspace.settings), pythons, origin=origin)


def recipe_for(workspace: Workspace, name: str) -> Recipe | None:
    return find_recipe(workspace.recipes, name) or shipped_recipe(workspace, name)


def plan_release(
    workspace: Workspace, bare: PinnedRecipe, options: Options, *, only_its_sdist: bool = False
) -> PlannedBuild:
    """For a release that `bare` only pins: with the workspace's recipe, else the catalogue's, else none.

    With `only_its_sdist`, a catalogue's recipe that builds from another source is set aside.
    """
    if own := find_recipe(workspace.recipes, bare.name):
        return plan_build(workspace, recipe_for_release(own, bare, workspace), options)
    shipped = shipped_recipe(workspace, bare.name)
    if shipped and (takes_sdists(shipped) or not only_its_sdist):
        with suppress(NotCarriedError):
            return plan_build(workspace, recipe_for_release(shipped, bare, workspace), options, "catalogue")
    return plan_build(workspace, bare, options, "none")


def _where_pythons(workspace: Workspace, recipe: PinnedRecipe, python: str) -> str:
    path = recipe_files(workspace.recipes).get(recipe.canonical_name)
    if path is None or python not in recipe.pythons:
        return 'the setting "pythons"'
    document = read_document(path, label_of(path))
    overridden = ("versions", recipe.version, "pythons")
    return f'{document.where(overridden if overridden in document.lines else ["pythons"])}: "pythons"'


def plan_builds(workspace: Workspace, specs: Sequence[Spec], options: Options) -> list[PlannedBuild]:
    """A bare NAME means what is not released yet, down to the single Python."""
    if options.trial and len(specs) != 1:
        raise InputError(f"{options.trial} is for one package", "name exactly one")
    files = recipe_files(workspace.recipes)
    builds: dict[str, PlannedBuild] = {}
    for spec in specs:
        for build in builds_for(workspace, spec, files.get(spec.name), options):
            if spec.glob is not None or options.trial or options.build_tag:
                builds[build.label] = build
            elif unreleased := _unreleased(workspace, build):
                builds.setdefault(build.label, replace(build, pythons=unreleased))
    return list(builds.values())


def builds_for(workspace: Workspace, spec: Spec, file: Path | None, options: Options) -> list[PlannedBuild]:
    if file is not None:
        recipe = load_recipe(file)
        versions = spec.select(recipe.versions)[-1 if options.trial else 0 :]
        return [plan_build(workspace, recipe.at(version), options) for version in versions]
    if options.trial.source:  # the folder itself knows its version
        return [plan_build(workspace, PinnedRecipe(name=spec.name, version="0"), options)]
    only_newest = -1 if options.trial or spec.glob is None else 0
    if (shipped := shipped_recipe(workspace, spec.name)) and not takes_sdists(shipped):
        versions = spec.select(shipped.versions)[only_newest:]
        return [plan_build(workspace, shipped.at(version), options, "catalogue") for version in versions]
    from builder.sources.index.repository import recipe_from_repository
    from builder.sources.index.sdist import recipe_from_index
    from builder.sources.index.settings import configured_indexes

    indexes = configured_indexes(workspace.settings.extra_indexes)
    tagged = recipe_from_repository(spec, indexes, workspace.cache)
    releases = [tagged] if tagged else recipe_from_index(spec, indexes)
    return [plan_release(workspace, bare, options) for bare in releases[only_newest:]]


def _unreleased(workspace: Workspace, build: PlannedBuild) -> tuple[str, ...]:
    if not os.path.lexists(workspace.packages):
        return build.pythons
    from builder.release.ledger import missing_pythons

    return missing_pythons(workspace, build.recipe.name, build.recipe.version, build.pythons)


def select_builds(
    workspace: Workspace, specs: Sequence[Spec], options: Options, *, everything: bool, released: bool
) -> tuple[list[PlannedBuild], list[str]]:
    """The builds, and the packages that were left out as deprecated."""
    if everything == bool(specs):
        problem = "--all and a SPEC exclude each other" if everything else "nothing to build"
        raise InputError(problem, "name a package, or give --all")
    if everything and options.trial:
        raise InputError(f"{options.trial} is for one package", "name it in place of --all")
    files = recipe_files(workspace.recipes) if everything or released else {}
    if everything and not files:
        raise InputError(f"{workspace.recipes}: there is no recipe", "`rvwheels new NAME` writes one")
    specs = specs or [Spec(name) for name in sorted(files)]
    if released:
        specs = [Spec(spec.name, spec.glob or "*") if spec.name in files else spec for spec in specs]
    builds = plan_builds(workspace, specs, options)
    if not everything:
        return builds, []
    deprecated = sorted({build.recipe.canonical_name for build in builds if build.recipe.deprecated})
    return [build for build in builds if not build.recipe.deprecated], deprecated


@dataclass(frozen=True)
class Budget:
    side_by_side: int
    cores_each: int
    memory_each: int | None

    @property
    def cores(self) -> int:
        return self.side_by_side * self.cores_each

    @property
    def memory(self) -> int | None:
        return self.memory_each and self.side_by_side * self.memory_each


def divide(cores: int, limits: Limits, jobs: int, machine_memory: int | None = None) -> Budget:
    """A run's cores and memory, among the jobs of a build."""
    limit = bytes_of(limits.memory) if limits.memory else None
    memory = machine_memory or os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    usable = max(1, min(cores, limits.jobs or cores, min(limit or memory, memory) // BYTES_PER_COMPILE))
    side_by_side = min(jobs, usable)
    return Budget(side_by_side, usable // side_by_side, limit and limit // side_by_side)
