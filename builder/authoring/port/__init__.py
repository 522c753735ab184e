"""Porting: working out the recipe of a package that has none, by looking first and then by building."""

from builder.pipeline.build import run_build
from builder.pipeline.events import JobResult, Message
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.sources.catalogue import nearest_version, shipped_recipe


def build_or_port(run: Run, build: PlannedBuild) -> list[JobResult]:
    """A recipe is followed to the letter, and only a package without one is ported."""
    if build.origin == "none" and run.options.port and not run.options.trial:
        from builder.authoring.port.attempts import port

        last = port(run, build).last
        if last.changes and not last.failed and not (build.recipe.source.path or build.recipe.source.url):
            keep = f"`rvwheels port {build.recipe.canonical_name}` writes the recipe"
            run.report(Message(f"{build.label}: ported; {keep}"))
        return list(last.results)
    if said := _whose_recipe(run, build):
        run.report(Message(f"{build.label}: {said}"))
    return run_build(run, build)


def _whose_recipe(run: Run, build: PlannedBuild) -> str | None:
    if build.origin == "catalogue" and (recipe := shipped_recipe(run.workspace, build.recipe.name)):
        made_for = nearest_version(recipe, build.recipe.version)
        carried = "" if made_for == build.recipe.version else f", carried over from {made_for}"
        return f"using the catalogue's recipe{carried}"
    if build.origin == "none" and not run.options.trial:
        return "no recipe, so its source is built as it is"
    return "using the workspace's recipe" if build.origin == "workspace" and not run.options.trial else None
