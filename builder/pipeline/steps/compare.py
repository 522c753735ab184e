"""Comparing a finished wheel with upstream's."""

from dataclasses import dataclass
from pathlib import Path

from builder.errors import RvwheelsError
from builder.image_kinds import ALL_DEFAULT_PYTHONS
from builder.pipeline.events import Log
from builder.pipeline.run import Run
from builder.recipe.model import PinnedRecipe
from builder.record import Comparison, WheelDifference
from builder.sources.index.listing import Indexes
from builder.sources.index.settings import configured_indexes
from builder.sources.index.upstream import UpstreamRelease, release_of
from builder.wheel.comparison import Outline, outline_of
from builder.workspace import Workspace


@dataclass(frozen=True)
class Compared:
    fact: Comparison
    theirs: Outline | None = None
    differences: tuple[WheelDifference, ...] = ()


def upstream_release(workspace: Workspace, recipe: PinnedRecipe) -> UpstreamRelease:
    """A folder has none: it may be anybody's project, and its name is not sent to an index."""
    indexes = Indexes(())
    if not recipe.source.path:
        indexes = configured_indexes((*recipe.extra_indexes, *workspace.settings.extra_indexes))
    return release_of(indexes, recipe.name, recipe.version)


def compare_with_upstream(run: Run, recipe: PinnedRecipe, python: str, wheel: Path, log: Log) -> Compared:
    if run.options.trial or recipe.source.path:
        return Compared(Comparison(not_compared="it was not built from a release", optional_pythons=()))
    cache = run.workspace.cache
    try:
        release = upstream_release(run.workspace, recipe)
        unsupported = release.unsupported(ALL_DEFAULT_PYTHONS)
        theirs = release.outline_for(cache, python)
        if theirs is None:
            reason = "upstream has no manylinux wheel of this version"
            return Compared(Comparison(not_compared=reason, optional_pythons=unsupported))
        found = release.differences_of(outline_of(wheel), theirs, cache, python)
    except RvwheelsError as error:
        log.tell(f"warning: not compared with upstream's wheel: {error.message}")
        return Compared(Comparison(not_compared="upstream's wheel could not be fetched", optional_pythons=()))
    log.line(f"compared with {theirs.name.filename}: {len(found) or 'no'} differences")
    return Compared(Comparison(wheel=theirs.name.filename, optional_pythons=unsupported), theirs, found)
