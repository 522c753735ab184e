"""The recipe that made a delivered wheel, with what its record withholds put back where that is possible."""

import os

from builder.recipe.library import PinnedLibrary
from builder.recipe.model import PinnedRecipe, merge
from builder.record import Record
from builder.release.currency import current_library, current_recipe
from builder.release.recorded_recipe import WITHHELD, recorded_recipe
from builder.sources.libraries import NamedLibrary
from builder.workspace import Workspace


def recalled_recipe(workspace: Workspace, record: Record) -> PinnedRecipe:
    """The workspace's recipe if it is unchanged. Else the record's, with this process's `CIBW_*` values."""
    built = PinnedRecipe.model_validate(record.inputs.recipe)
    today = current_recipe(workspace, record, built)
    if today and today is not built and recorded_recipe(today).fields == record.inputs.recipe:
        return today
    given = {name: os.environ[name] for name in withheld_variables(built) if name in os.environ}
    return with_variables(built, given)


def recalled_libraries(workspace: Workspace, record: Record) -> tuple[NamedLibrary, ...]:
    """As for the recipe: each is its file's if that is unchanged, since only the file has any token."""
    libraries = []
    for built in record.inputs.libraries:
        today = current_library(workspace, built)
        is_unchanged = today is not None and recorded_recipe(today.recipe).fields == built.recipe
        recorded = NamedLibrary(PinnedLibrary.model_validate(built.recipe), built.recipe_origin)
        libraries.append(today if today and is_unchanged else recorded)
    return tuple(libraries)


def withheld_variables(recipe: PinnedRecipe) -> list[str]:
    return [name for name, value in recipe.build.cibuildwheel_variables.items() if WITHHELD in value]


def with_variables(recipe: PinnedRecipe, variables: dict[str, str]) -> PinnedRecipe:
    change = {"build": {"cibuildwheel-variables": variables}}
    return PinnedRecipe.model_validate(merge(recipe.model_dump(exclude_unset=True), change))
