"""Run auditwheel's repair and note which file each bundled library came from.

`repair.py TOOLS_DIR BUNDLED.json ARGUMENTS…`, where the arguments are auditwheel's.
"""

from __future__ import annotations

import importlib
import json
import sys
from pathlib import Path
from typing import Any


def main(tools: str, report: str, *arguments: str) -> int:
    sys.path.insert(0, tools)
    repair: Any = importlib.import_module("auditwheel.repair")
    copy_library = repair.copylib
    bundled = {}

    def copylib(source: Path, *rest: Any, **options: Any) -> Any:
        soname, path = copy_library(source, *rest, **options)
        bundled[Path(path).name] = str(source)
        return soname, path

    repair.copylib = copylib
    # Its SBOM is replaced later, and making it would start the emulated package manager.
    repair.create_sbom_for_wheel = lambda *_, **__: None
    # It guesses the C library from what a module needs, and a small abi3 module may need none.
    command: Any = importlib.import_module("auditwheel.main_repair")
    command.get_wheel_libc = lambda _: command.Libc.GLIBC
    sys.argv = ["auditwheel", *arguments]
    code = importlib.import_module("auditwheel.main").main()
    Path(report).write_text(json.dumps(bundled))
    return int(code or 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
