"""One planned build on this machine. Only a package without a recipe is ported."""

import json

from packaging.version import Version

from builder.dispatch.auto_image import with_its_packages
from builder.dispatch.image_pythons import with_the_images_pythons
from builder.dispatch.recipes import recipe_for
from builder.pipeline.build import run_build
from builder.pipeline.events import JobResult, Message
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.recipe.changes import applied
from builder.recipe.model import PinnedRecipe
from builder.sources.catalogue import nearest_version, waivers_in


def build_or_port(run: Run, build: PlannedBuild) -> list[JobResult]:
    if build.only_library:
        return run_build(run, build)
    build, skipped = with_the_images_pythons(run, build)
    build = with_its_packages(run, build)
    if build.origin == "none" and run.options.port and not run.options.trial:
        return [*skipped, *_port(run, build)]
    if said := _whose_recipe(run, build):
        run.report(Message(f"{build.label}: {said}"))
    return [*skipped, *run_build(run, build)]


def _port(run: Run, build: PlannedBuild) -> list[JobResult]:
    from builder.dispatch.port.porting import port

    last = port(run, build).last
    is_from_the_index = build.recipe.source.kind in ("sdist", "git")
    if last.changes and not last.failed and is_from_the_index:
        keep = f"`rvwheels port {build.recipe.canonical_name}` writes the recipe"
        run.report(Message(f"{build.label}: ported; {keep}"))
    elif not last.failed and any(change.location[0] == "downloads" for change in last.changes):
        pins = _pins_as_toml(applied(build.recipe, last.changes))
        run.report(Message(f"{build.label}: to keep these pins, add to pyproject.toml:\n{pins}"))
    return list(last.results)


def _pins_as_toml(recipe: PinnedRecipe) -> str:
    lines = ["[tool.rvwheels.downloads]"]
    for address, pin in recipe.downloads.items():
        fields = (
            f"{name} = {json.dumps(value)}" for name, value in pin.model_dump(exclude_none=True).items()
        )
        lines.append(f"{json.dumps(address)} = {{{', '.join(fields)}}}")
    return "\n".join(lines)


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
    said += f", carried over from {made_for}"
    if waivers := waivers_in(recipe.at(made_for)):
        said += " without " + ", ".join(map(".".join, waivers))
    return said
