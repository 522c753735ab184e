"""What to build: the flags, a build with its jobs, and their share of the machine."""

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from builder.containers.images.names import reference_of
from builder.errors import InputError
from builder.image_kinds import DEBIAN, kind_of
from builder.pipeline.application import ApplicationVersions
from builder.pythons import check_python, is_free_threaded, oldest_first
from builder.recipe.document import read_document
from builder.recipe.loading import label_of, recipe_files
from builder.recipe.model import Limits, PinnedRecipe
from builder.recipe.values import bytes_of
from builder.record import RecipeOrigin, Requirement, RustUsed, TestLevel
from builder.sources.libraries import NamedLibrary, libraries_of
from builder.sources.tree import Trial
from builder.workspace import Accel, TestMachine, Workspace

BYTES_PER_COMPILE = 1 << 30


@dataclass(frozen=True)
class Options:
    """The flags of `build`. What is None falls to the recipe or the workspace."""

    pythons: tuple[str, ...] = ()
    image: str | None = None
    accel: Accel | None = None
    only_pythons: tuple[str, ...] = ()
    """Narrows the Pythons without naming any, so that a default one may still be skipped."""
    out: Path | None = None
    cores: int | None = None
    force: bool = False
    no_cache: bool = False
    build_tag: str | None = None
    debug_info: bool = False
    trial: Trial = field(default_factory=Trial)
    build_deps: bool = True
    pins: tuple[Requirement, ...] = ()
    """Build requirements to use in place of a new resolution, for `verify`."""
    local_wheels: tuple[Path, ...] = ()
    """Wheels that requirements may be met with, besides those on the indexes."""
    test_machine: TestMachine | None = None
    tests: TestLevel | None = None
    port: bool = True
    """Work out a recipe for a package that has none."""
    release: frozenset[str] | None = None
    """For `build PATH`: the names and paths that were asked for. Other wheels are delivered apart."""
    stores_results: bool = True
    is_dry_run: bool = False

    @property
    def reuses_results(self) -> bool:
        return not (self.force or self.no_cache)

    def __post_init__(self) -> None:
        try:
            for python in (*self.pythons, *self.only_pythons):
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
    is_auto: bool = False
    """Nobody named the image, so the built-in one may stand in for the official one."""
    has_default_pythons: bool = False
    """Nobody named its Pythons, so one that upstream does not support may fail."""
    needed_by: tuple[str, ...] = ()
    """For the build of a requirement: the packages that led to it, outermost first."""
    is_requirement: bool = False
    """Something else needs a wheel of it, so even a pure sdist is built."""
    unsure_of: tuple[Literal["name", "version"], ...] = ()
    """For a checkout whose files do not state these. The wheel then has the last word."""
    origin: RecipeOrigin = "workspace"
    rust: RustUsed | None = None
    gcc: str | None = None
    """For `verify`: the compilers and crates to use in place of a new choice."""
    layer: str | None = None
    """For `verify`: the id of the image to build in, with all its layers, if the engine still has it."""
    takes_updates: bool = True
    """False where the image must stay as it is: a bisection compares images, and `verify` repeats a build."""
    application: ApplicationVersions = field(default_factory=ApplicationVersions)
    """For `build -r`: the versions to build and test with."""
    own_libraries: tuple[NamedLibrary, ...] = ()
    """Library recipes that go before those in files: what porting wrote, or what a record holds."""
    only_library: str | None = None
    """For a cluster: the label of one of the recipe's libraries, which is built ahead of all that need it."""
    is_watched: bool = False
    """For porting: find out which addresses and programs the build looks for in vain."""

    @property
    def config_settings(self) -> dict[str, tuple[str, ...]]:
        """What a requirements file gives the backend, over the recipe's own settings."""
        packages = self.application.on(self.pythons[0])
        return packages.config_settings(self.recipe.canonical_name, self.recipe.version)

    @property
    def label(self) -> str:
        return self.only_library or f"{self.recipe.canonical_name} {self.recipe.version}"

    @property
    def is_on_a_stand_in(self) -> bool:
        return self.is_auto and kind_of(self.image).is_built_in

    @property
    def can_move(self) -> bool:
        """Whether the built-in image may take it over, with all its Pythons."""
        return (
            self.is_auto and not self.is_on_a_stand_in and not any(map(DEBIAN.python_problem, self.pythons))
        )

    def moved(self, workspace: Workspace) -> "PlannedBuild":
        return replace(self, image=DEBIAN.name, reference=reference_of(DEBIAN.name, workspace.settings))

    def libraries(self, workspace: Workspace) -> tuple[NamedLibrary, ...]:
        return libraries_of(workspace, self.recipe, self.own_libraries)

    @property
    def jobs(self) -> tuple[Job, ...]:
        """Oldest Python first. Pythons that share a wheel share the job of the oldest among them."""
        if self.only_library:
            return ()
        shared = tuple(python for python in self.pythons if self.shares_wheel_on(python))
        jobs = {}
        for python in self.pythons:
            if python not in shared:
                jobs[python] = Job(python, (python,))
        if shared:
            jobs[shared[0]] = Job(shared[0], shared)
        return tuple(jobs[python] for python in oldest_first(jobs))

    def shares_wheel_on(self, python: str) -> bool:
        kind = self.recipe.build.kind
        return kind == "py3-none" or (kind == "abi3" and not is_free_threaded(python))


def plan_build(
    workspace: Workspace, recipe: PinnedRecipe, options: Options, origin: RecipeOrigin = "workspace"
) -> PlannedBuild:
    image = workspace.image_for(recipe, options.image)
    pythons = workspace.pythons_for(recipe, image, options.pythons)
    if options.only_pythons:
        pythons = _narrowed(pythons, options.only_pythons, recipe)
    for python in pythons:
        if problem := kind_of(image).python_problem(python):
            where = "--python" if options.pythons else _where_pythons(workspace, recipe, python)
            raise InputError(f"{where}: {problem}")
    libraries_of(workspace, recipe)  # so that a wrong name shows before anything is built
    if options.debug_info:
        recipe = recipe.model_copy(update={"build": recipe.build.model_copy(update={"debug_info": True})})
    return PlannedBuild(
        recipe,
        image,
        reference_of(image, workspace.settings),
        pythons,
        is_auto=workspace.is_auto(recipe, options.image),
        has_default_pythons=not workspace.named_pythons(recipe, options.pythons),
        origin=origin,
    )


def _narrowed(pythons: tuple[str, ...], only: tuple[str, ...], recipe: PinnedRecipe) -> tuple[str, ...]:
    if kept := tuple(python for python in pythons if python in only):
        return kept
    raise InputError(
        f"--only-python: {recipe.name} {recipe.version} is built for {', '.join(pythons)}",
        "choose among those, or name another with --python",
    )


def _where_pythons(workspace: Workspace, recipe: PinnedRecipe, python: str) -> str:
    path = recipe_files(workspace.recipes).get(recipe.canonical_name)
    if path is None or python not in recipe.pythons:
        return 'the setting "pythons"'
    document = read_document(path, label_of(path))
    overridden = ("versions", recipe.version, "pythons")
    return f'{document.where(overridden if overridden in document.lines else ["pythons"])}: "pythons"'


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
