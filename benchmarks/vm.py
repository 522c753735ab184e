"""How much longer an import test takes in the virtual machine than in a container: `nox -s bench -- vm`."""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

from builder.record import read_record
from tests.support.cli import rvwheels
from tests.support.cross_wheels import CrossWheel

RUNS = 3


def step_seconds(wheel: Path, machine: str) -> float:
    """The whole test step: installing the wheel, starting the machine, and the import."""
    options = ["--image=debian", "--python=cp313", f"--test-machine={machine}", "--json"]
    (result,) = rvwheels("test", wheel, *options, cwd=wheel.parent).json["tests"]
    record = read_record(Path(result["log"]).with_suffix(".record.json"))
    return next(step.seconds for step in record.steps if step.name == "test")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        made = CrossWheel(Path(folder))
        made.module("demo.core")
        built = made.write()
        # The median leaves out a first run that has to fetch QEMU and the kernel.
        container, vm = (
            statistics.median(step_seconds(built, machine) for _ in range(RUNS))
            for machine in ("container", "vm")
        )
    print(f"container {container:.1f} s, virtual machine {vm:.1f} s: {vm / container:.1f} times as long")
