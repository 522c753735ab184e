"""All that a library is made of, and its key. That takes no download, so a stored library needs none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from builder.cache import code_key, key_of
from builder.recipe.library import PinnedLibrary
from builder.record import LibraryInputs, Origin
from builder.release.recorded_recipe import recorded_recipe
from builder.sources.debian_source import LeftTheArchiveError, all_versions, pinned_source
from builder.sources.http import without_secrets
from builder.sources.libraries import NamedLibrary, library_patches
from builder.sources.patches import Patch
from builder.sources.tree import Sources, fetch_with_patches, read_source_folder
from builder.waiting import tell_once
from builder.workspace import Workspace


@dataclass(frozen=True)
class PlannedLibrary:
    named: NamedLibrary
    inputs: LibraryInputs
    patches: tuple[Patch, ...]
    needs: tuple["PlannedLibrary", ...]
    """At any depth, each after those that it needs."""

    @property
    def recipe(self) -> PinnedLibrary:
        return self.named.recipe

    @property
    def label(self) -> str:
        return f"library {self.recipe.label}"

    def fetch(self, workspace: Workspace) -> Sources:
        return fetch_with_patches(self.recipe, workspace, self.patches)


def plan_libraries(workspace: Workspace, libraries: Sequence[NamedLibrary]) -> tuple[PlannedLibrary, ...]:
    """`libraries` are in the order of `libraries_of`."""
    planned: dict[str, PlannedLibrary] = {}
    for library in libraries:
        needs: dict[str, PlannedLibrary] = {}
        for name in library.needs:
            needs |= {each.inputs.name: each for each in (*planned[name].needs, planned[name])}
        planned[library.recipe.canonical_name] = _plan(workspace, library, tuple(needs.values()))
    return tuple(planned.values())


def _plan(workspace: Workspace, library: NamedLibrary, needs: tuple[PlannedLibrary, ...]) -> PlannedLibrary:
    patches = library_patches(workspace, library)
    library = _still_in_debian(workspace, library)
    recipe, recorded = library.recipe, recorded_recipe(library.recipe)
    source, state = _origin_of(workspace, recipe)
    facts = tuple(patch.fact for patch in patches)
    made_of = {
        "recipe": (recorded.fields, recorded.withheld),
        "source": (source, state, facts),
        "resources": _debian_releases(workspace, recipe),
        "libraries": [each.inputs.key for each in needs],
        # Only these files, so that an upgrade of rvwheels seldom costs hours of compiling.
        "code": code_key(
            "containers/data/driver.sh",
            "guest/building/library.sh",
            "pipeline/environment/variables.py",
            "pipeline/libraries/*.py",
        ),
    }
    inputs = LibraryInputs(
        name=recipe.canonical_name,
        version=recipe.version,
        key=key_of(made_of),
        recipe=recorded.fields,
        recipe_origin=library.origin,
        source=source,
        patches=facts,
    )
    return PlannedLibrary(library, inputs, patches, needs)


def _debian_releases(workspace: Workspace, recipe: PinnedLibrary) -> list[str]:
    """Of its resources. A pin does not say which revision Debian has today."""
    return [
        pinned_source(workspace.cache, each.debian, str(each.version), str(each.sha256)).release
        for each in recipe.resources.values()
        if each.debian
    ]


def _origin_of(workspace: Workspace, recipe: PinnedLibrary) -> tuple[Origin, str | None]:
    """With the state of a folder."""
    source = recipe.source
    if source.path:
        origin, folder = read_source_folder(
            workspace.root / Path(source.path).expanduser(), source.path, workspace
        )
        return origin, folder.state
    if source.debian:
        return pinned_source(workspace.cache, source.debian, recipe.version, str(recipe.sha256)).origin, None
    address = without_secrets(str(source.address).replace("{version}", recipe.version))
    return Origin(kind=source.kind, url=address, sha256=recipe.sha256, commit=recipe.commit), None


def _still_in_debian(workspace: Workspace, library: NamedLibrary) -> NamedLibrary:
    """Users cannot edit the catalogue, so its recipe is carried over to the next version that Debian has."""
    recipe = library.recipe
    if library.origin != "catalogue" or not recipe.source.debian:
        return library
    try:
        pinned_source(workspace.cache, recipe.source.debian, recipe.version, str(recipe.sha256))
    except LeftTheArchiveError:
        for source in all_versions(workspace.cache, recipe.source.debian):
            if Version(source.version) > Version(recipe.version):
                tell_once(f"Debian no longer has {recipe.label}, so its recipe builds {source.version}")
                pin = {"version": source.version, "sha256": source.sha256}
                return replace(library, recipe=recipe.model_copy(update=pin))
        raise
    return library
