"""Several files under one SONAME. Packing a wheel turns a library's symbolic links into copies."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "warning"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    hashes = {member.path: member.hash for member in wheel.members}
    needed = {name for _, elf in wheel.linked() for name in elf.linkage.needed}
    by_soname = defaultdict(list)
    for binary, elf in wheel.linked():
        if elf.linkage.soname:
            by_soname[elf.linkage.soname].append(binary.file)
    for soname, files in sorted(by_soname.items()):
        # Different files of one name that nothing links to are modules or plugins, which are opened by path.
        names = {posixpath.basename(file) for file in files}
        are_plugins = soname not in needed and len(names) == 1 and len(set(map(hashes.get, files))) > 1
        if len(files) < 2 or are_plugins:
            continue
        first, *others = sorted(files, key=lambda file: (posixpath.basename(file) != soname, file))
        yield Problem(
            first,
            f"shares the SONAME {soname} with {some_of(others)}: the wheel is larger for it, and a process "
            "that opens two of them has the library's state twice",
            f"a wheel cannot hold symbolic links, so pack only one file, named {soname}",
        )
