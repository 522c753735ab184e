"""A Git LFS pointer in place of the file that it stands for."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "error"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for member in wheel.members:
        if member.is_lfs_pointer:
            yield Problem(
                member.path,
                "is a Git LFS pointer: whatever reads it gets three lines of text, and not the data",
                "build from an sdist or a release archive that has the file, or name it under resources "
                "and copy it into place in build.before-all",
            )
