"""What a workspace adds to the indexes: the wheels that it has built or published, or can build."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.dispatch.recipes import plan_release
from builder.errors import InputError
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.stock import Stock
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import Record
from builder.release.published import published_wheels
from builder.sources.catalogue import shipped_recipe, takes_sdists
from builder.sources.download import hash_of_download
from builder.sources.index.candidates import Candidate, CandidateFinder
from builder.sources.index.listing import Indexes, IndexFile, local_wheels
from builder.sources.index.sdist import select_sdists
from builder.sources.index.settings import configured_indexes
from builder.spec import Spec
from builder.workspace import Workspace


def candidate_finder(
    workspace: Workspace, indexes: Indexes, stock: Stock | None, more_wheels: Sequence[Path] = ()
) -> CandidateFinder:
    """It sees the wheelhouse as it is now: make another after a build."""

    @functools.cache
    def built(name: str) -> list[IndexFile]:
        published = published_wheels(workspace, name)
        yanked = {file.filename for file in published if file.yanked}
        delivered = []
        if stock:
            for wheel, record in stock.usable(name).items():
                if wheel.name not in yanked:
                    delivered += _delivered(wheel, record, name)
        return [*local_wheels(more_wheels, name), *delivered, *published]

    recipe_versions = functools.cache(functools.partial(_recipe_versions, workspace))
    return CandidateFinder(indexes, workspace.cache, built, recipe_versions)


def _delivered(wheel: Path, record: Record, name: str) -> list[IndexFile]:
    source = record.inputs.source
    built_from = source.sha256 if source and source.kind == "sdist" else None
    sha256 = next(output.sha256 for output in record.outputs if output.filename == wheel.name)
    return [replace(file, sha256=sha256, built_from=built_from) for file in local_wheels([wheel], name)]


def _recipe_versions(workspace: Workspace, name: str) -> list[str]:
    """Those to build, if a recipe says so. Most of the catalogue's recipes go with any sdist."""
    if own := find_recipe(workspace.recipes, name):
        return list(own.versions)
    shipped = shipped_recipe(workspace, name)
    return list(shipped.versions) if shipped and not takes_sdists(shipped) else []


def plan_candidate(
    workspace: Workspace,
    finder: CandidateFinder,
    source: Candidate,
    options: Options,
    extra_indexes: Sequence[str] = (),
    *,
    only_its_sdist: bool = False,
) -> PlannedBuild:
    fields = {"name": source.name, "version": str(source.version), "extra-indexes": extra_indexes}
    if source.file:
        # Downloaded now, so that the build finds it in the cache, whichever index or address it came from.
        fields["sha256"] = hash_of_download(finder.path_of(source.file))
    build = plan_release(
        workspace, PinnedRecipe.model_validate(fields), options, only_its_sdist=only_its_sdist
    )
    return replace(build, is_requirement=True)


def newest_within(workspace: Workspace, wanted: Requirement) -> Spec:
    """The release that a range stands for: of the recipe's versions, or else of the sdists."""
    name = canonicalize_name(wanted.name)
    if not (versions := sorted(_recipe_versions(workspace, name), key=Version)):
        sdists = select_sdists(
            Spec(name, "*"), configured_indexes(workspace.settings.extra_indexes), pre=True
        )
        versions = [str(sdist.version) for sdist in sdists]
    if not (allowed := list(wanted.specifier.filter(versions))):
        raise InputError(f"{wanted} matches no version", f"{name} has: {', '.join(versions[-40:])}")
    return Spec(name, allowed[-1])
