"""A real Dask cluster on loopback."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.engines import wait_until

DASK = Path(sys.executable).with_name("dask")


def statuses(outcome):
    return {job["name"]: job["status"] for job in outcome.json["jobs"]}


class DaskCluster:
    def __init__(self, folder):
        self.folder = folder
        self.processes = {}
        self.address = None

    def start(self, name, *arguments, env=None):
        home = self.folder / name
        home.mkdir(parents=True, exist_ok=True)
        with (home / "log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                [DASK, *arguments, "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
                cwd=home,
                env=os.environ | (env or {}),
                stdout=log,
                stderr=log,
            )

    def add_worker(self, name, cache, **env):
        flags = ["--no-nanny", "--nthreads=1", f"--local-directory={self.folder / name}"]
        self.start(name, "worker", self.address, *flags, env={"RVWHEELS_CACHE": str(cache)} | env)

    def await_workers(self, *names):
        wait_until(lambda: all("Registered to" in (self.folder / name / "log").read_text() for name in names))

    def logs_of(self, name, package):
        """The logs of what this worker is building now."""
        while True:
            with suppress(FileNotFoundError):  # a worker has just removed a finished job's folder
                return list(
                    self.folder.glob(
                        f"{name}/*/worker-*/rvwheels-*/*/*/*/*/*/.rvwheels/runs/*/{package}-*.log"
                    )
                )


@contextmanager
def dask_cluster(folder):
    cluster, file = DaskCluster(folder), folder / "scheduler.json"
    try:
        cluster.start("scheduler", "scheduler", "--port=0", f"--scheduler-file={file}")
        wait_until(lambda: file.is_file() and file.read_text().rstrip().endswith("}"))
        cluster.address = json.loads(file.read_text())["address"]
        yield cluster
    finally:
        for process in cluster.processes.values():
            process.kill()
            process.wait()
