"""From the names on a command line to planned builds. A package that has a recipe needs no network."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.dispatch.recipes import plan_release
from builder.errors import InputError, NotReadyError
from builder.pipeline.events import Message
from builder.pipeline.plan import Options, PlannedBuild, plan_build
from builder.pipeline.run import Run
from builder.recipe.loading import load_recipe, recipe_files
from builder.recipe.model import PinnedRecipe
from builder.release.wheelhouse import Wheelhouse
from builder.sources.catalogue import shipped_recipe, takes_sdists
from builder.spec import Spec, as_requirement, parse_spec
from builder.workspace import Workspace


def plan_names(run: Run, texts: Sequence[str], *, everything: bool, released: bool) -> list[PlannedBuild]:
    specs = [_spec_of(run.workspace, text) for text in texts]
    builds, deprecated = select_builds(
        run.workspace, specs, run.options, everything=everything, released=released
    )
    if deprecated:
        run.report(Message(f"left out as deprecated, unless a SPEC names them: {', '.join(deprecated)}"))
    if not builds:
        run.report(Message("everything is released already; NAME==VERSION builds a version again"))
    return builds


def _spec_of(workspace: Workspace, text: str) -> Spec:
    if ranged := as_requirement(text):
        from builder.dispatch.requirements.supply import newest_within

        return newest_within(workspace, ranged)
    return parse_spec(text)


def select_builds(
    workspace: Workspace, specs: Sequence[Spec], options: Options, *, everything: bool, released: bool
) -> tuple[list[PlannedBuild], list[str]]:
    """The builds, and the packages that were left out as deprecated."""
    hint = "name a package, or give --all"
    if everything and specs:
        raise InputError("--all and a SPEC exclude each other", hint)
    if not everything and not specs:
        raise InputError("nothing to build", hint)
    with_recipe = recipe_files(workspace.recipes)
    if everything:
        if options.trial:
            raise InputError(f"{options.trial} is for one package", "name it in place of --all")
        if not with_recipe:
            raise InputError(f"{workspace.recipes}: there is no recipe", "`rvwheels new NAME` writes one")
        specs = [Spec(name) for name in sorted(with_recipe)]
    if released:
        # A glob means a version whether it is released or not.
        specs = [Spec(spec.name, spec.glob or "*") if spec.name in with_recipe else spec for spec in specs]

    builds, deprecated = [], set[str]()
    for build in plan_builds(workspace, specs, options):
        if everything and build.recipe.deprecated:
            deprecated.add(build.recipe.canonical_name)
        else:
            builds.append(build)
    return builds, sorted(deprecated)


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
    """Oldest first. `file` is the package's recipe in the workspace."""
    if file is not None:
        recipe = load_recipe(file)
        versions = spec.select(recipe.versions)
        if options.trial:
            versions = versions[-1:]
        return [plan_build(workspace, recipe.at(version), options) for version in versions]
    if options.trial.source:
        unversioned = plan_build(workspace, PinnedRecipe(name=spec.name, version="0"), options)
        return [replace(unversioned, unsure_of=("version",))]

    # Without a recipe of the workspace's, a bare name means the newest release alone.
    wanted = slice(-1, None) if options.trial or spec.glob is None else slice(None)
    shipped = shipped_recipe(workspace, spec.name)
    if shipped and not takes_sdists(shipped):
        versions = spec.select(shipped.versions)[wanted]
        return [plan_build(workspace, shipped.at(version), options, "catalogue") for version in versions]
    return [plan_release(workspace, bare, options) for bare in _pinned_by_the_index(workspace, spec)[wanted]]


def _pinned_by_the_index(workspace: Workspace, spec: Spec) -> list[PinnedRecipe]:
    from builder.sources.index.repository import recipe_from_repository
    from builder.sources.index.sdist import recipe_from_index
    from builder.sources.index.settings import configured_indexes

    indexes = configured_indexes(workspace.settings.extra_indexes)
    if tagged := recipe_from_repository(spec, indexes, workspace.cache):
        return [tagged]
    return recipe_from_index(spec, indexes)


def _unreleased(workspace: Workspace, build: PlannedBuild) -> tuple[str, ...]:
    if not os.path.lexists(workspace.packages):
        return build.pythons
    from builder.release.ledger import missing_pythons

    return missing_pythons(workspace, build.recipe.name, build.recipe.version, build.pythons)


def shipped_already(workspace: Workspace, builds: Sequence[PlannedBuild], options: Options) -> Iterator[str]:
    """A line for each riscv64 wheel of upstream's that supports a Python of these builds."""
    if options.trial:
        return
    wheelhouse = Wheelhouse(options.out or workspace.wheelhouse)
    for build in builds:
        recipe = build.recipe
        # A run that the store answers must not wait for the network, and its recipe's author has been told.
        delivered = {
            parse_wheel_filename(wheel.name)[1] for wheel in wheelhouse.usable(recipe.canonical_name)
        }
        is_repeat = build.origin == "workspace" and Version(recipe.version) in delivered
        if not is_repeat and recipe.source.kind in ("sdist", "git"):
            for filename, pythons in _upstreams_wheels(build).items():
                listed = ", ".join(pythons)
                yield f"{build.label}: upstream already ships a riscv64 wheel for {listed}: {filename}"


def _upstreams_wheels(build: PlannedBuild) -> dict[str, list[str]]:
    """The Pythons that would install each of them."""
    from builder.sources.index.settings import configured_indexes
    from builder.sources.index.target import usual_target
    from builder.sources.index.upstream import release_of

    try:
        release = release_of(configured_indexes(), build.recipe.name, build.recipe.version)
    except NotReadyError:
        return {}
    found: dict[str, list[str]] = {}
    for python in build.pythons:
        target, ranked = usual_target(build.image, python), []
        for file in release.offered:
            if not file.is_pure and (rank := target.rank_of(file.filename)):
                ranked.append((rank, file.filename))
        if ranked:
            _, best = max(ranked)
            found.setdefault(best, []).append(python)
    return found
