"""The Go modules in a source tree, and the release of Go that they ask for."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

# Matches "go 1.24", "go 1.24.0" and "go 1.25rc1", and not "toolchain go1.24.4", which is only a wish.
_RELEASE = re.compile(rb"^[ \t]*go[ \t]+(1\.\d{1,3}(?:\.\d{1,3}|rc\d{1,2})?)\b", re.MULTILINE)
_WITHOUT_A_LINE = Version("1.16")
_LISTS_ALL_IT_NEEDS = Version("1.17")
_IGNORED_BY_GO = ("testdata", "vendor")


@dataclass(frozen=True)
class GoModule:
    folder: Path
    least: Version
    """The oldest Go that can build it."""

    @property
    def is_vendored(self) -> bool:
        return (self.folder / "vendor/modules.txt").is_file()

    @property
    def lists_all_it_needs(self) -> bool:
        """An older go.mod leads to everything that its dependencies' tests need."""
        return self.least >= _LISTS_ALL_IT_NEEDS


def least_release(go_mod: bytes) -> Version:
    found = _RELEASE.search(go_mod)
    return Version(found[1].decode()) if found else _WITHOUT_A_LINE


def modules_in(root: Path) -> list[GoModule]:
    """Outermost first."""
    modules = []
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if name not in _IGNORED_BY_GO and name[0] not in "._")
        file = Path(parent, "go.mod")
        if file.name in files and not file.is_symlink() and file.is_file():
            modules.append(GoModule(file.parent, least_release(file.read_bytes())))
    return modules
