"""Whether upstream's own wheels make a build needless. `--dry-run` and the real run both ask here."""

from contextlib import suppress

from builder.errors import NotReadyError
from builder.pipeline.plan import Options, PlannedBuild
from builder.sources.catalogue import patches_for
from builder.workspace import Workspace


def why_needless(workspace: Workspace, build: PlannedBuild, options: Options) -> str | None:
    recipe = build.recipe
    if build.is_requirement or options.trial or recipe.source.kind != "sdist":
        return None
    if recipe.build.kind != "per-python" or patches_for(recipe, workspace)[0]:
        return None
    from builder.sources.index.settings import configured_indexes
    from builder.sources.index.upstream import release_of

    with suppress(NotReadyError):
        indexes = configured_indexes(workspace.settings.extra_indexes)
        if release_of(indexes, recipe.name, recipe.version).needs_no_build:
            return "no build is needed: upstream publishes only none-any wheels, which run on riscv64"
    return None
