"""Import every extension module of the standard library: `whole_python.py SPARES`. Exits 1 if one fails.

A Python from Debian testing was linked against a newer glibc than the image's. A module that this breaks is
replaced by its namesake from the folder SPARES, if CPython builds that one for the stable ABI.
"""

import importlib
import shutil
import sys
from pathlib import Path

STABLE_ABI = ("_uuid", "resource", "termios")
FOR_CPYTHONS_TESTS = ("_ctypes_test", "_test", "_xx", "xx")


def problem_with(name: str) -> str | None:
    try:
        importlib.import_module(name)
    except ImportError as error:
        return f"{name}: {error}"
    return None


def main(spares: Path) -> None:
    problems = []
    for file in sorted(Path(next(each for each in sys.path if each.endswith("lib-dynload"))).glob("*.so")):
        name = file.name.partition(".")[0]
        if name.startswith(FOR_CPYTHONS_TESTS) or not problem_with(name):
            continue
        for spare in spares.glob(f"{name}.*.so") if name in STABLE_ABI else ():
            shutil.copyfile(spare, file)
        problems.append(problem_with(name))
    sys.exit("\n".join(filter(None, problems)) or None)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
