"""Make the tests import the installed wheel where the source tree has a copy of the same package.

A .pth file starts this in every interpreter of the test environment.
"""

from __future__ import annotations

import atexit
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

SITE = __file__.rpartition("/")[0]


class InstalledFirst:
    def __init__(self, names: list[str], trees: tuple[str, ...]) -> None:
        self.names = set(names)
        self.trees = trees

    def is_copy(self, file: str | None) -> bool:
        return file is not None and os.path.realpath(file).startswith(self.trees)

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        usual = PathFinder.find_spec(name, path) if name in self.names else None
        if usual is None or not usual.has_location or not self.is_copy(usual.origin):
            return None
        return PathFinder.find_spec(name, ["/".join([SITE, *name.split(".")[:-1]])])

    def fail_if_bypassed(self) -> None:
        """Loading a file by its path, as pytest's importlib mode does, asks no finder."""
        for name in sorted(self.names & sys.modules.keys()):
            if self.is_copy(file := getattr(sys.modules[name], "__file__", None)):
                sys.stdout.flush()
                problem = f"the tests imported {name} from {file}, not from the installed wheel"
                os.write(2, f"\nrvwheels: error: {problem}\n".encode())
                os._exit(1)


def enable(names: list[str], trees: tuple[str, ...]) -> None:
    finder = InstalledFirst(names, trees)
    sys.meta_path.insert(0, finder)  # type: ignore[arg-type]
    atexit.register(finder.fail_if_bypassed)
