"""Comparing a finished wheel with upstream's. It warns, and never fails a build."""

from pathlib import Path

from builder.errors import RvwheelsError
from builder.pipeline.events import Log
from builder.pipeline.run import Run
from builder.recipe.model import PinnedRecipe
from builder.record import WheelDifference
from builder.sources.index.listing import Indexes
from builder.sources.index.settings import configured_indexes
from builder.sources.index.upstream import UpstreamRelease, release_of
from builder.wheel.comparison import outline_of
from builder.workspace import Workspace


def upstream_release(workspace: Workspace, recipe: PinnedRecipe) -> UpstreamRelease:
    """A folder has none: it may be anybody's project, and its name is not sent to an index."""
    indexes = Indexes(())
    if not recipe.source.path:
        indexes = configured_indexes((*recipe.extra_indexes, *workspace.settings.extra_indexes))
    return release_of(indexes, recipe.name, recipe.version)


def compare_with_upstream(
    run: Run, recipe: PinnedRecipe, python: str, wheel: Path, log: Log
) -> tuple[WheelDifference, ...]:
    if run.options.trial or recipe.source.path:  # nothing to compare with, so the wheel is not read
        return ()
    try:
        release = upstream_release(run.workspace, recipe)
        found = release.differences_of(outline_of(wheel), run.workspace.cache, python)
    except RvwheelsError as error:
        log.tell(f"warning: not compared with upstream's wheel: {error.message}")
        return ()
    if found is not None:
        log.line(f"compared with upstream's wheel: {len(found) or 'no'} differences")
    for difference in found or ():
        log.tell(f"warning: the wheel {difference.message}")
    return found or ()
