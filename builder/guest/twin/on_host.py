"""Run a script of the build's environment on the host-CPU Python: `on_host.py PREFIX SITE SCRIPT ARGUMENTS…`.

Whatever the script starts as `sys.executable` is the emulated interpreter, which answers for riscv64.
The script itself is not patched, and the import hooks are documented ones, so any Cython or Meson may come.
"""

import os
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
    try:
        runpy.run_path(script, run_name="__main__")
    except ImportError as error:
        # Nothing promises that source. If the module is missing there too, the emulated Python says so.
        notice = f"rvwheels: {script} stays emulated: an import fails on the host's Python ({error})"
        print(notice, file=sys.stderr, flush=True)
        os.execv(sys.executable, [sys.executable, script, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
