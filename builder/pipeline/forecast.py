"""What upstream's own wheels mean for a build. `--dry-run` and the real run both ask here."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.errors import NotReadyError
from builder.pipeline.plan import Options, PlannedBuild
from builder.release.wheelhouse import Wheelhouse
from builder.sources.catalogue import patches_for
from builder.workspace import Workspace


def why_needless(workspace: Workspace, build: PlannedBuild, options: Options) -> str | None:
    recipe, source = build.recipe, build.recipe.source
    if build.needed_by or options.trial or source.git or source.url or source.path:
        return None
    if recipe.build.kind != "per-python" or patches_for(recipe, workspace)[0]:
        return None
    from builder.sources.index.sdist import needs_no_build
    from builder.sources.index.settings import configured_indexes

    with suppress(NotReadyError):
        if needs_no_build(recipe.name, recipe.version, configured_indexes(workspace.settings.extra_indexes)):
            return "no build is needed: upstream publishes only none-any wheels, which run on riscv64"
    return None


def shipped_already(workspace: Workspace, builds: Sequence[PlannedBuild], options: Options) -> Iterator[str]:
    """A line for each riscv64 wheel of upstream's that serves a Python of these builds."""
    wheelhouse = Wheelhouse(options.out or workspace.wheelhouse)
    for build in () if options.trial else builds:
        recipe = build.recipe
        # A run that the cache answers must not wait for the network, and its recipe's author has been told.
        delivered = {
            parse_wheel_filename(wheel.name)[1] for wheel in wheelhouse.usable(recipe.canonical_name)
        }
        is_repeat = build.origin == "workspace" and Version(recipe.version) in delivered
        if not (is_repeat or recipe.source.path or recipe.source.url):
            yield from _shipped(build)


def _shipped(build: PlannedBuild) -> list[str]:
    from builder.sources.index.settings import configured_indexes
    from builder.sources.index.target import usual_target

    try:
        files = configured_indexes().files(build.recipe.name)
    except NotReadyError:
        return []
    version = Version(build.recipe.version)
    native = [
        file.filename for file in files if file.version == version and not (file.yanked or file.is_pure)
    ]
    served: dict[str, list[str]] = {}
    for python in build.pythons:
        target = usual_target(build.image, python)
        if ranked := [(rank, name) for name in native if (rank := target.rank_of(name))]:
            served.setdefault(max(ranked)[1], []).append(python)
    return [
        f"{build.label}: upstream already ships a riscv64 wheel for {', '.join(pythons)}: {name}"
        for name, pythons in served.items()
    ]
