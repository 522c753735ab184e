"""Comparing a finished wheel with upstream's. It warns, and never fails a build."""

from pathlib import Path

from builder.errors import RvwheelsError
from builder.pipeline.events import Log
from builder.pipeline.run import Run
from builder.recipe.model import PinnedRecipe
from builder.record import WheelDifference
from builder.sources.index.settings import configured_indexes
from builder.sources.index.upstream_wheel import fetch_upstream_wheel
from builder.wheel.comparison import Outline, compare, outline_of
from builder.workspace import Workspace


def upstream_outline(workspace: Workspace, recipe: PinnedRecipe, python: str) -> Outline | None:
    """A folder may be anybody's project, and its name is not sent to an index."""
    if recipe.source.path:
        return None
    indexes = configured_indexes((*recipe.extra_indexes, *workspace.settings.extra_indexes))
    wheel = fetch_upstream_wheel(workspace.cache, indexes, recipe.name, recipe.version, python)
    return outline_of(wheel) if wheel else None


def compare_with_upstream(
    run: Run, recipe: PinnedRecipe, python: str, wheel: Path, log: Log
) -> tuple[WheelDifference, ...]:
    try:
        theirs = None if run.options.trial else upstream_outline(run.workspace, recipe, python)
    except RvwheelsError as error:
        log.tell(f"warning: not compared with upstream's wheel: {error.message}")
        return ()
    if theirs is None:
        return ()
    found = compare(outline_of(wheel), theirs)
    log.line(f"compared with {theirs.name.filename}: {len(found) or 'no'} differences")
    for difference in found:
        log.tell(f"warning: the wheel {difference.message}")
    return found
