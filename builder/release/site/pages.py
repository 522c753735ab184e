"""The ledger as a static site: a simple index for installers, and pages for people."""

import functools
import shlex
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from builder.errors import InputError
from builder.recipe.document import read_document
from builder.recipe.loading import label_of, load_recipe, recipe_files
from builder.recipe.model import Recipe
from builder.release.ledger import ledger_names, read_ledger
from builder.release.site.output import Staged, Staging, staging_in, written_earlier
from builder.release.site.package_view import TO_ROOT, view_of
from builder.release.site.simple_index import project_page, render_page, root_page
from builder.release.workers import for_each_package
from builder.workspace import Workspace


@dataclass(frozen=True)
class PackageLine:
    """A package's line in the list. Nothing else of it is kept once its pages are rendered."""

    name: str
    latest: str | None
    license: str | None
    is_deprecated: bool
    wheels: int
    problem: str | None
    """What is wrong with its recipe, which its page then does without."""


def write_site(workspace: Workspace, out: Path, title: str, base_url: str | None) -> list[PackageLine]:
    """The site changes only once all of it has been rendered, so an error leaves the old one whole."""
    names, recipes = ledger_names(workspace), recipe_files(workspace.recipes)
    if not workspace.packages.exists() and any(name.startswith("packages/") for name in written_earlier(out)):
        raise InputError(
            f"{workspace.packages} is missing, so every package would be taken off {out}",
            "run this in the workspace; to empty the site, make that folder",
        )
    shared = {"title": title, "index_url": shlex.quote(f"{base_url}/simple/") if base_url else None}
    with staging_in(out) as staging:
        stage = functools.partial(_stage_package, workspace, staging, shared)
        rendered = for_each_package(stage, names, [recipes.get(name) for name in names])
        packages = [package for package, _ in rendered]
        static = package_files("builder.release.site") / "static"
        rest = {file.name: file.read_bytes() for file in static.iterdir()} | {
            ".nojekyll": b"",
            "simple/index.html": root_page(package.name for package in packages if package.wheels),
            "index.html": render_page("packages.html", packages=packages, root="./", **shared),
        }
        staging.publish([*(file for _, files in rendered for file in files), *staging.add(rest)])
    return packages


def _recipe_at(path: Path) -> Recipe:
    """The site shows only its texts. Whether each version could be built is for `lint` to say."""
    try:
        return Recipe.model_validate(read_document(path, label_of(path)).data)
    except ValidationError:
        return load_recipe(path)  # for its error, with the line and the fix


def _stage_package(
    workspace: Workspace, staging: Staging, shared: dict[str, Any], name: str, file: Path | None
) -> tuple[PackageLine, list[Staged]]:
    try:
        recipe, problem = _recipe_at(file) if file else None, None
    except InputError as error:  # a yank, of this package or another, must not wait for a recipe's repair
        recipe, problem = None, error.message
    package = view_of(workspace, name, read_ledger(workspace, name), recipe)
    links, latest = package.links, package.latest
    pages = {
        f"packages/{name}/index.html": render_page("package.html", package=package, root=TO_ROOT, **shared)
    }
    # uv looks no further than the first index that has a page for a project, even an empty one.
    if links:
        pages[f"simple/{name}/index.html"] = project_page(name, links)
    listed = PackageLine(
        name,
        latest.version if latest else None,
        package.license,
        bool(package.deprecated),
        len(links),
        problem,
    )
    return listed, staging.add(package.copies) + staging.add(pages)
