"""Run a script of the build's environment on the host-CPU Python: `on_host.py PREFIX SITE SCRIPT ARGUMENTS…`.

Whatever the script starts as `sys.executable` is the emulated interpreter, which answers for riscv64.
The script itself is not patched, and the import hooks are documented ones, so any Cython or Meson may come.
"""

import os
import runpy
import sys
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, SourceFileLoader
from types import SimpleNamespace
from typing import NoReturn


def refuse(reason: str) -> NoReturn:
    raise ImportError(f"it {reason}")


def main(prefix: str, site: str, script: str, *arguments: str) -> None:
    def without_riscv64_code(folder: str) -> FileFinder:
        """Of an extension module's names, only the first tells which CPU it is for."""
        if not folder.startswith(site):
            raise ImportError(folder)
        return FileFinder(folder, (ExtensionFileLoader, EXTENSION_SUFFIXES[:1]), (SourceFileLoader, [".py"]))

    sys.path.insert(0, __file__.rpartition("/")[0])
    # f2py asks for the size of a pointer.
    __import__("numpy_stand_in").enable(prefix, refuse, intp=lambda: SimpleNamespace(itemsize=8))
    del sys.path[0]
    sys.path_hooks.insert(0, without_riscv64_code)
    sys.path_importer_cache.clear()
    sys.path.append(site)
    sys.executable = f"{prefix}/bin/python"
    sys.argv = [script, *arguments]
    try:
        runpy.run_path(script, run_name="__main__")
    except ImportError as error:
        # Nothing promises a source or a twin of each module. A missing one fails again there.
        notice = f"rvwheels: {script} stays emulated: an import fails on the host's Python ({error})"
        print(notice, file=sys.stderr, flush=True)
        os.execv(sys.executable, [sys.executable, script, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
