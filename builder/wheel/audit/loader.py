"""Where a wheel's files land when it is installed, and what the dynamic loader then finds."""

import posixpath
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from builder.wheel.audit.binaries import Binary
from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import Linkage
from builder.wheel.schemes import destination_of

_PREFIX = "/\0prefix"  # no run path can spell this out, so only $ORIGIN leads into the wheel
_SITE = f"{_PREFIX}/lib/python/site-packages"
_SCHEMES = {"platlib": _SITE, "purelib": _SITE, "scripts": f"{_PREFIX}/bin", "data": _PREFIX}
_ORIGIN = re.compile(r"^\$(?:ORIGIN\b|\{ORIGIN\})")
_VERSIONED_SITE = re.compile(f"^{_PREFIX}/lib(?:64)?/python3\\.\\d+t?/site-packages")


@dataclass(frozen=True)
class Process:
    """What loading one program, module or free-standing library brings in."""

    loaded: Mapping[Binary, Linkage]
    outside: tuple[tuple[Binary, str], ...]
    """Each library that the wheel does not supply, with the file that needs it."""


def installed_path(file: str) -> str:
    scheme, path = destination_of(file)
    folder = _SCHEMES.get(scheme, f"{_PREFIX}/include") if scheme else _SITE
    return _normal(f"{folder}/{path}")


def is_command(file: str) -> bool:
    """Whether the file is installed on the PATH."""
    return posixpath.dirname(installed_path(file)) == _SCHEMES["scripts"]


def run_path_to(library: str, user: str) -> str:
    """The run path by which the file `user` would find the file `library`."""
    route = posixpath.relpath(*(posixpath.dirname(installed_path(file)) for file in (library, user)))
    return "$ORIGIN" if route == "." else f"$ORIGIN/{route}".replace("python/site-p", "python3.X/site-p")


def processes(wheel: Contents) -> Iterator[Process]:
    """A library that another file loads is judged only there, since it may rely on that file's run path."""
    linkages = {binary: elf.linkage for binary, elf in wheel.linked()}
    installed = {installed_path(binary.file): binary for binary in linkages}
    needed = {posixpath.basename(name) for linkage in linkages.values() for name in linkage.needed}
    reached: set[Binary] = set()
    for root in sorted(linkages, key=lambda binary: posixpath.basename(binary.file) in needed):
        if root not in reached:
            process = _load(root, linkages, installed)
            reached.update(process.loaded)
            yield process


def _load(root: Binary, linkages: Mapping[Binary, Linkage], installed: Mapping[str, Binary]) -> Process:
    """Breadth first, as glibc does: DT_RPATH passes down the chain of loaders, DT_RUNPATH does not."""
    loaded, names, outside = {root: linkages[root]}, {linkages[root].soname}, []
    queue = deque([(root, list[str]())])
    while queue:
        binary, inherited = queue.popleft()
        linkage, origin = linkages[binary], posixpath.dirname(installed_path(binary.file))
        if linkage.runpath is None:
            folders = inherited = _expand(linkage.rpath, origin) + inherited
        else:
            folders = _expand(linkage.runpath, origin)
        for name in linkage.needed:
            if name in names:
                continue
            paths = _expand(name, origin) if "/" in name else (f"{folder}/{name}" for folder in folders)
            found = next((installed[path] for path in paths if path in installed), None)
            if found is None:
                outside.append((binary, name))
                continue
            names |= {name, linkages[found].soname}
            if found not in loaded:
                loaded[found] = linkages[found]
                queue.append((found, inherited))
    return Process(loaded, tuple(outside))


def _expand(run_path: str | None, origin: str) -> list[str]:
    matches = filter(None, map(_ORIGIN.match, (run_path or "").split(":")))
    return [_normal(origin + match.string[match.end() :]) for match in matches]


def _normal(path: str) -> str:
    return _VERSIONED_SITE.sub(_SITE, posixpath.normpath(path))
