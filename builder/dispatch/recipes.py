"""Which recipe a release is built with: the workspace's, else the catalogue's, else none."""

from contextlib import suppress

from builder.pipeline.plan import Options, PlannedBuild, plan_build
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe, Recipe
from builder.sources.carrying import NotCarriedError, recipe_for_release
from builder.sources.catalogue import shipped_recipe, takes_sdists
from builder.workspace import Workspace


def recipe_for(workspace: Workspace, name: str) -> Recipe | None:
    return find_recipe(workspace.recipes, name) or shipped_recipe(workspace, name)


def plan_release(
    workspace: Workspace, bare: PinnedRecipe, options: Options, *, only_its_sdist: bool = False
) -> PlannedBuild:
    """For a release that `bare` only pins.

    With `only_its_sdist`, a catalogue's recipe that builds from another source is set aside.
    """
    if own := find_recipe(workspace.recipes, bare.name):
        return plan_build(workspace, recipe_for_release(own, bare, workspace), options)
    shipped = shipped_recipe(workspace, bare.name)
    if shipped and (takes_sdists(shipped) or not only_its_sdist):
        with suppress(NotCarriedError):
            return plan_build(workspace, recipe_for_release(shipped, bare, workspace), options, "catalogue")
    return plan_build(workspace, bare, options, "none")
