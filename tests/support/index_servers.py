"""Real servers on loopback to publish to: pypiserver, and a plain web server as GitHub Pages is one."""

import functools
import socket
import ssl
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


class _RoomyServer(ThreadingHTTPServer):
    # With the default of 5, most of uv's 50 connections are dropped, and each waits a second to try again.
    request_queue_size = 128


@contextmanager
def served_folder(folder, tls=None):
    """Yields the address at which `folder` is served, without a closing slash."""
    with _RoomyServer(("127.0.0.1", 0), functools.partial(_QuietFiles, directory=folder)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def own_authority(folder):
    """A certificate authority that nobody trusts yet: its file, and a context for `served_folder`."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for rest in (
        "-subj /CN=authority -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key"
        " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {rest}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return folder / "ca.pem", context
