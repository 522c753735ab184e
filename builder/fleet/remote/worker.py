"""One build on a worker, in a process of its own, which can be stopped and keeps nothing from the last."""

import hashlib
import io
import os
import pickle
import platform
import shutil
import signal
import subprocess
import sys
import tarfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.disk import listed
from builder.dispatch.dispatcher import open_dispatch
from builder.dispatch.executor import LocalExecutor
from builder.dispatch.libraries import libraries_if_known
from builder.errors import InputError, NotReadyError, RvwheelsError
from builder.fleet.remote.indexes import unpacked_in
from builder.fleet.remote.libraries import pack_libraries, unpack_libraries
from builder.fleet.remote.reply import BuildReply, collect, ticket_of
from builder.fleet.remote.request import OUT, ROOT, SDIST, TRIAL, BuildRequest
from builder.pipeline.build import fail_build
from builder.pipeline.events import Event, Message
from builder.sources.download import download
from builder.sources.folder import read_folder
from builder.sources.installers import using_settings
from builder.store.code import worker_code
from builder.workspace import Workspace, cache_folder

_OUTPUT_SHOWN = 2000


def require_same_code(coordinator: str) -> None:
    """Requests are pickled, and a result is cached as the coordinator's own, so the code must be the same."""
    if coordinator != (own := worker_code()):
        raise NotReadyError(
            f"rvwheels is other code on {platform.node()} ({own[:12]}) "
            f"than on the coordinator ({coordinator[:12]})",
            "install the same commit on both, and start Dask workers again",
        )


def work(
    request: BuildRequest, catalogue: Path, scratch: str | None, is_cancelled: Callable[[], bool]
) -> BuildReply:
    """A failed build is answered like any other, so that no engine tries it again."""
    with TemporaryDirectory(prefix="rvwheels-", dir=scratch, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        shutil.copyfile(catalogue, folder / "catalogue")
        (folder / "request").write_bytes(pickle.dumps(request))
        command = [sys.executable, "-P", "-m", __name__, name, worker_code()]
        with (
            (folder / "output").open("wb") as output,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            ) as process,
        ):
            while process.poll() is None and not is_cancelled():
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.25)
        if process.returncode:
            ending = (folder / "output").read_text(errors="replace")[-_OUTPUT_SHOWN:].strip()
            raise NotReadyError(f"the build's process ended with code {process.returncode}\n{ending}".strip())
        reply: BuildReply = pickle.loads((folder / "reply").read_bytes())
        return reply


def build_in(folder: Path, request: BuildRequest) -> BuildReply:
    (folder / ROOT).mkdir(parents=True)
    workspace = Workspace(
        folder / ROOT, request.settings, cache_folder(), request.overridden, place=request.place
    )
    trial = request.options.trial
    options = replace(
        request.options, out=folder / OUT, trial=replace(trial, source=trial.source and folder / TRIAL)
    )
    messages: list[str] = []

    def keep_message(event: Event) -> None:
        if isinstance(event, Message):
            messages.append(event.text)

    with open_dispatch(workspace, options, keep_message, lambda _: request.choice.yes) as run:
        run = replace(run, id=request.run, executor=request.choice.executor, queued_at=request.queued_at)
        try:
            _unpack(folder, request)
        except RvwheelsError as error:
            fail_build(run, request.build, "send", error)
        else:
            with using_settings(unpacked_in(folder, request.indexes)):
                LocalExecutor(run, request.choice.refresh_image).build(request.build)
    needed = [library.inputs for library in libraries_if_known(run, request.build)]
    libraries = pack_libraries(workspace.cache, needed, without=request.libraries)
    return collect(ticket_of(run, request.build), run.ended.results, run.out, messages, libraries)


def _unpack(folder: Path, request: BuildRequest) -> None:
    if hashlib.sha256(request.archive).hexdigest() != request.sha256:
        raise NotReadyError("the build's files reached the worker with a wrong hash", "build again")
    for archive in ((folder / "catalogue").read_bytes(), request.archive):
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)  # Debian 12's Python has none
            tar.extractall(folder)
    unpack_libraries(cache_folder(), request.libraries)
    for sdist in listed(folder / SDIST):
        download(cache_folder(), sdist.as_uri(), request.build.recipe.sha256)
    for place, sha256 in request.folders.items():
        if read_folder(folder / place, (folder / ROOT / ".rvwheels",)).sha256 != sha256:
            raise InputError(
                "the source folder is not the same on the worker as it is here",
                "use a git source, or --executor local",
            )


def _interrupt_when_left() -> None:
    """The pipe closes when the build is cancelled, and when the worker dies, even of `kill -9`."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def _main(folder: Path, code: str) -> None:
    def interrupt(*_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)  # a second one must not cut the clean-up short
        raise KeyboardInterrupt

    try:
        require_same_code(code)  # a Dask worker may have been running since before an upgrade
    except NotReadyError as error:
        sys.exit(f"{error.message}; {error.hint}")
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    threading.Thread(target=_interrupt_when_left, daemon=True).start()
    try:
        reply = build_in(folder, pickle.loads((folder / "request").read_bytes()))
        (folder / "reply").write_bytes(pickle.dumps(reply))
    except KeyboardInterrupt:
        shutil.rmtree(folder / ROOT.parts[0], ignore_errors=True)
        shutil.rmtree(folder / OUT, ignore_errors=True)
        sys.exit(130)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2])
