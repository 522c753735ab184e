"""Twins of the `gcc` and `g++` drivers, for commands that only compile.

A cross driver looks for libraries in other places, so the image's own still links, and answers questions.
"""

import shutil
from contextlib import suppress
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, HOME, Mount
from builder.containers.facts import Image
from builder.containers.twin.compiler import Twin, TwinDiffersError, compare_both_ways, write_wrapper
from builder.containers.twin.table import twin_table

DRIVERS = f"{HOME}/drivers"

_NAMES = ("gcc", "g++")
_STAGES = ("cc1", "cc1plus", "as")
_PASSED = "passed"


def driver_mounts(engine: Engine, image: Image, twin: Twin) -> list[Mount]:
    """Empty unless the twins make the same objects as the image's drivers."""
    facts = image.facts
    stages = {name: facts.files.get(f"gcc:{name}") for name in _STAGES}
    if not all(stages.values()) or not set(_NAMES) <= facts.drivers.keys():
        return []

    def fill(folder: Path) -> None:
        (folder / "stages").mkdir()
        for name, path in stages.items():
            (folder / "stages" / name).symlink_to(str(path))
        for name in _NAMES:
            program = f"riscv64-linux-gnu-{name}-{twin_table().gcc_major}"
            twin.tools.adopt(Path(shutil.copy(twin.tools.folder / "usr/bin" / program, folder)))
            values = {
                "SHELL": f"{twin.tools.home}/usr/bin/bash",
                "FOLDER": DRIVERS,
                "NAME": name,
                "TWIN": program,
            }
            write_wrapper(folder / name, "driver-twin.sh", values)
        check, mounts = (
            ["sh", f"{GUEST.target}/twin/check/drivers.sh"],
            [*twin.mounts, Mount(folder, DRIVERS)],
        )
        ways = [[f"{DRIVERS}/{name}" for name in _NAMES], [facts.compilers[name] for name in _NAMES]]
        with suppress(TwinDiffersError):
            compare_both_ways(engine, image, [([*check, *drivers], mounts) for drivers in ways])
            (folder / _PASSED).touch()

    code = code_key(
        "containers/twin/drivers.py", "containers/data/driver-twin.sh", "guest/twin/check/drivers.sh"
    )
    folder = folder_once(
        engine.cache / "twins" / f"drivers-{key_of(twin.id, facts.drivers, code)[:16]}", fill
    )
    return [Mount(folder, DRIVERS)] if (folder / _PASSED).exists() else []
