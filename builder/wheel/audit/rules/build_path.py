"""A path of the build that the wheel needs at run time, when it no longer exists."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from builder.wheel.audit.contents import BUILD_PATH, Contents
from builder.wheel.audit.elf import PT_LOAD, Elf
from builder.wheel.audit.rules import Expected, Problem
from builder.wheel.schemes import destination_of

SEVERITY = "error"

_SOURCE = re.compile(r"(?i)\.(c|cc|cpp|cxx|h|hh|hpp|hxx|inc|ipp|tcc|f|f90|s|rs|go|py[ix]?|px[di]|in|src)$")
"""`__FILE__` and its like name these, for messages."""
_SOURCE_TREES = ("/job/src/", "/project/")
_CHUNK = 1 << 22


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for member in wheel.members:
        if member.interpreter and BUILD_PATH.match(member.interpreter.encode()):
            yield Problem(
                member.path,
                f"starts with #!{member.interpreter}, which only the build had, so it cannot be run",
                "give it an interpreter that users have, with a patch",
            )
    named = [(member.path, path) for member in wheel.members for path in member.build_paths]
    named += [(binary.file, path) for binary, elf in wheel.linked() for path in _paths_in(elf)]
    if not named:
        return
    installed = {destination_of(member.path).path for member in wheel.members}
    data = {name for name in installed if not _SOURCE.search(name)}
    data_folders = {str(PurePosixPath(name).parent) for name in data if not _is_code(name)}
    code_folders = {str(PurePosixPath(name).parent) for name in installed if _is_code(name)}
    for file, path in sorted(named):
        # A package's folder in the source tree is a compiler's include path as often as not.
        folders = data_folders - code_folders if path.startswith(_SOURCE_TREES) else data_folders
        if tail := next((each for each in _tails(path) if each in data or each in folders), None):
            yield Problem(
                file,
                f"names {path}, which is where the build had the wheel's {tail}; no user has it there",
                "patch it to find that from its own place, or say under audit.allow why it is never read",
            )


def _is_code(name: str) -> bool:
    return bool(_SOURCE.search(name)) or name.endswith((".so", "/py.typed"))


def _tails(path: str) -> Iterator[str]:
    parts = PurePosixPath(path).parts
    for start in range(2, len(parts)):
        yield "/".join(parts[start:])


def _paths_in(elf: Elf) -> set[str]:
    """Only in what is loaded: debug sections are full of paths. Search paths have a rule of their own."""
    found: set[str] = set()
    for segment in elf.segments:
        if segment.type == PT_LOAD:
            end = min(segment.offset + segment.size, elf.data.size)
            for start in range(segment.offset, end, _CHUNK):
                # With an overlap, for a path that lies across two chunks.
                content = elf.data.read(start, min(_CHUNK + 4096, end - start))
                found.update(map(bytes.decode, BUILD_PATH.findall(content)))
    search_paths = f"{elf.linkage.rpath}:{elf.linkage.runpath}".split(":")
    return found - set(search_paths)
