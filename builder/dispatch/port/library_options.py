"""How to build a library for a wheel, read from its source: its build system, and what to turn off."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from builder.pipeline.libraries.commands import systems_in
from builder.recipe.library import BuildSystem
from builder.sources.build_scripts import build_scripts

_OFF = {
    # Matches BUILD_EXAMPLES and tiff-docs, but not WITH_LATEST_API.
    r"(tests?|testing|examples?|samples?|demos?|docs?|documentation|doxygen|man(pages)?|bench\w*|fuzz\w*)": (
        "a wheel has no use for it"
    ),
    r"plug-?in-(loading|support)|(dynamic|loadable)-(plug-?ins?|modules?)|\w+-plugin": (
        "a wheel has no folder of plug-ins"
    ),
    r"python\d?|java|perl|introspection|vapi": "only the library itself is needed",
}
_NEGATED = re.compile(r"(?:^|-)(?:no|disable|skip|without)-")
_DECLARED: dict[BuildSystem, tuple[str, str]] = {
    # option(WITH_EXAMPLES "Build them" ON), unless that is OFF already.
    "cmake": (r".*(CMakeLists\.txt|\.cmake)", r"(?im)^\s*option\s*\(\s*([\w-]+)\s+(?![^)]*\bOFF\s*\))"),
    "meson": (r"meson(\.options|_options\.txt)", r"option\(\s*'([\w-]+)',\s*type\s*:\s*'(boolean|feature)'"),
    "autotools": (r"configure\.ac", r"AC_ARG_ENABLE\(\s*\[?([\w-]+)"),
}


def system_for(source: Path, build_depends: Sequence[str]) -> BuildSystem | None:
    """The one that Debian builds it with, where the source has several."""
    present = systems_in(source)
    for system in ("meson", "cmake"):
        if system in build_depends and system in present:
            return system
    return "autotools" if "autotools" in present else next(iter(present), None)


def options_for(source: Path, system: BuildSystem) -> dict[str, str]:
    """Each with its reason."""
    options = {}
    for name, kind in _declared(source, system):
        words = name.lower().replace("_", "-")
        for pattern, reason in _OFF.items():
            if re.search(rf"(?:^|-)(?:{pattern})(?:-|$)", words) and not _NEGATED.search(words):
                options[_turning_off(system, name, kind)] = reason
    return options


def _declared(source: Path, system: BuildSystem) -> Iterator[tuple[str, str]]:
    """Each switch, with Meson's type for it."""
    files, declaration = _DECLARED[system]
    for path, text in build_scripts(source).items():
        if re.fullmatch(files, path):
            for found in re.finditer(declaration, text):
                yield found[1], found[2] if system == "meson" else ""


def _turning_off(system: BuildSystem, name: str, kind: str) -> str:
    if system == "autotools":
        return f"--disable-{name}"
    if system == "cmake":
        return f"-D{name}=OFF"
    return f"-D{name}=disabled" if kind == "feature" else f"-D{name}=false"
