"""For a plan: what would be compiled only to build or test its packages."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.requirements import Requirement

from builder.dispatch.requirements.foreseen import requirements_of
from builder.dispatch.requirements.holding import Holding
from builder.dispatch.requirements.supply import candidate_finder, plan_candidate
from builder.errors import RvwheelsError
from builder.pipeline.application import build_tools
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.stock import Stock, delivered_wheels
from builder.sources.index.candidates import Candidate, CandidateFinder, Restrictions
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import usual_target


def builds_of_requirements(run: Run, builds: Sequence[PlannedBuild]) -> list[PlannedBuild]:
    """A backend may yet ask for more."""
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
                    pending.append(found[needed.label])
    return list(found.values())


def _lacking_for(run: Run, build: PlannedBuild) -> Iterator[PlannedBuild]:
    """One build for each source and Python."""
    workspace, recipe = run.workspace, build.recipe
    indexes = configured_indexes((*recipe.extra_indexes, *workspace.settings.extra_indexes))
    finder = candidate_finder(workspace, indexes, Stock(workspace, run.options, build.application))
    for python in build.pythons:
        for source in _sources_for(run, build, python, finder):
            needed = plan_candidate(workspace, finder, source, Options((python,), build.image))
            yield replace(needed, needed_by=(*build.needed_by, recipe.canonical_name))


def _sources_for(run: Run, build: PlannedBuild, python: str, finder: CandidateFinder) -> Iterator[Candidate]:
    recipe, target = build.recipe, usual_target(build.image, python)
    foreseen = requirements_of(run.workspace, recipe, [python], delivered_wheels(run.workspace, run.options))

    def sources(items: Sequence[Requirement], holding: Holding, rules: Restrictions) -> list[Candidate]:
        choices = holding.choose([(item, build.label) for item in items], target, finder, rules)
        chosen = (choice.candidate for choice in choices)
        return [each for each in chosen if not each.wheel and each.name != recipe.canonical_name]

    holding, rules = Holding.of(build, python, but=build_tools()), Restrictions(prefer="riscv64")
    if any(job.python == python for job in build.jobs):
        for_the_build = sources(foreseen.to_build, holding, replace(rules, overrides=foreseen.overrides))
        yield from for_the_build
        # The test takes the same wheels, where they fit.
        made = {source.name: source.version for source in for_the_build}
        holding = replace(holding, versions={**made, **holding.versions})
    # Some sdists do not say what their wheel needs. The resolver reads that from upstream's wheels.
    itself = [Requirement(f"{recipe.name}=={recipe.version}")] if recipe.source.kind == "sdist" else []
    yield from sources([*foreseen.to_test, *itself], holding, rules)
