"""Run cargo with a crate index, though the container has no network: `crate_index.py FOLDER CARGO ARGS…`.

A server on loopback prints the name of each crate that cargo asks about. The host reads that, and puts the
index's answer in FOLDER: an empty file if there is no such crate.
"""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class IndexRelay(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        name = self.path.rpartition("/")[2]
        body = b'{"dl": ""}' if name == "config.json" else from_the_host(name)
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def from_the_host(name: str) -> bytes:
    file = Path(sys.argv[1], name)
    if not file.exists():
        os.write(1, f"rvwheels asks the index for {name}\n".encode())
    while not file.exists():
        time.sleep(0.005)
    return file.read_bytes()


def main(cargo: str, *arguments: str) -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), IndexRelay)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = [
        'source.crates-io.replace-with="rvwheels-index"',
        f'source.rvwheels-index.registry="sparse+http://127.0.0.1:{server.server_port}/"',
        "net.offline=false",
        "net.retry=0",
        "http.timeout=600",
        'http.proxy=""',
    ]
    return subprocess.call([cargo, *(f"--config={setting}" for setting in settings), *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[2:]))
