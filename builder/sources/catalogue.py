"""The recipes and patches that ship with rvwheels, and carrying a recipe over to another release."""

from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.recipe.loading import find_recipe, recipe_files
from builder.recipe.model import PinnedRecipe, Recipe
from builder.sources.git.mirror import is_local
from builder.sources.patches import Patch, patch_folder, read_patches
from builder.workspace import Workspace

_PACKAGE = Path(__file__).parents[1]
# A wheel of rvwheels has the two folders inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "catalogue" if (_PACKAGE / "catalogue").is_dir() else _PACKAGE.parent

_OF_ONE_RELEASE = {"version", "sha256", "commit", "tag", "warning"}


def shipped_recipe(workspace: Workspace, name: str) -> Recipe | None:
    return find_recipe(SHIPPED / "recipes", name) if workspace.settings.catalogue else None


def takes_sdists(recipe: Recipe) -> bool:
    source = recipe.at(max(recipe.versions, key=Version)).source
    return not (source.git or source.url or source.path)


def nearest_version(recipe: Recipe, version: str) -> str:
    """The recipe's newest version that is not after this one, else its oldest."""
    known = sorted(recipe.versions, key=Version)
    return next((each for each in reversed(known) if Version(each) <= Version(version)), known[0])


def carried_over(recipe: Recipe, bare: PinnedRecipe) -> PinnedRecipe | None:
    """The recipe's settings for the sdist that `bare` pins. None if they are for another kind of source."""
    nearest = recipe.at(nearest_version(recipe, bare.version))
    if Version(nearest.version) == Version(bare.version):
        return nearest
    if nearest.source.git or nearest.source.url or nearest.source.path:
        return None
    pin = bare.model_dump(exclude_defaults=True, include=_OF_ONE_RELEASE | {"source"})
    return PinnedRecipe.model_validate(nearest.model_dump(exclude_unset=True, exclude=_OF_ONE_RELEASE) | pin)


def patches_for(recipe: PinnedRecipe, workspace: Workspace) -> tuple[tuple[Patch, ...], bool]:
    """The patches, and whether they were made for another release, which may have taken them in.

    The catalogue's go with its recipe: they are used where the workspace has neither recipe nor patches.
    """
    name, version = canonicalize_name(recipe.name), recipe.version
    has_own = name in recipe_files(workspace.recipes) or patch_folder(workspace.patches, name, version)
    is_users_code = recipe.source.path or (recipe.source.url and is_local(recipe.source.url))
    shipped = None if has_own or is_users_code else shipped_recipe(workspace, name)
    if shipped is None:
        return read_patches(workspace.patches, name, version), False
    nearest = nearest_version(shipped, version)
    return read_patches(SHIPPED / "patches", name, nearest), Version(nearest) != Version(version)
