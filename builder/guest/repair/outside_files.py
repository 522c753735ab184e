"""The folders of data, plug-ins and certificates that a library names, and that were installed with it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

ABSOLUTE_PATH = re.compile(rb"(?<![\w./-])/(?:usr|lib|etc|var|job)[\w./+-]{3,200}")
# Folders that all packages share, and those whose files no library needs to work.
NOT_ITS_OWN = re.compile(
    r"/(usr|job/prefix)(/(share|libexec|lib|lib64|lib/[\w-]+-linux-gnu))?|/lib(64)?(/[\w-]+-linux-gnu)?"
    r"|/(usr|job/prefix)/(s?bin|include|share/(doc|info|man|locale|licenses|zoneinfo))(/.*)?"
    r"|.*/(pkgconfig|cmake|gconv)(/.*)?|/(etc|var)(/.*)?"
)
CERTIFICATES = re.compile(r"(certs?|ca-certificates|ca-bundle|tls-ca-bundle)(\.crt|\.pem)?")


def outside_files(
    library: Path, installed: Iterable[str], on_disk: Callable[[str], Path]
) -> list[tuple[str, str]]:
    """Each such path, with the name of its largest file. `installed` are the files that came with it."""
    content = library.read_bytes()
    if not content.startswith(b"\x7fELF"):  # data, which `repair.add` has put in the wheel
        return []
    files = [path for path in installed if on_disk(path).is_file() and not on_disk(path).samefile(library)]
    found = {}
    for path in sorted({os.path.normpath(os.fsdecode(each)) for each in ABSOLUTE_PATH.findall(content)}):
        name = PurePosixPath(path).name
        if CERTIFICATES.fullmatch(name) and on_disk(path).exists():
            found[path] = name
        elif not NOT_ITS_OWN.fullmatch(path):
            within = [file for file in files if f"{file}/".startswith(f"{path}/")]
            if within:
                found[path] = PurePosixPath(max(within, key=lambda file: on_disk(file).stat().st_size)).name
    return list(found.items())
