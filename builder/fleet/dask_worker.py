"""What runs inside a plain `dask worker`."""

import pickle
import platform
from pathlib import Path
from typing import Any

from distributed import get_worker

from builder import __version__
from builder.fleet.delivery import Delivery
from builder.fleet.worker import work


def _catalogue(worker: Any, run: str) -> Path:
    return Path(worker.local_directory, f"rvwheels-{run}.tar.gz")


def enrol(run: str, version: str, catalogue: bytes, dask_worker: Any) -> str:
    """Keep the run's recipes and patches, and tell the machine's architecture."""
    if version != __version__:
        raise RuntimeError(f"it has rvwheels {__version__}, not {version}")
    _catalogue(dask_worker, run).write_bytes(catalogue)
    return platform.machine()


def dismiss(run: str, dask_worker: Any) -> None:
    _catalogue(dask_worker, run).unlink(missing_ok=True)


def build(packed: bytes) -> Delivery:
    worker, parcel = get_worker(), pickle.loads(packed)
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        # Dask cannot stop a running task. It only marks one that nobody waits for any more.
        task = worker.state.tasks.get(key)
        return task is None or task.state != "executing" or worker.status.name.startswith("clos")

    return work(parcel, _catalogue(worker, parcel.run), worker.local_directory, is_cancelled)
