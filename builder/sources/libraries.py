"""The library recipes that a recipe names: where each comes from, and their order."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.errors import InputError
from builder.recipe.library import LibraryRecipe, PinnedLibrary
from builder.recipe.loading import LIBRARIES, find_library, recipe_files
from builder.recipe.model import Pinned, SystemPackages
from builder.record import RecipeOrigin
from builder.sources.patches import Patch, patch_folder, read_patches
from builder.store.code import SHIPPED
from builder.workspace import Workspace


@dataclass(frozen=True)
class NamedLibrary:
    recipe: PinnedLibrary
    origin: RecipeOrigin

    @property
    def needs(self) -> list[str]:
        return names_of(self.recipe)


def names_of(recipe: Pinned) -> list[str]:
    """Those that it names itself, without their versions."""
    return [canonicalize_name(text.partition("==")[0]) for text in recipe.libraries]


def library_folders(workspace: Workspace) -> dict[RecipeOrigin, Path]:
    """The folders of recipes, in the order in which they are searched."""
    folders: dict[RecipeOrigin, Path] = {"workspace": workspace.recipes}
    if workspace.settings.catalogue:
        folders["catalogue"] = SHIPPED / "recipes"
    return folders


def library_recipe(workspace: Workspace, name: str) -> tuple[LibraryRecipe, RecipeOrigin] | None:
    for origin, folder in library_folders(workspace).items():
        if recipe := find_library(folder, name):
            return recipe, origin
    return None


def known_libraries(workspace: Workspace) -> list[str]:
    folders = library_folders(workspace).values()
    return list(dict.fromkeys(name for folder in folders for name in recipe_files(folder / LIBRARIES)))


def libraries_of(
    workspace: Workspace, recipe: Pinned, given: Sequence[NamedLibrary] = ()
) -> tuple[NamedLibrary, ...]:
    """All that the recipe needs, each after those that it needs in turn. `given` ones go before any file."""
    found: dict[str, NamedLibrary] = {}

    def visit(user: Pinned, above: tuple[str, ...]) -> None:
        for name, text in zip(names_of(user), user.libraries, strict=True):
            if name in above:
                circle = " -> ".join((*above[above.index(name) :], name))
                raise InputError(f"libraries need each other: {circle}", 'take one out of "libraries"')
            library = next((each for each in given if each.recipe.canonical_name == name), None)
            library = library or _from_its_file(workspace, name, text.partition("==")[2], user)
            if name not in found:
                visit(library.recipe, (*above, name))
                found[name] = library
            elif found[name].recipe.version != library.recipe.version:
                both = f"{found[name].recipe.label} and {library.recipe.version}"
                raise InputError(f"{recipe.name} needs both {both}", "name one version everywhere")

    visit(recipe, ())
    return tuple(found.values())


def _from_its_file(workspace: Workspace, name: str, wanted: str, user: Pinned) -> NamedLibrary:
    found = library_recipe(workspace, name)
    if found is None:
        nearest = difflib.get_close_matches(name, known_libraries(workspace), 1)
        hint = f'did you mean "{nearest[0]}"?' if nearest else f"write recipes/{LIBRARIES}/{name}.yaml"
        raise InputError(f'{user.name} names the library "{name}", which has no recipe', hint)
    recipe, origin = found
    version, newest = wanted.replace("{version}", user.version), max(recipe.versions, key=Version)
    if version and version not in recipe.versions:
        hint = f"add the version to recipes/{LIBRARIES}/{name}.yaml"
        if version != wanted:
            hint += f", or ask for {user.name}=={newest}"
        raise InputError(
            f"{user.name} names {name}=={version}, and that recipe has only {', '.join(recipe.versions)}",
            hint,
        )
    return NamedLibrary(recipe.at(version or newest), origin)


def system_packages_of(recipe: Pinned, libraries: Sequence[NamedLibrary]) -> SystemPackages:
    """Whatever links a library needs all that the library was built with."""
    return recipe.system_packages.plus(*(library.recipe.system_packages for library in libraries))


def library_patches(workspace: Workspace, library: NamedLibrary) -> tuple[Patch, ...]:
    name, version = library.recipe.name, library.recipe.version
    is_shipped = library.origin == "catalogue" and not patch_folder(workspace.patches, name, version)
    return read_patches(SHIPPED / "patches" if is_shipped else workspace.patches, name, version)
