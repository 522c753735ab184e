"""The recipes and patches that ship with rvwheels, and carrying a recipe over to another release."""

import functools
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.recipe.loading import find_recipe, load_recipe, recipe_files
from builder.recipe.model import WAIVERS, PinnedRecipe, Recipe, Source
from builder.sources.git.mirror import is_local
from builder.sources.http import without_secrets
from builder.sources.patches import Patch, patch_folder, read_patches
from builder.store.code import SHIPPED
from builder.workspace import Workspace

_OF_ONE_RELEASE = {"version", "sha256", "commit", "tag"}
_OF_THE_IMAGE = "library-data"
"""This rule is about the image's libraries, which are the same for every release. So its waiver holds."""


def shipped_recipe(workspace: Workspace, name: str) -> Recipe | None:
    path = _recipes_in(SHIPPED).get(canonicalize_name(name)) if workspace.settings.catalogue else None
    return load_recipe(path) if path else None


@functools.cache  # an application asks for each of its packages
def _recipes_in(shipped: Path) -> dict[str, Path]:
    return recipe_files(shipped / "recipes")


def takes_sdists(recipe: Recipe) -> bool:
    return recipe.at(max(recipe.versions, key=Version)).source.kind == "sdist"


def nearest_version(recipe: Recipe, version: str) -> str:
    """The recipe's newest version that is not after this one, else its oldest."""
    known = sorted(recipe.versions, key=Version)
    return next((each for each in reversed(known) if Version(each) <= Version(version)), known[0])


def waivers_in(recipe: PinnedRecipe) -> list[tuple[str, str]]:
    """The section and the field of each waiver that the recipe gives for its own versions alone."""
    fields = recipe.model_dump()
    fields["audit"]["allow"].pop(_OF_THE_IMAGE, None)
    return [(section, field) for section, field in WAIVERS if fields[section][field]]


def carried_over(recipe: Recipe, bare: PinnedRecipe) -> PinnedRecipe | None:
    """The recipe for the release that `bare` pins: the nearest version's settings, without its waivers.

    None if the recipe has a source of its own, and `bare` is not from there.
    """
    nearest = recipe.at(nearest_version(recipe, bare.version))
    if Version(nearest.version) == Version(bare.version):
        return nearest
    if not _fits(nearest.source, bare.source):
        return None
    fields = nearest.model_dump(exclude_unset=True, exclude=_OF_ONE_RELEASE)
    for section, field in waivers_in(nearest):
        del fields[section][field]
    if waiver := nearest.audit.allow.get(_OF_THE_IMAGE):
        fields["audit"]["allow"] = {_OF_THE_IMAGE: waiver}
    pinned = _OF_ONE_RELEASE if nearest.source.address else _OF_ONE_RELEASE | {"source"}
    return PinnedRecipe.model_validate(fields | bare.model_dump(exclude_defaults=True, include=pinned))


def _fits(own: Source, other: Source) -> bool:
    """Whether a recipe with its `own` source can serve another release, which comes from `other`."""
    if other.path:
        return False
    if own.address:
        return without_secrets(other.address or "") == without_secrets(own.address or "")
    return not (other.url and is_local(other.url))  # an sdist file is the user's own code


def patches_for(recipe: PinnedRecipe, workspace: Workspace) -> tuple[tuple[Patch, ...], bool]:
    """The patches, and whether they were made for another release, which may have taken them in.

    The workspace's folder for this very version comes first. Otherwise the patches go with the recipe.
    """
    name, version = canonicalize_name(recipe.name), recipe.version
    if patch_folder(workspace.patches, name, version):
        return read_patches(workspace.patches, name, version), False
    if name in recipe_files(workspace.recipes):
        whole, folder = find_recipe(workspace.recipes, name), workspace.patches
    else:
        whole, folder = shipped_recipe(workspace, name), SHIPPED / "patches"
    if whole is None:
        return (), False
    nearest = whole.at(nearest_version(whole, version))
    if not _fits(nearest.source, recipe.source):
        return (), False
    patches = read_patches(folder, name, nearest.version)
    if Version(nearest.version) == Version(version):
        return patches, False
    own_folder = f"{workspace.patches.name}/{name}/{version}/"
    remedy = f"it was made for {nearest.version}; put all the patches that {version} needs in {own_folder}"
    return tuple(replace(patch, remedy=remedy) for patch in patches), True
