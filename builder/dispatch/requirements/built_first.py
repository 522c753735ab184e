"""For a plan: what would be compiled only to build or test its packages."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.version import Version

from builder.dispatch.requirements.foreseen import requirements_of
from builder.dispatch.requirements.holding import Holding
from builder.dispatch.requirements.supply import candidate_finder, plan_candidate
from builder.errors import RvwheelsError
from builder.pipeline.application import build_tools
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.stock import Stock, delivered_wheels
from builder.sources.index.candidates import CandidateFinder, Restrictions
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import usual_target


def builds_of_requirements(run: Run, builds: Sequence[PlannedBuild]) -> list[PlannedBuild]:
    """A backend may yet ask for more."""
    if not run.options.build_deps:
        return []
    planned = {build.recipe.canonical_name for build in builds}
    found: dict[str, PlannedBuild] = {}
    forecast, pending = _Forecast(run), deque(builds)
    while pending:
        with suppress(RvwheelsError, OSError):  # the build itself reports it
            for needed in forecast.lacking_for(pending.popleft()):
                earlier = found.get(needed.label, replace(needed, pythons=()))
                is_known = needed.recipe.canonical_name in planned or needed.pythons[0] in earlier.pythons
                if not is_known:
                    found[needed.label] = replace(earlier, pythons=(*earlier.pythons, *needed.pythons))
                    pending.append(found[needed.label])
    return list(found.values())


class _Forecast:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._made: dict[str, dict[str, Version]] = defaultdict(dict)
        """By Python. Later builds and tests take these wheels where they fit, and compile no newer one."""

    def lacking_for(self, build: PlannedBuild) -> Iterator[PlannedBuild]:
        """One build for each source and Python."""
        workspace, options, recipe = self._run.workspace, self._run.options, build.recipe
        indexes = configured_indexes((*recipe.extra_indexes, *workspace.settings.extra_indexes))
        finder = candidate_finder(workspace, indexes, Stock(workspace, options, build.application))
        wheelhouse = delivered_wheels(workspace, options)
        # Some sdists do not say what their wheel needs. The resolver reads that from upstream's wheels.
        itself = [Requirement(f"{recipe.name}=={recipe.version}")] if recipe.source.kind == "sdist" else []
        for python in build.pythons:
            foreseen = requirements_of(workspace, recipe, [python], wheelhouse)
            if any(job.python == python for job in build.jobs):
                yield from self._lacking(build, python, finder, foreseen.to_build, foreseen.overrides)
            yield from self._lacking(build, python, finder, [*foreseen.to_test, *itself])

    def _lacking(
        self,
        build: PlannedBuild,
        python: str,
        finder: CandidateFinder,
        requirements: Sequence[Requirement],
        overrides: Sequence[Requirement] = (),
    ) -> Iterator[PlannedBuild]:
        name, made = build.recipe.canonical_name, self._made[python]
        holding = Holding.of(build, python, but=build_tools())
        holding = replace(holding, versions={**made, **holding.versions})
        wanted = [(item, build.label) for item in requirements]
        rules = Restrictions(overrides=overrides, prefer="riscv64")
        for choice in holding.choose(wanted, usual_target(build.image, python), finder, rules):
            source = choice.candidate
            if not source.wheel and source.name != name:
                made[source.name] = source.version
                needed = plan_candidate(self._run.workspace, finder, source, Options((python,), build.image))
                yield replace(needed, needed_by=(*build.needed_by, name))
