"""How a library's build is started: its build system, the tools that this needs, and its variables."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from builder.containers.engine.container import GUEST
from builder.containers.job_folder import JOB
from builder.containers.spec import bash
from builder.errors import FailedError
from builder.guest.repair.expansion import expand_text
from builder.pipeline.environment.variables import SRC_DIR, expand
from builder.recipe.library import BuildSystem, PinnedLibrary

_MARKS: dict[BuildSystem, tuple[str, ...]] = {
    "cmake": ("CMakeLists.txt",),
    "meson": ("meson.build",),
    "autotools": ("configure", "configure.ac"),
}
# Position-independent, so that a static library can go into a module.
_FLAGS = dict.fromkeys(("CFLAGS", "CXXFLAGS", "FFLAGS"), "-O2 -fPIC")


def systems_in(folder: Path) -> list[BuildSystem]:
    return [system for system, marks in _MARKS.items() if any((folder / mark).is_file() for mark in marks)]


def system_of(recipe: PinnedLibrary, source: Path) -> BuildSystem | None:
    """None for a recipe with a script of its own."""
    if recipe.build.run.strip():
        return None
    for system in filter(None, [recipe.build.system, *systems_in(source / (recipe.source.subdir or "."))]):
        return system
    raise FailedError(
        f"the source of {recipe.label} is not for CMake, Meson or autotools",
        'give "build.run", a script that installs to $PREFIX; or set "source.subdir"',
    )


def tools_of(recipe: PinnedLibrary, source: Path) -> list[str]:
    """As requirements. The images have the other build systems."""
    return ["meson", "ninja"] if system_of(recipe, source) == "meson" or "meson" in recipe.build.run else []


def variables_of(recipe: PinnedLibrary, common: Mapping[str, str]) -> dict[str, str]:
    own = {"PWD": folder_of(recipe), "BUILD_DIR": f"{JOB}/build"}
    return expand(recipe.env, {**common, **_FLAGS, **own})


def folder_of(recipe: PinnedLibrary) -> str:
    """In the container."""
    return str(PurePosixPath(SRC_DIR, recipe.source.subdir or "."))


def command_of(recipe: PinnedLibrary, source: Path, env: Mapping[str, str]) -> list[str]:
    if system := system_of(recipe, source):
        options = [expand_text(option, env) for option in recipe.build.options]
        return ["sh", f"{GUEST.target}/building/library.sh", system, *options]
    return bash(recipe.build.run)
