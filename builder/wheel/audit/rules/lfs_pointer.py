"""A Git LFS pointer in place of the file that it stands for."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "warning"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    if pointers := [member.path for member in wheel.members if member.is_lfs_pointer]:
        others = f" (and so for {some_of(pointers[1:])})" if pointers[1:] else ""
        yield Problem(
            pointers[0],
            f"is a Git LFS pointer{others}: whatever reads it gets three lines of text, and not the data",
            "build from an sdist or a release archive that has the file, or name it under resources "
            "and copy it into place in build.before-all",
        )
