"""Porting: working out the recipe of a package that has none, by looking first and then by building."""

from packaging.version import Version

from builder.pipeline.build import run_build
from builder.pipeline.events import JobResult, Message
from builder.pipeline.plan import PlannedBuild, recipe_for
from builder.pipeline.run import Run
from builder.sources.catalogue import nearest_version, waivers_in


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
    if run.options.trial or build.origin == "project":
        return None
    if build.origin == "none":
        return "no recipe, so its source is built as it is"
    said = f"using the {build.origin}'s recipe"
    recipe = recipe_for(run.workspace, build.recipe.name)
    if recipe is None:
        return said
    made_for = nearest_version(recipe, build.recipe.version)
    if Version(made_for) == Version(build.recipe.version):
        return said
    waivers = ", ".join(".".join(waiver) for waiver in waivers_in(recipe.at(made_for)))
    return f"{said}, carried over from {made_for}" + (f" without {waivers}" if waivers else "")
