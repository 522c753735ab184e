"""Builds on the workers of a Dask scheduler. No file system is shared."""

import logging
import pickle
import platform
import queue
import secrets
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, Security, get_worker
from distributed.comm import get_address_host_port

from builder.errors import InputError, NotReadyError, RvwheelsError
from builder.fleet.options import ExecutorOptions
from builder.fleet.remote.executor import Arrival, RemoteExecutor
from builder.fleet.remote.reply import BuildReply
from builder.fleet.remote.request import BuildRequest, pack_catalogue
from builder.fleet.remote.worker import require_same_code, work
from builder.pipeline.events import Message
from builder.pipeline.run import Run
from builder.recipe.values import seconds_of
from builder.store.code import worker_code

_CONNECT_SECONDS = 10
_LOOK_SECONDS = 1


def _catalogue(worker: Any, run: str) -> Path:
    return Path(worker.local_directory, f"rvwheels-{run}.tar.gz")


def enrol(run: str, code: str, catalogue: bytes, dask_worker: Any) -> str:
    """Keep the run's recipes and patches, and tell the machine's architecture."""
    require_same_code(code)
    _catalogue(dask_worker, run).write_bytes(catalogue)
    return platform.machine()


def dismiss(run: str, dask_worker: Any) -> None:
    _catalogue(dask_worker, run).unlink(missing_ok=True)


def build_on_worker(packed: bytes) -> BuildReply:
    """This, `enrol` and `dismiss` run inside a plain `dask worker`."""
    worker, request = get_worker(), pickle.loads(packed)
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        # Dask cannot stop a running task. It only marks one that nobody waits for any more.
        task = worker.state.tasks.get(key)
        return task is None or task.state != "executing" or worker.status.name.startswith("clos")

    return work(request, _catalogue(worker, request.run), worker.local_directory, is_cancelled)


@dataclass
class _Submission:
    packed: bytes
    native: bool
    future: Any = None
    allowed: set[str] = field(default_factory=set)
    stranded_since: float | None = None


def _check_address(address: str) -> None:
    """A client that refuses these itself hangs, and then prints a traceback."""
    get_address_host_port(address)
    security, uses_tls = Security(), address.startswith("tls://")
    if uses_tls and security.get_connection_args("client")["ssl_context"] is None:
        raise InputError(f"{address} needs a certificate", "set the DASK_DISTRIBUTED__COMM__TLS__* variables")
    if security.require_encryption and not uses_tls:
        raise InputError(
            f"Dask's settings require encryption, and {address} has none", "write tls://HOST:PORT"
        )


@contextmanager
def open_dask(
    run: Run, choice: ExecutorOptions, task: Callable[[bytes], BuildReply] = build_on_worker
) -> Iterator[RemoteExecutor]:
    # Dask would print tracebacks for what is reported here in a line.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", "Sending large graph")
    try:
        _check_address(choice.scheduler or "")
        client = Client(choice.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"--scheduler {choice.scheduler}: {error}", "write tcp:// or tls://HOST:PORT"
        ) from error
    except (OSError, RuntimeError) as error:
        raise NotReadyError(
            f"cannot reach the Dask scheduler at {choice.scheduler}: {error}",
            "check that `dask scheduler` runs there, and for tls:// the certificates",
        ) from error
    try:
        with RemoteExecutor(run, choice, _Dask(run, client, task)) as remote:
            yield remote
    finally:
        with suppress(Exception):
            if client.status == "running":
                client.run(dismiss, run.id, on_error="ignore", callback_timeout=5)
        client.close()  # which releases every task, and so stops its build


class _Dask:
    """Dask is given one build for each worker, so that the most urgent one is always the next to start."""

    def __init__(self, run: Run, client: Any, task: Callable[[bytes], BuildReply]) -> None:
        self._run = run
        self._client = client
        self._task = task
        self._catalogue = pack_catalogue(run.workspace)
        self._patience = seconds_of(run.workspace.settings.worker_wait)
        self._workers: dict[str, str | None] = {}
        """Each address and its architecture; None for a worker that cannot be used."""
        self._submissions: dict[str, _Submission] = {}
        self._ended: queue.SimpleQueue[tuple[str, Any, BuildReply | RvwheelsError]] = queue.SimpleQueue()
        self._seen_native = False
        self._looked_at = self._staffed_at = time.monotonic()
        self._look()
        if not self._usable(False):
            run.report(Message("waiting for a Dask worker"))
        while not self._usable(False):
            time.sleep(_LOOK_SECONDS / 4)
            self._look()

    def has_room(self, native: bool) -> bool:
        if native and self.why_not_native():
            return True  # to be skipped
        busy = sum(submission.native or not native for submission in self._submissions.values())
        return busy < max(1, len(self._usable(native)))

    def why_not_native(self) -> str | None:
        return None if self._seen_native else "limits.native asks for a riscv64 worker"

    def send(self, request: BuildRequest) -> None:
        submission = _Submission(pickle.dumps(request), request.build.recipe.limits.native)
        self._submissions[request.build.label] = submission
        self._submit(request.build.label, submission)

    def arrivals(self) -> list[Arrival]:
        if time.monotonic() - self._looked_at > _LOOK_SECONDS:
            self._look()
        with suppress(queue.Empty):
            label, future, outcome = self._ended.get(timeout=_LOOK_SECONDS)
            if label in self._submissions and self._submissions[label].future is future:
                self._require_scheduler(unless=isinstance(outcome, BuildReply))
                del self._submissions[label]
                if future is not None:
                    future.release()
                return [(label, outcome)]
        return []

    def _usable(self, native: bool) -> set[str]:
        return {at for at, kind in self._workers.items() if kind and (kind == "riscv64" or not native)}

    def _submit(self, label: str, submission: _Submission) -> None:
        submission.allowed = self._usable(submission.native)
        if submission.allowed:
            key = f"rvwheels-{label.replace(' ', '-')}-{secrets.token_hex(8)}"
            submission.stranded_since = None
            submission.future = self._client.submit(
                self._task,
                submission.packed,
                key=key,
                workers=sorted(submission.allowed),
                retries=0,
                pure=False,
            )
            threading.Thread(target=self._await, args=(label, submission.future), daemon=True).start()

    def _await(self, label: str, future: Any) -> None:
        outcome: BuildReply | RvwheelsError
        try:
            outcome = future.result()
        except KilledWorker:
            outcome = NotReadyError("each worker that took this build was lost", "it may need more memory")
        except RvwheelsError as error:
            outcome = error
        except BaseException as error:  # a cancelled future raises no Exception
            outcome = NotReadyError(f"the worker could not run the build: {error!r}")
        self._ended.put((label, future, outcome))

    def _require_scheduler(self, unless: bool = False) -> None:
        if not unless and self._client.status != "running":
            raise NotReadyError("the Dask scheduler was lost", "the same command builds what is missing")

    def _look(self) -> None:
        """Follow workers as they come and go."""
        self._require_scheduler()
        self._looked_at = now = time.monotonic()
        with suppress(OSError):  # one was lost just now
            present = self._client.nthreads()
            self._workers = {at: kind for at, kind in self._workers.items() if at in present}
            if new := [address for address in present if address not in self._workers]:
                self._enrol(new)
        if self._usable(False):
            self._staffed_at = now
        elif now - self._staffed_at > self._patience:
            raise NotReadyError(
                f"the Dask scheduler has had no usable worker for {self._run.workspace.settings.worker_wait}",
                "start `dask worker ADDRESS` where the same commit of rvwheels[dask] is installed",
            )
        for label, submission in self._submissions.items():
            # Dask moves a lost build among the workers that it was allowed. Later ones are for us to offer.
            if not submission.allowed & self._workers.keys():
                self._move(label, submission, now)

    def _enrol(self, addresses: list[str]) -> None:
        arguments = (self._run.id, worker_code(), self._catalogue)
        answers = self._client.run(enrol, *arguments, workers=addresses, on_error="return")
        for address, answer in answers.items():
            self._workers[address] = answer if isinstance(answer, str) else None
            self._seen_native |= answer == "riscv64"
            if not isinstance(answer, str):
                self._run.report(Message(f"warning: the worker {address} is left out: {answer}"))

    def _move(self, label: str, submission: _Submission, now: float) -> None:
        future, submission.future = submission.future, None
        if future is not None:
            future.cancel()
        submission.stranded_since = submission.stranded_since or now
        self._submit(label, submission)
        if (
            submission.future is None
            and submission.native
            and now - submission.stranded_since > self._patience
        ):
            self._ended.put((label, None, NotReadyError("every riscv64 worker was lost")))
