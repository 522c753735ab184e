"""A proxy on loopback that gives a build its pinned downloads: `download_proxy.py PLAN`.

PLAN is JSON with `port`; `files` and `repositories`, which hold the path for each address; `home`, a folder
for the certificates; and `unpinned`, a file that lists all other addresses that were asked for. Those get
no answer at all, since `curl` would take an error page for the file. The script returns once it listens.
"""

from __future__ import annotations

import gzip
import json
import os
import re
import runpy
import shutil
import ssl
import subprocess
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

# By its path: under `python -I`, a script cannot import the files beside it.
Authority = runpy.run_path(str(Path(__file__).with_name("certificates.py")))["Authority"]

GIT_REQUEST = re.compile(r"(.+)/(info/refs\?service=)?git-upload-pack")
GIT_BANNER = b"001e# service=git-upload-pack\n0000"


def plain(repository: str) -> str:
    """Forges give the same repository with and without `.git`."""
    return repository.rstrip("/").removesuffix(".git")


class Proxy(ThreadingHTTPServer):
    def __init__(self, plan: dict[str, Any]) -> None:
        super().__init__(("127.0.0.1", plan["port"]), Handler)
        self.files: dict[str, str] = plan["files"]
        self.repositories = {plain(address): path for address, path in plan["repositories"].items()}
        self._home, self._unpinned = Path(plan["home"]), Path(plan["unpinned"])
        self._authority = Authority()
        self._home.mkdir(exist_ok=True)
        (self._home / "authority.pem").write_text(self._authority.own_certificate())
        (self._home / "wgetrc").write_text(f"ca_certificate = {self._home}/authority.pem\ntries = 1\n")

    def server_bind(self) -> None:
        """Without the look-up of its own name, which waits for a name server that is not there."""
        self.socket.bind(self.server_address)

    def tls_for(self, host: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile("w", dir=self._home) as file:
            file.write(self._authority.key_and_certificate_for(host))
            file.flush()
            context.load_cert_chain(file.name)
        return context

    def note(self, address: str) -> None:
        with self._unpinned.open("a", errors="replace") as file:
            file.write(f"{address}\n")


class Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    tunnel = ""
    """The scheme and host, once the client has asked for HTTPS. Before that, a request has them itself."""

    def do_CONNECT(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.tunnel = f"https://{self.path.removesuffix(':443')}"
        context = self.server.tls_for(self.path.rpartition(":")[0])
        self.request = context.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self) -> None:
        address = self.tunnel + self.path
        if asked := GIT_REQUEST.fullmatch(address):
            self.serve_repository(asked[1], lists_refs=bool(asked[2]))
        elif address in self.server.files:
            self.serve_file(Path(self.server.files[address]))
        else:
            self.hang_up(address)

    def do_HEAD(self) -> None:
        self.do_GET()

    def do_POST(self) -> None:
        if GIT_REQUEST.fullmatch(self.path):
            self.do_GET()
        else:
            self.close_connection = True

    def serve_file(self, path: Path) -> None:
        self.begin("application/octet-stream", path.stat().st_size)
        if self.command == "GET":
            with path.open("rb") as file:
                shutil.copyfileobj(file, self.wfile)

    def serve_repository(self, address: str, *, lists_refs: bool) -> None:
        repository = self.server.repositories.get(plain(address))
        if repository is None:
            self.hang_up(f"git+{address}")
            return
        command = ["git", "-c", "safe.directory=*", "-c", "uploadpack.allowAnySHA1InWant=true", "upload-pack"]
        command += ["--stateless-rpc", *(["--advertise-refs"] if lists_refs else []), repository]
        answer = subprocess.run(command, input=self.body(), stdout=subprocess.PIPE, check=False).stdout
        if lists_refs:
            answer = GIT_BANNER + answer
        self.begin(
            f"application/x-git-upload-pack-{'advertisement' if lists_refs else 'result'}", len(answer)
        )
        self.wfile.write(answer)

    def body(self) -> bytes:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(content) if self.headers.get("Content-Encoding") == "gzip" else content

    def begin(self, kind: str, size: int) -> None:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(size))
        self.end_headers()

    def hang_up(self, address: str) -> None:
        self.server.note(address)
        self.close_connection = True

    def finish(self) -> None:
        super().finish()
        self.request.close()  # the server knows only the socket that TLS has taken over


def main(plan: dict[str, Any]) -> None:
    proxy = Proxy(plan)
    if os.fork() == 0:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nothing, stream)
        proxy.serve_forever()


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
