"""Telling which untracked files of a folder are left over from other work, and so no part of a build.

The names are in leftovers.toml. Any other untracked file may be package data or generated code.
"""

import fnmatch
import os
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from builder.disk import listed

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
_ELF_MACHINE = re.compile(rb"\x7fELF[\x01\x02]\x01\x01.{11}(..)", re.S)
_HOST_MACHINES = {3, 62, 183}
"""ELF's numbers for i386, x86_64 and aarch64."""
_ARCHIVE = b"!<arch>\n"
_ARCHIVE_INDEX = 16 << 20
"""How far into a static library its first object is looked for."""
_CONFIGURED = ("config.status", "CMakeCache.txt")
_MAKEFILES = ("Makefile", "build.ninja", "cmake_install.cmake", "libtool", ".deps", ".libs")
_TEMPLATES = (".in", ".cmake", ".cmake.in")


def _ending_in(globs: Iterable[str]) -> re.Pattern[str]:
    """One expression for all: a large checkout has a hundred thousand untracked files."""
    escaped = (re.escape(glob).replace(r"\*", "[^/]*").replace(r"\?", "[^/]") for glob in globs)
    return re.compile(rf"(?:^|/)(?:{'|'.join(escaped)})\Z")


_ALWAYS = _ending_in(_TABLE["always"])
_MARKERS = _ending_in(_TABLE["markers"])
_IGNORED = _ending_in(_TABLE["ignored"]["anywhere"])
_IGNORED_OUTSIDE_PACKAGES = _ending_in(_TABLE["ignored"]["outside-packages"])


def is_leftover(root: Path, name: str, *, is_ignored: bool) -> bool:
    """`name` is a file in `root` that git does not track, or a folder in which it tracks nothing."""
    path = root / name
    if _ALWAYS.search(name) or (path.is_dir() and _is_a_tools_folder(root, name)):
        return True
    if not is_ignored:
        return False
    above = [root / folder for folder in Path(name).parents]
    if _IGNORED_OUTSIDE_PACKAGES.search(name) and not _any_holds(above, "__init__.py"):
        return True
    return bool(_IGNORED.search(name)) or _is_configured(path, above) or _is_for_a_host(path)


def _is_a_tools_folder(root: Path, name: str) -> bool:
    for neighbour, globs in _TABLE["beside"].items():
        for glob in globs:
            if fnmatch.fnmatchcase(f"/{name}", f"*/{glob}"):
                folder = (root / name).parents[glob.count("/")]
                if (folder / neighbour).is_file():
                    return True
    with suppress(PermissionError):  # whoever reads the folder next says so
        inside = [path.name for path in listed(root / name)]
        return any(map(_MARKERS.search, inside)) and set(inside).isdisjoint(_TABLE["sources"])
    return False


def _any_holds(folders: Iterable[Path], *names: str) -> bool:
    return any(os.path.lexists(folder / name) for folder in folders for name in names)


def _is_configured(path: Path, above: list[Path]) -> bool:
    """Whether `configure` or CMake, run inside the sources, wrote it for the host."""
    templates = (path.name + suffix for suffix in _TEMPLATES)
    could_be = path.name in _MAKEFILES or _any_holds([path.parent], *templates)
    return could_be and _any_holds(above, *_CONFIGURED)


def _is_for_a_host(path: Path) -> bool:
    """Whether it is an object, a library or a program for a host's CPU, or a link to one."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(20)
        if start.startswith(_ARCHIVE):
            found = _ELF_MACHINE.search(file.read(_ARCHIVE_INDEX))
        else:
            found = _ELF_MACHINE.match(start)
    return found is not None and int.from_bytes(found[1], "little") in _HOST_MACHINES
