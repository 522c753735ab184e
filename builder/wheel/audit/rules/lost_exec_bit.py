"""A program that pip would install without permission to run."""

import stat
from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.loader import is_command
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "error"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    programs = {binary.file for binary in wheel.binaries if binary.is_program}
    for member in wheel.members:
        if member.path not in programs and not (member.is_script and is_command(member.path)):
            continue
        if not member.mode & 0o111:
            yield Problem(
                member.path,
                f'is a program with mode {member.mode & 0o777:03o}: it fails with "Permission denied"',
                "chmod 755 it before the wheel is packed, and pack with a tool that keeps modes",
            )
        elif not stat.S_ISREG(member.mode):
            yield Problem(
                member.path,
                "is a program whose zip entry is not marked as a regular file, so pip ignores its mode "
                'and running it fails with "Permission denied"',
                "store the mode 0o100755 with it, as `wheel pack` does",
            )
