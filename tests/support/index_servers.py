"""Real servers on loopback to publish to: pypiserver, and a plain web server as GitHub Pages is one."""

import functools
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

USERNAME, PASSWORD = "publisher", "s3cret-upload-token"

# pypiserver's own password file needs passlib. Its application also takes a function.
_LAUNCHER = Path(__file__).with_name("pypiserver_main.py")


@dataclass(frozen=True)
class UploadServer:
    url: str
    packages: Path

    @property
    def index_url(self):
        return f"{self.url}simple/"

    @property
    def env(self):
        return {"TWINE_USERNAME": USERNAME, "TWINE_PASSWORD": PASSWORD}


@contextmanager
def pypiserver(folder, private=False, hash_algo="sha256", fallback_url=""):
    """Uploads need `env`; with `private`, reading does too. Unknown projects go to `fallback_url`, if set."""
    folder.mkdir(parents=True, exist_ok=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    guarded = "update,list,download" if private else "update"
    arguments = [folder, str(port), USERNAME, PASSWORD, guarded, hash_algo, fallback_url]
    log = folder.with_name(f"{folder.name}.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", _LAUNCHER, *arguments], stdout=output, stderr=output
        )
    try:
        while not _listens(port):
            assert process.poll() is None, log.read_text()
            time.sleep(0.02)
        yield UploadServer(f"http://127.0.0.1:{port}/", folder)
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_arguments):
        pass


@contextmanager
def served_folder(folder):
    """Yields the address at which `folder` is served, without a closing slash."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(_QuietFiles, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
