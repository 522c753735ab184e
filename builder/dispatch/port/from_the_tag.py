"""An sdist that lacks files which its build needs: the version's tag is built in its place."""

import re
from collections.abc import Iterator

from packaging.metadata import parse_email
from packaging.version import Version

from builder.diagnosis.explain import missing_in
from builder.dispatch.port.clues import Clues
from builder.dispatch.port.loop import Lesson
from builder.dispatch.port.packages import SystemPackage
from builder.recipe.changes import changes_for
from builder.sources.index.repository import tagged_source

# How Python, CMake and Meson say it. A bare word is a program, and so not matched by the first.
_LACKING_FILE = re.compile(
    r"No such file or directory: '(?:/job/src/)?(?!/)([^'\n]*[./][^'\n]*)'"
    r"|'([^'\n]+)' doesn't match any files"
    r"|package directory '([^'\n]+)' does not exist"
    r"|(?:Cannot find source file:|The source directory)\s+\"?(?:/job/src/)?([^\s\"]+)"
    r"|add_subdirectory given source \"([^\"]+)\""
    r"|ERROR: (?:File|Nonexistent build file) '?([^\s']+)"
)


def for_lacking_files(clues: Clues) -> Iterator[Lesson]:
    """If the log names a file that neither the sdist nor any system package has."""
    lacking = [found[found.lastindex or 0] for found in _LACKING_FILE.finditer(clues.log_end)]
    for missing in missing_in(clues.log):
        is_a_file = missing.kind == "headers" and missing.is_sure
        if is_a_file and clues.finder.providing(missing.kind, missing.name) == SystemPackage():
            lacking.append(missing.name)
    for name in lacking[-1:]:
        yield from_the_tag(name, clues)


def for_lacking_code(clues: Clues) -> Lesson:
    """If a module needs a symbol that bears the project's own name, no library is going to have it."""
    own = clues.recipe.canonical_name.replace("-", "_")
    found = re.search(rf"undefined symbol: (_*{own}\w*)", clues.log_end, re.I)
    return from_the_tag(f"the code of {found[1]}", clues) if found else []


def from_the_tag(lacking: str, clues: Clues) -> Lesson:
    recipe, described = clues.recipe, clues.survey.root / "PKG-INFO"
    if recipe.source.kind != "sdist" or not described.is_file():
        return []
    reason, metadata = f"the sdist lacks {lacking}", parse_email(described.read_bytes())[0]
    tagged = tagged_source(recipe.canonical_name, Version(recipe.version), metadata, clues.workspace.cache)
    if isinstance(tagged, str):
        clues.remark(f"{reason}, and the version's tag cannot be built in its place: {tagged}")
        return []
    source = {"git": tagged.source.git, "submodules": "true"}
    return changes_for({"source": source, "commit": tagged.commit, "tag": tagged.tag, "sha256": ""}, reason)
