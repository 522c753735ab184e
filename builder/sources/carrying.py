"""Carrying a recipe over to a release that it does not list, from the recipe's own kind of source."""

from packaging.version import Version

from builder.errors import InputError
from builder.recipe.model import Pinned, PinnedRecipe, Recipe
from builder.sources.catalogue import carried_over, nearest_version
from builder.sources.download import download, hash_of_download
from builder.sources.git.mirror import spells, version_of_tag
from builder.sources.http import without_secrets
from builder.sources.tree import download_url, mirror_of
from builder.workspace import Workspace


class NotCarriedError(InputError):
    """The recipe's own source does not have the release."""


def recipe_for_release(recipe: Recipe, bare: PinnedRecipe, workspace: Workspace) -> PinnedRecipe:
    """The recipe for the version that `bare` pins.

    The index's sdist never stands in for the recipe's own source, which may be a fork or hold more files.
    """
    if for_the_sdist := carried_over(recipe, bare):
        return for_the_sdist
    nearest = recipe.at(nearest_version(recipe, bare.version))
    pin = _pin_in_source_of(nearest, bare.version, workspace)
    release = PinnedRecipe.model_validate(
        {"name": bare.name, "version": bare.version, "source": nearest.source} | pin
    )
    carried = carried_over(recipe, release)
    assert carried is not None
    return carried


def _pin_in_source_of(nearest: PinnedRecipe, version: str, workspace: Workspace) -> dict[str, str]:
    source = nearest.source
    if source.git:
        for tagged, commit in tagged_releases(nearest, workspace).items():
            if Version(tagged) == Version(version):
                return {"commit": commit}
        cause = f"its repository, {without_secrets(source.git)}, has no tag for that version"
    elif source.url and "{version}" in source.url:
        address = download_url(source.url.replace("{version}", version), workspace)
        return {"sha256": hash_of_download(download(workspace.cache, address))}
    else:
        cause = f"its source, {without_secrets(source.address or '')}, is that of {nearest.version}"
    raise NotCarriedError(
        f"the recipe of {nearest.name} cannot be carried over to {version}: {cause}",
        f"add {version} to recipes/{nearest.canonical_name}.yaml, or require {nearest.version}",
    )


def tagged_releases(known: Pinned, workspace: Workspace) -> dict[str, str]:
    """The commit of each version in the repository that `known` is built from.

    Without `source.tag`, tags named like the pinned one count; others may be of another product.
    """
    assert known.source.git is not None
    tags = mirror_of(known.source.git, workspace).remote_tags()
    own = [tag for tag, commit in tags.items() if commit == known.commit and spells(tag, known.version)]
    alike = [tag.removesuffix(version_of_tag(tag) or "") + "{version}" for tag in own]
    patterns = [known.source.tag] if known.source.tag else alike or ["v{version}", "{version}"]
    return {
        version: commit
        for tag, commit in tags.items()
        for pattern in patterns
        if (version := version_of_tag(tag, pattern))
    }
