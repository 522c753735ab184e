"""Commands in a container that take input: the user's own, on our streams, or one that we talk to."""

import os
import socket
import sys
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.errors import APIError
from docker.utils.socket import STDERR, frames_iter

from builder.containers.engine.client import API_TIMEOUT, Engine
from builder.containers.engine.container import Container, Mount, Sink
from builder.containers.facts import Image

WORKING_FOLDER = "/work"
_KEPT_ERRORS = 1 << 16


def run_in_folder(
    engine: Engine,
    image: Image,
    folder: Path,
    command: Sequence[str],
    env: Mapping[str, str],
    mounts: Sequence[Mount],
    *,
    network: bool,
    stdout: int,
) -> int:
    # Through a link, since the folder's own path may hold a colon.
    link = engine.scratch / "work"
    link.symlink_to(folder)
    # As the caller, and so without the hand-back that would change the owner of everything in the folder.
    user = f"{os.getuid()}:{os.getgid()}" if engine.leaves_foreign_files else ""
    mounts = [Mount(link, WORKING_FOLDER, writable=True, hand_back=False), *mounts]
    with engine.container(image.id, mounts, network=network) as container:
        # The shell reports a missing program the usual way, with exit code 127.
        return attach(
            container,
            ["sh", "-c", 'exec "$@"', "sh", *command],
            {**env, "HOME": "/tmp"},
            WORKING_FOLDER,
            user=user,
            stdout=stdout,
        )


def attach(
    container: Container,
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: str,
    *,
    user: str = "",
    stdout: int = 1,
) -> int:
    """Run `command` as if it ran here, on a terminal if this process has one, and return its exit code."""
    api, on_terminal = container.api, os.isatty(0) and os.isatty(stdout)
    variables = {**container.env, **env} | ({"TERM": os.environ.get("TERM", "xterm")} if on_terminal else {})
    process = api.exec_create(
        container.id,
        list(command),
        stdin=True,
        tty=on_terminal,
        environment=variables,
        workdir=cwd,
        user=user,
    )["Id"]
    connection = api.exec_start(process, tty=on_terminal, socket=True)
    with _raw_terminal(on_terminal):
        if on_terminal:
            with suppress(APIError, OSError):
                columns, lines = os.get_terminal_size(stdout)
                api.exec_resize(process, height=lines, width=columns)
        threading.Thread(target=_forward_input, args=[connection], daemon=True).start()
        with suppress(ConnectionResetError):
            for stream, chunk in frames_iter(connection, on_terminal):  # type: ignore[no-untyped-call]
                _write_all(2 if stream == STDERR else stdout, chunk)
    while (state := api.exec_inspect(process))["Running"]:
        time.sleep(0.01)
    return int(state["ExitCode"])


@dataclass
class Dialogue:
    """The input and outputs of a command that keeps running."""

    send: Callable[[bytes], None]
    _frames: Iterator[tuple[int, bytes]]
    errors: bytes = b""
    """The end of its standard error."""
    _unread: bytes = b""

    def read_until(self, mark: bytes, sink: Sink) -> bool:
        """Pass on the standard output up to `mark`, which is dropped. False if the command ended first."""
        while mark not in self._unread:
            held = max(size for size in range(len(mark)) if self._unread.endswith(mark[:size]))
            if passed := len(self._unread) - held:
                sink(self._unread[:passed])
                self._unread = self._unread[passed:]
            stream, chunk = None, b""
            with suppress(ConnectionResetError):
                stream, chunk = next(self._frames, (None, b""))
            if stream is None:
                return False
            if stream == STDERR:
                self.errors = (self.errors + chunk)[-_KEPT_ERRORS:]
            else:
                self._unread += chunk
        before, _, self._unread = self._unread.partition(mark)
        sink(before)
        return True


@contextmanager
def open_dialogue(container: Container, command: Sequence[str]) -> Iterator[Dialogue]:
    process = container.api.exec_create(container.id, list(command), stdin=True)["Id"]
    connection = container.api.exec_start(process, socket=True)
    # The SDK hangs the response on the socket, and leaves both to the garbage collector.
    with closing(connection._response), _sender(connection) as sender:
        yield Dialogue(sender.sendall, frames_iter(connection, False))  # type: ignore[no-untyped-call]


def _write_all(descriptor: int, chunk: bytes) -> None:
    while chunk:
        chunk = chunk[os.write(descriptor, chunk) :]


@contextmanager
def _sender(connection: Any) -> Iterator[socket.socket]:
    """Without TLS the SDK gives a read-only file. A socket on the same descriptor can also send."""
    is_file = isinstance(connection, socket.SocketIO)
    with socket.socket(fileno=os.dup(connection.fileno())) if is_file else nullcontext(connection) as sender:
        sender.settimeout(API_TIMEOUT)  # as the SDK's, or the two would disagree on whether it blocks
        yield sender


def _forward_input(connection: Any) -> None:
    with _sender(connection) as sender:
        with suppress(OSError):
            while chunk := os.read(0, 1 << 16):
                sender.sendall(chunk)
        with suppress(OSError):
            sender.shutdown(socket.SHUT_WR)


@contextmanager
def _raw_terminal(wanted: bool) -> Iterator[None]:
    if not wanted:
        yield
        return
    sys.stdout.flush()
    settings = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, settings)
