"""Whether a delivered wheel is still what the workspace's recipe and patches would give."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.version import Version
from pydantic import ValidationError

from builder.errors import InputError
from builder.recipe.library import PinnedLibrary
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import LibraryInputs, Record
from builder.release.recorded_recipe import recorded_recipe
from builder.sources.catalogue import carried_over, patches_for, shipped_recipe
from builder.sources.libraries import NamedLibrary, libraries_of, library_patches, library_recipe
from builder.sources.tree import fetch_sources
from builder.workspace import Workspace

_PINS = ("sha256", "commit")
_NOT_IN_THE_WHEEL = ("name", "version", "notes", "deprecated", "warning", "pythons", "limits")
"""These name, describe or schedule a build. They change neither a wheel nor whether it passes."""


def what_changed(workspace: Workspace, record: Record) -> str | None:
    """Why a build must not rely on this wheel, as the end of "it was built …". None if it may."""
    try:
        built = PinnedRecipe.model_validate(record.inputs.recipe)
    except ValidationError:
        return "from a recipe that cannot be read"
    if (today := current_recipe(workspace, record, built)) is None:
        return "from a recipe that is gone"
    return difference_from(workspace, record, built, today) or _changed_folder(workspace, record, today)


def current_recipe(workspace: Workspace, record: Record, built: PinnedRecipe) -> PinnedRecipe | None:
    """The recipe that takes the place of `built` today. It is `built` itself if no file ever held that."""
    recipe = find_recipe(workspace.recipes, built.name)
    if recipe is None and record.recipe_origin == "catalogue":
        recipe = shipped_recipe(workspace, built.name)
    if recipe is None:
        return None if record.recipe_origin in ("workspace", "catalogue") else built
    pin = built.model_dump(exclude_defaults=True, include={"name", "version", "source", "tag", *_PINS})
    with suppress(InputError):  # it cannot be carried over to this version
        return carried_over(recipe, PinnedRecipe.model_validate(pin))
    return None


def current_library(workspace: Workspace, built: LibraryInputs) -> NamedLibrary | None:
    """What a file has for this version today."""
    found = library_recipe(workspace, built.name)
    if found is None or built.version not in found[0].versions:
        return None
    return NamedLibrary(found[0].at(built.version), found[1])


def _changed_library(workspace: Workspace, record: Record, today: PinnedRecipe) -> str | None:
    """No file holds what porting wrote. The catalogue's recipe may have been carried to another version."""
    built = {library.name: library for library in record.inputs.libraries}
    ported = [
        NamedLibrary(PinnedLibrary.model_validate(each.recipe), "port")
        for each in built.values()
        if each.recipe_origin == "port"
    ]
    try:
        libraries = libraries_of(workspace, today, ported)
    except InputError:
        return "with a library whose recipe is gone or faulty"
    for library in libraries:
        name, now = library.recipe.canonical_name, recorded_recipe(library.recipe).fields
        then = built.get(name)
        is_shipped = then is not None and then.recipe_origin == library.origin == "catalogue"
        if then and is_shipped and Version(then.version) > Version(library.recipe.version):
            now |= {"version": then.version, "sha256": then.source.sha256}
        patches = tuple(patch.fact for patch in library_patches(workspace, library))
        if then is None or then.recipe != now or then.patches != patches:
            return f"before a change of the library {name}"
    return None


def difference_from(
    workspace: Workspace, record: Record, built: PinnedRecipe, today: PinnedRecipe
) -> str | None:
    """How the wheel's recipe and patches differ from today's, as the end of "it was built …"."""
    now = {patch.fact.sha256: patch.label for patch in patches_for(today, workspace)[0]}
    used = {patch.sha256: patch.filename for patch in record.inputs.patches}
    changes = [f"without {now[sha256]} as it is now" for sha256 in now if sha256 not in used]
    changes += [f"with {used[sha256]}, which is gone" for sha256 in used if sha256 not in now]
    if changes:
        return changes[0]
    if list(now) != list(used):
        return "with its patches in another order"
    if built.libraries and (change := _changed_library(workspace, record, today)):
        return change
    # A record that does not name its source says too little to be compared.
    if today is built or not (built.sha256 or built.commit or built.source.path):
        return None
    if fields := _changed_fields(record, built, today):
        if set(fields) & set(_PINS):
            return "from another source than the recipe pins"
        return f"before a change of {', '.join(fields)} in its recipe"
    if record.inputs.withheld not in (None, recorded_recipe(today).withheld):
        return "before a change of an address or a variable in its recipe"
    return None


def _changed_fields(record: Record, built: PinnedRecipe, today: PinnedRecipe) -> list[str]:
    then, now = _deciding_fields(built), _deciding_fields(today)
    changed = [name for name in then | now if then.get(name) != now.get(name)]
    if "image" in changed and record.image and today.image == record.image.name:
        changed.remove("image")  # the recipe now names the image that a flag had chosen
    if built.build.debug_info and "build.debug-info" in changed:
        changed.remove("build.debug-info")  # as `--debug-info` leaves it
    return changed


def _deciding_fields(recipe: PinnedRecipe) -> dict[str, Any]:
    """Each value by its dotted name, such as `test.run`."""
    found: dict[str, Any] = {}
    for name, value in recorded_recipe(recipe).fields.items():
        if name in _NOT_IN_THE_WHEEL:
            continue
        if isinstance(value, dict):
            found |= {f"{name}.{key}": item for key, item in value.items()}
        else:
            found[name] = value
    found.pop("licenses.withheld-sources", None)  # `publish` reads it from today's recipe
    return found


def _changed_folder(workspace: Workspace, record: Record, today: PinnedRecipe) -> str | None:
    """Only for a recipe's folder, which can be built again. A worker may not have been sent that folder."""
    path, source = today.source.path, record.inputs.source
    if record.recipe_origin != "workspace" or not path or not source:
        return None
    if not (workspace.root / Path(path).expanduser()).is_dir():
        return None
    now = fetch_sources(today.model_copy(update={"resources": {}, "downloads": {}}), workspace).origin
    return None if now.sha256 == source.sha256 else f"before a change in {path}"
