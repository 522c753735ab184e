"""What a plan can tell of builds before they start: their recipes, their times and the builds before them."""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from builder.errors import RvwheelsError
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.recipe.loading import recipe_files
from builder.sources.catalogue import shipped_recipe
from builder.store.code import SHIPPED
from builder.workspace import Workspace

BUILD_SECONDS = SHIPPED / "recipes/build-seconds.toml"


@dataclass(frozen=True)
class Outlook:
    workspace: Workspace

    def recipe(self, name: str) -> Literal["workspace", "catalogue", "port"]:
        if name in recipe_files(self.workspace.recipes):
            return "workspace"
        return "catalogue" if shipped_recipe(self.workspace, name) else "port"

    def seconds(self, name: str, python: str) -> float | None:
        """For one job: the workspace's own history, or else what the catalogue has measured."""
        own = self._history.get((name, python))
        return round(own, 1) if own else self._catalogue.get(name)

    @cached_property
    def _history(self) -> dict[tuple[str, str], float]:
        from builder.history.indexing import open_history
        from builder.history.queries import usual_seconds

        with open_history(self.workspace) as history:
            return usual_seconds(history)

    @cached_property
    def _catalogue(self) -> dict[str, float]:
        return tomllib.loads(BUILD_SECONDS.read_text())


def builds_of_requirements(run: Run, builds: Sequence[PlannedBuild]) -> list[PlannedBuild]:
    """What would be compiled only to build or test these. A backend may yet ask for more."""
    if not run.options.build_deps:
        return []
    planned = {build.recipe.canonical_name for build in builds}
    found: dict[str, PlannedBuild] = {}
    pending = list(builds)
    while pending:
        with suppress(RvwheelsError, OSError):  # the build itself reports it
            for needed in _lacking_for(run, pending.pop()):
                earlier = found.get(needed.label, replace(needed, pythons=()))
                is_known = needed.recipe.canonical_name in planned or needed.pythons[0] in earlier.pythons
                if not is_known:
                    found[needed.label] = replace(earlier, pythons=(*earlier.pythons, *needed.pythons))
                    pending.append(needed)
    return list(found.values())


def _lacking_for(run: Run, build: PlannedBuild) -> list[PlannedBuild]:
    """One build for each source and Python."""
    from builder.dispatch.order import requirements_of
    from builder.dispatch.requirements.holding import Holding
    from builder.dispatch.requirements.supply import candidate_finder, plan_candidate
    from builder.pipeline.application import build_tools
    from builder.pipeline.stock import Stock, delivered_wheels
    from builder.sources.index.candidates import Restrictions
    from builder.sources.index.settings import configured_indexes
    from builder.sources.index.target import usual_target

    workspace, recipe = run.workspace, build.recipe
    indexes = configured_indexes((*recipe.extra_indexes, *workspace.settings.extra_indexes))
    finder = candidate_finder(workspace, indexes, Stock(workspace, run.options, build.application))
    wheelhouse, lacking = delivered_wheels(workspace, run.options), []
    for python in build.pythons:
        wanted = [(item, build.label) for item in requirements_of(workspace, recipe, [python], wheelhouse)]
        holding = Holding.of(build, python, but=build_tools())
        target = usual_target(build.image, python)
        for choice in holding.choose(wanted, target, finder, Restrictions(prefer="riscv64")):
            if not choice.candidate.wheel:
                needed = plan_candidate(workspace, finder, choice.candidate, Options((python,), build.image))
                lacking.append(replace(needed, needed_by=(*build.needed_by, recipe.canonical_name)))
    return lacking
