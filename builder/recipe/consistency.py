"""Faults of a recipe that show only once a version's overrides are merged in."""

from collections.abc import Iterator

from packaging.version import Version

from builder.recipe.document import Location
from builder.recipe.library import LibraryRecipe, PinnedLibrary
from builder.recipe.model import SOURCE_KINDS, Pinned, PinnedRecipe, Recipe

Problem = tuple[Location, str]

_KINDS_OF_RESOURCE = (
    {"git", "commit"},
    {"url", "sha256"},
    {"debian", "version", "sha256"},
    {"sdist", "version", "sha256"},
)


def inconsistencies(recipe: Recipe | LibraryRecipe) -> Iterator[Problem]:
    seen: dict[Version, str] = {}
    for version in recipe.versions:
        here = ("versions", version)
        if (first := seen.setdefault(Version(version), version)) != version:
            yield here, f'"{version}" and "{first}" are the same version; keep only one'
        pinned = recipe.at(version)
        if problem := _pin_problem(pinned):
            yield here, f'version "{version}" {problem}'
        own = _of_a_library(pinned) if isinstance(pinned, PinnedLibrary) else _of_a_package(pinned)
        for location, message in (*_of_the_sources(pinned), *own):
            yield recipe.written_at(version, location), message


def _pin_problem(recipe: Pinned) -> str | None:
    if recipe.source.path:
        return None
    if recipe.source.git:
        return None if recipe.commit else 'has no pin; add commit: "<40 hex digits>"'
    if recipe.commit and not recipe.sha256:
        return 'pins a commit, but "source.git" is not set; set it, or pin the archive by sha256'
    return None if recipe.sha256 else 'has no pin; add sha256: "<the hash of the archive>"'


def _of_the_sources(recipe: Pinned) -> Iterator[Problem]:
    if sum(bool(getattr(recipe.source, kind)) for kind in SOURCE_KINDS) > 1:
        yield ("source",), '"source" takes one of git, url, path and debian; remove the others'
    for key, resource in recipe.resources.items():
        given = resource.model_dump(exclude_none=True, exclude={"submodules", "replaces"})
        if given.keys() not in _KINDS_OF_RESOURCE:
            needs = "either git and commit, or url and sha256, or debian or sdist with version and sha256"
            yield ("resources", key), f'resource "{key}" needs {needs}'
    for address, download in recipe.downloads.items():
        if bool(download.sha256) == bool(download.commit):
            yield ("downloads", address), "a download needs either sha256 or commit"


def _of_a_package(recipe: PinnedRecipe) -> Iterator[Problem]:
    build = recipe.build
    if build.driver == "script" and not build.run.strip():
        yield ("build", "driver"), 'the script driver needs "build.run"; add the commands that make the wheel'
    if build.driver != "script" and build.run.strip():
        yield ("build", "run"), '"build.run" is for the script driver; add "driver: script"'
    if recipe.downloads and build.network:
        yield ("downloads",), '"downloads" are for a build without a network; remove "build.network"'
    if recipe.downloads and build.driver == "cibuildwheel":
        yield ("downloads",), 'the cibuildwheel driver cannot be given "downloads"; use "driver: drop-in"'
    for pattern, library in recipe.licenses.libraries.items():
        if not (library.license and library.file):
            yield ("licenses", "libraries", pattern), f'library "{pattern}" needs both license and file'


def _of_a_library(recipe: PinnedLibrary) -> Iterator[Problem]:
    if not recipe.source.address:
        yield ("source",), 'a library needs a "source"; give it git, url, path or debian'
    if recipe.build.run.strip() and (recipe.build.options or recipe.build.system):
        yield ("build", "run"), '"build.run" takes the place of "options" and "system"; keep one or the other'
