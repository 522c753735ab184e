"""What coordination costs for 200 to 2,000 jobs with dependencies, on a real Dask scheduler with two workers.

Everything is real but the build, which only writes a tiny wheel and its record.
"""

import io
import pickle
import random
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from dataclasses import replace
from pathlib import Path

from builder.cache import key_of
from builder.disk import sha256_of
from builder.dispatch.dispatcher import open_dispatch
from builder.dispatch.names import select_builds
from builder.dispatch.queue import coordinate, queue_builds
from builder.fleet.options import ExecutorOptions
from builder.fleet.remote.dask import open_dask
from builder.fleet.remote.reply import BuildReply, collect
from builder.pipeline.events import Event, JobResult
from builder.pipeline.plan import Options
from builder.pipeline.recorder import Recorder
from builder.pythons import PLATFORM
from builder.record import Acceleration, FileHash, ImageUsed, Inputs, Tested
from builder.release.wheelhouse import deliver
from builder.workspace import open_workspace

SIZES = (200, 600, 2000)


def write_catalogue(root: Path, size: int) -> None:
    choose = random.Random(0)
    (root / "recipes").mkdir()
    for number in range(size):
        sdist = root / f"p{number}.tar.gz"
        with tarfile.open(sdist, "w:gz") as tar:
            tar.addfile(tarfile.TarInfo(f"p{number}/PKG-INFO"), io.BytesIO())
        needs = ", ".join(f"p{other}" for other in choose.sample(range(number), min(number, 3)))
        (root / f"recipes/p{number}.yaml").write_text(
            f"name: p{number}\nimage: debian\npythons: [cp313]\nsource: {{url: {sdist.name}}}\n"
            f'versions: {{"1.0": {{sha256: "{sha256_of(sdist)}"}}}}\nbuild: {{requires: [{needs}]}}\n'
        )


def trivial_build(packed: bytes) -> BuildReply:
    build = pickle.loads(packed).build
    with (
        tempfile.TemporaryDirectory() as folder,
        open_dispatch(open_workspace(Path(folder)), Options(), lambda _: None) as run,
    ):
        wheel = Path(folder, f"{build.recipe.name}-1.0-cp313-cp313-{PLATFORM}.whl")
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(f"{build.recipe.name}-1.0.dist-info/METADATA", "")
        recorder = Recorder(run, build, build.jobs[0])
        recorder.add(
            Inputs(key=key_of(build.label)),
            ImageUsed(name=build.image),
            Acceleration(used="exact"),
            Tested(python="cp313", cpu=None),
            FileHash(filename=wheel.name, sha256=sha256_of(wheel)),
        )
        record = recorder.ended("built")
        return collect(build.label, [recorder.close(record, [deliver(wheel, record, run.out)])], run.out)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(address: str, size: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_catalogue(Path(folder), size)
        workspace = replace(open_workspace(Path(folder)), cache=Path(folder, "cache"))
        events: list[Event] = []
        start, memory = time.perf_counter(), peak_megabytes()
        builds, _ = select_builds(workspace, [], Options(), everything=True, released=False)
        with open_dispatch(workspace, Options(), events.append) as run:
            run = replace(run, executor="dask")
            with open_dask(run, ExecutorOptions("dask", address), trivial_build) as executor:
                coordinate(run, queue_builds(run, builds), executor)
        seconds, memory = time.perf_counter() - start, peak_megabytes() - memory
        statuses = [event.record.status for event in events if isinstance(event, JobResult)]
        assert statuses == ["built"] * size and len(list(run.out.glob("*.whl"))) == size
    milliseconds, kilobytes = seconds / size * 1000, memory / size * 1024
    print(f"| {size} | {seconds:.1f} | {milliseconds:.1f} | {memory:.0f} | {kilobytes:.0f} |")


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.support.fleet import dask_cluster

    print(
        "| jobs | seconds | ms a job | growth, MB | kB a job |\n|--:|--:|--:|--:|--:|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as folder, dask_cluster(Path(folder)) as cluster:
        for name in ("one", "two"):
            cluster.add_worker(name, Path(folder, name, "cache"))
        cluster.await_workers("one", "two")
        for size in SIZES:
            # A process for each size, since a peak of memory never falls.
            subprocess.run([sys.executable, __file__, cluster.address, str(size)], check=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1], int(sys.argv[2]))
    else:
        main()
