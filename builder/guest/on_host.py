"""Run a script of the build's environment on the host-CPU Python: `on_host.py PREFIX SITE SCRIPT ARGUMENTS…`.

Whatever the script starts as `sys.executable` is the emulated interpreter, which answers for riscv64.
"""

import runpy
import sys
from importlib.machinery import FileFinder, SourceFileLoader


def main(prefix: str, site: str, script: str, *arguments: str) -> None:
    def sources_only(folder: str) -> FileFinder:
        """The environment's extension modules are for riscv64, and Cython has the source of each."""
        if not folder.startswith(site):
            raise ImportError(folder)
        return FileFinder(folder, (SourceFileLoader, [".py"]))

    sys.path_hooks.insert(0, sources_only)
    sys.path_importer_cache.clear()
    sys.path.append(site)
    sys.executable = f"{prefix}/bin/python"
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
