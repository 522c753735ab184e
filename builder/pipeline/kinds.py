"""Taking the driver's wheel, and holding it to the recipe's `build.kind`."""

import subprocess
import sys
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from builder.errors import FailedError
from builder.pipeline.journal import Journal
from builder.pipeline.workbench import Workbench
from builder.pythons import is_free_threaded, serves
from builder.wheel.reader import has_native_code
from builder.wheel.writer import retag

_RAW_PLATFORM = "linux_riscv64"


def take_wheel(bench: Workbench) -> Path:
    names = bench.folder.names("wheels", ".whl")
    if len(names) != 1:
        found = ", ".join(names) or "none"
        raise FailedError(
            f"the build must leave one wheel in $WHEEL_DIR, and left {found}", "check build.run"
        )
    wheel = bench.folder.copy_out(f"wheels/{names[0]}", bench.folder.private / "raw" / names[0])
    try:
        tags = parse_wheel_filename(wheel.name)[3]
    except InvalidWheelFilename as error:
        raise FailedError(str(error), "check build.run") from error
    if not has_native_code(wheel):
        raise FailedError(f"the build fell back to pure Python: {wheel.name} holds no riscv64 code")
    kind, out = bench.recipe.build.kind, bench.folder.private / "retagged"
    out.mkdir()
    if kind == "py3-none":
        return retag(wheel, out, python="py3", abi="none", platform=_RAW_PLATFORM)
    if any(tag.platform == "any" for tag in tags):
        raise FailedError(
            f"{wheel.name} holds native code but is tagged for any platform", "set build.kind: py3-none"
        )
    if kind == "abi3" and not is_free_threaded(bench.python) and not any(tag.abi == "abi3" for tag in tags):
        return retag(wheel, out, python=bench.python, abi="abi3")
    if not serves(wheel.name, bench.python):
        raise FailedError(
            f"{wheel.name} is not for {bench.python}, which built it", "check the project's wheel tags"
        )
    return wheel


def check_stable_abi(wheel: Path, journal: Journal) -> None:
    if not any(tag.abi == "abi3" for tag in parse_wheel_filename(wheel.name)[3]):
        return
    command = [sys.executable, "-I", "-m", "abi3audit", "--strict", "--verbose", str(wheel)]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    journal.write(done.stdout)
    if done.returncode:
        raise FailedError(
            f"abi3audit: {wheel.name} uses more than the stable ABI that its tag promises",
            "the log lists the symbols; define Py_LIMITED_API, or use build.kind: per-python",
        )
