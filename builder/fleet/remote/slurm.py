"""Builds as Slurm jobs, through submitit. The workspace lies on a file system that the nodes share."""

import math
import os
import pickle
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import submitit
from filelock import FileLock, Timeout
from submitit.core.utils import FailedJobError

from builder.cache import key_of, lock_for
from builder.containers.engine.emulation import is_native
from builder.disk import listed, write_atomically
from builder.errors import InputError, NotReadyError, RvwheelsError
from builder.fleet.options import ExecutorOptions
from builder.fleet.remote.executor import Arrival, RemoteExecutor
from builder.fleet.remote.reply import BuildReply, receive
from builder.fleet.remote.request import BuildRequest, pack_catalogue
from builder.fleet.remote.worker import require_same_code, work
from builder.pipeline.events import Message
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.recipe.values import bytes_of, seconds_of
from builder.store.code import worker_code
from builder.workspace import Settings

_SETUP_MINUTES = 30
"""Beyond `limits.timeout`, whose clock starts after the source and the image are there."""
_QUEUE_SECONDS = 5
_LATE_FILE_SECONDS = 20
"""A shared file system may show a job's last file only after the job has left the queue."""
_STOP_SECONDS = 20


def job_parameters(settings: Settings, options: Options, build: PlannedBuild) -> dict[str, Any]:
    limits = build.recipe.limits
    minutes = math.ceil(seconds_of(limits.timeout) / 60) + _SETUP_MINUTES
    most = math.ceil(seconds_of(settings.slurm_time) / 60) if settings.slurm_time else minutes
    memory, cores = limits.memory or settings.slurm_memory, options.cores or settings.slurm_cores
    return {
        "partition": (limits.native and settings.slurm_native_partition) or settings.slurm_partition,
        "account": settings.slurm_account,
        "time": min(minutes, most),
        "mem": f"{math.ceil(bytes_of(memory) / 2**20)}M" if memory else None,
        "cpus_per_task": min(cores, limits.jobs or cores),
        "comment": build.label.replace(" ", "=="),
    }


def run_job(request: bytes, code: str, folder: Path, answer: Path) -> None:
    """On the node. The answer is a file of our own, so that a later run can still take it in."""
    outcome: BuildReply | RvwheelsError
    try:
        require_same_code(code)  # first: other code may not be able to unpickle the request
        outcome = work(pickle.loads(request), folder / "catalogue", None, (folder / "stop").exists)
    except RvwheelsError as error:
        outcome = error
    write_atomically(answer, pickle.dumps(outcome))


@contextmanager
def open_slurm(run: Run, choice: ExecutorOptions) -> Iterator[RemoteExecutor]:
    for program in ("sbatch", "srun", "squeue", "scancel"):
        if not shutil.which(program):
            raise NotReadyError(f"--executor slurm needs {program}", "run it on a login node of the cluster")
    runs = run.workspace.state / "slurm"
    if "%" in str(runs):
        raise InputError(f"{run.workspace.root}: Slurm cannot write to a path with a percent sign")
    folder = runs / run.id
    with lock_for(runs):
        _clear_stale_runs(run, runs)
        folder.mkdir(mode=0o700, parents=True)  # a request holds the logins of indexes
        alive = FileLock(folder / "lock")
        alive.acquire()
    try:
        write_atomically(folder / "catalogue", pack_catalogue(run.workspace))
        with RemoteExecutor(run, choice, _Slurm(run, folder)) as remote:
            yield remote
    finally:
        try:
            _wind_up(run, folder)
        finally:
            alive.release()


def _slurm(*command: str) -> str:
    # These would narrow or widen what the command acts on.
    env = {key: value for key, value in os.environ.items() if not key.startswith(("SQUEUE_", "SCANCEL_"))}
    done = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    if done.returncode:
        raise NotReadyError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _job_name(run: Run, run_id: str) -> str:
    return f"rvwheels-{key_of(run.workspace.root)[:12]}-{run_id}"


def _queue() -> list[list[str]]:
    """The id and name of each of this user's jobs. Not `sacct`: many clusters keep no accounts."""
    listing = _slurm("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%i %j")
    return [[*line.partition(" ")[::2]] for line in listing.splitlines()]


def _cancel(name: str, *filters: str) -> None:
    _slurm("scancel", f"--user={os.getuid()}", f"--name={name}", *filters)


def _is_alive(folder: Path) -> bool:
    try:
        if folder.is_dir():
            with FileLock(folder / "lock", timeout=0):
                pass
    except Timeout:
        return True
    return False


def _clear_stale_runs(run: Run, runs: Path) -> None:
    """Those of this workspace whose coordinator is gone."""
    prefix = _job_name(run, "")
    queued = {name.removeprefix(prefix) for _, name in _queue() if name.startswith(prefix)}
    for run_id in sorted(queued | {folder.name for folder in listed(runs) if folder.is_dir()}):
        if not _is_alive(runs / run_id):
            if run_id in queued:
                run.report(Message(f"cancelling the stale Slurm jobs of run {run_id}"))
            _wind_up(run, runs / run_id)


def _wind_up(run: Run, folder: Path) -> None:
    """Cancel a run's jobs, and keep as stored results the answers that nobody has taken in."""
    name = _job_name(run, folder.name)

    def has_jobs() -> bool:
        return any(other == name for _, other in _queue())

    if has_jobs():
        try:
            _cancel(name, "--state=PENDING")
            # Slurm would signal the container engine too, which then cannot remove the build's containers.
            write_atomically(folder / "stop", "")
            deadline = time.monotonic() + _STOP_SECONDS
            while has_jobs() and time.monotonic() < deadline:
                time.sleep(1)
        finally:
            _cancel(name)
    for answer in listed(folder, "*.answer"):
        with suppress(RvwheelsError):
            if isinstance(outcome := _read(answer), BuildReply):
                receive(replace(run, id=folder.name, options=Options()), outcome, to_wheelhouse=False)
    shutil.rmtree(folder, ignore_errors=True)


def _read(answer: Path) -> BuildReply | RvwheelsError:
    try:
        outcome: BuildReply | RvwheelsError = pickle.loads(answer.read_bytes())
    except Exception as error:  # damaged bytes can raise nearly anything
        return NotReadyError(f"the job's answer cannot be read: {error!r}", "build again")
    return outcome


class _Slurm:
    def __init__(self, run: Run, folder: Path) -> None:
        self._run = run
        self._settings = run.workspace.settings
        self._folder = folder
        self._jobs: dict[str, Any] = {}
        self._gone_since: dict[str, float] = {}
        self._asked_at = time.monotonic()

    def has_room(self, native: bool) -> bool:
        return len(self._jobs) < self._settings.slurm_max_jobs

    def why_not_native(self) -> str | None:
        if self._settings.slurm_native_partition or is_native():
            return None
        return 'limits.native asks for riscv64 nodes, and the setting "slurm-native-partition" names none'

    def send(self, request: BuildRequest) -> None:
        label = request.build.label
        wanted = job_parameters(self._settings, request.options, request.build)
        executor = submitit.SlurmExecutor(
            self._folder / key_of(label)[:16], max_pickle_size_gb=math.inf, python=self._settings.slurm_python
        )
        executor.update_parameters(
            job_name=_job_name(self._run, self._run.id), stderr_to_stdout=True, signal_delay_s=30, **wanted
        )
        request = replace(request, options=replace(request.options, cores=wanted["cpus_per_task"]))
        try:
            self._jobs[label] = executor.submit(
                run_job, pickle.dumps(request), worker_code(), self._folder, self._answer(label)
            )
        except (FailedJobError, submitit.core.utils.FailedSubmissionError) as error:
            raise NotReadyError(f"Slurm refused the job: {error}", "check the slurm-* settings") from error

    def arrivals(self) -> list[Arrival]:
        found: list[Arrival] = []
        for label in [label for label in self._jobs if self._answer(label).exists()]:
            found.append((label, _read(self._answer(label))))
            self._answer(label).unlink()
        if not found:
            time.sleep(0.5)
            found = [(label, self._lost(label)) for label in self._long_gone()]
        for label, _ in found:
            del self._jobs[label]
        return found

    def _answer(self, label: str) -> Path:
        return self._folder / f"{key_of(label)[:16]}.answer"

    def _long_gone(self) -> list[str]:
        """Slurm itself puts the job of a lost node back in the queue, so that one is never gone."""
        now = time.monotonic()
        if now - self._asked_at < _QUEUE_SECONDS:
            return []
        self._asked_at = now
        try:
            queued = {job_id for job_id, _ in _queue()}
        except NotReadyError as error:
            self._run.report(Message(f"warning: {error.message}"))  # jobs outlive a controller's restart
            return []
        gone = [label for label, job in self._jobs.items() if job.job_id not in queued]
        self._gone_since = {label: self._gone_since.get(label, now) for label in gone}
        late = [label for label in gone if now - self._gone_since[label] > _LATE_FILE_SECONDS]
        return [label for label in late if not self._answer(label).exists()]

    def _lost(self, label: str) -> RvwheelsError:
        job, output = self._jobs[label], "it left no output: is the workspace on a shared file system?"
        with suppress(OSError):
            output = job.paths.stdout.read_text(errors="replace")[-2000:].strip()
        return NotReadyError(f"Slurm job {job.job_id} ended without a result\n{output}")
