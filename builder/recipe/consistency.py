"""Faults that show only once a version's overrides are merged in."""

from collections.abc import Iterator

from packaging.version import Version

from builder.recipe.document import Location
from builder.recipe.model import PinnedRecipe, Recipe

Problem = tuple[Location, str]


def inconsistencies(recipe: Recipe) -> Iterator[Problem]:
    seen: dict[Version, str] = {}
    for version in recipe.versions:
        here = ("versions", version)
        if (first := seen.setdefault(Version(version), version)) != version:
            yield here, f'"{version}" and "{first}" are the same version; keep only one'
        pinned = recipe.at(version)
        if problem := _pin_problem(pinned):
            yield here, f'version "{version}" {problem}'
        for location, message in _field_problems(pinned):
            yield recipe.written_at(version, location), message


def _pin_problem(recipe: PinnedRecipe) -> str | None:
    if recipe.source.path:
        return None
    if recipe.source.git:
        return None if recipe.commit else 'has no pin; add commit: "<40 hex digits>"'
    if recipe.commit and not recipe.sha256:
        return 'pins a commit, but "source.git" is not set; set it, or pin the archive by sha256'
    return None if recipe.sha256 else 'has no pin; add sha256: "<the hash of the archive>"'


def _field_problems(recipe: PinnedRecipe) -> Iterator[Problem]:
    source, build = recipe.source, recipe.build
    if sum(map(bool, (source.git, source.url, source.path))) > 1:
        yield ("source",), '"source" takes one of git, url and path; remove the others'
    for key, resource in recipe.resources.items():
        as_git, as_url = (resource.git, resource.commit), (resource.url, resource.sha256)
        if not (all(as_git) and not any(as_url)) and not (all(as_url) and not any(as_git)):
            yield ("resources", key), f'resource "{key}" needs either git and commit, or url and sha256'
    if build.driver == "script" and not build.run.strip():
        yield ("build", "driver"), 'the script driver needs "build.run"; add the commands that make the wheel'
    if build.driver != "script" and build.run.strip():
        yield ("build", "run"), '"build.run" is for the script driver; add "driver: script"'
    for pattern, library in recipe.licenses.libraries.items():
        if not (library.license and library.file):
            yield ("licenses", "libraries", pattern), f'library "{pattern}" needs both license and file'
