"""backend.py with the same arguments, except that it leaves the project's METADATA in place of a wheel."""

from __future__ import annotations

import importlib
import os
import sys
import zipfile
from pathlib import Path
from typing import Any

TARGET = Path("/job/METADATA")


def write_metadata(backend: Any, request: dict[str, Any]) -> None:
    folder, settings = Path(os.environ["WHEEL_DIR"]), request["config_settings"] or None
    if hasattr(backend, "prepare_metadata_for_build_wheel"):
        name = backend.prepare_metadata_for_build_wheel(str(folder), settings)
        TARGET.write_bytes((folder / name / "METADATA").read_bytes())
        return
    print("rvwheels: this backend tells the version only by building a wheel", flush=True)
    FRONTEND.seed_temporary_names()  # so that the real build finds these objects in the compiler cache
    with zipfile.ZipFile(folder / backend.build_wheel(str(folder), settings)) as wheel:
        (name,) = (n for n in wheel.namelist() if n.count("/") == 1 and n.endswith(".dist-info/METADATA"))
        TARGET.write_bytes(wheel.read(name))


if __name__ == "__main__":
    FRONTEND: Any = importlib.import_module("backend")
    del sys.path[0], sys.modules["backend"]  # this folder's modules must not shadow the project's
    FRONTEND.build = write_metadata
    sys.exit(FRONTEND.main(*sys.argv[1:]))
