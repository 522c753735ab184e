"""Serving the metrics to Prometheus. Every scrape reads the records that are new."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from builder.errors import InputError, NotReadyError, RvwheelsError
from builder.history.indexing import open_history
from builder.history.metrics import collect_metrics, exposition
from builder.workspace import Workspace


class MetricsServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, workspace: Workspace, host: str, port: int, warn: Callable[[str], None]) -> None:
        self._workspace, self._warn = workspace, warn
        self._one_at_a_time = threading.Lock()  # each collection holds all samples in memory
        host = host.strip("[]")
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if not host:
            raise InputError("--host is empty", "write 0.0.0.0 to listen on every interface")
        try:
            super().__init__((host, port), _Handler)
        except (socket.gaierror, UnicodeError, TypeError) as error:
            raise InputError(f'--host: "{host}" is not an address of this machine') from error
        except OSError as error:
            problem = f"cannot listen on {host} port {port}: {error.strerror}"
            raise NotReadyError(problem, "choose another --host or --port") from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/metrics"

    def answer(self) -> tuple[HTTPStatus, str]:
        """A collection that fails is an error for the scraper too, never a page of old or empty values."""
        try:
            with self._one_at_a_time, open_history(self._workspace) as history:
                return HTTPStatus.OK, "\n".join([*exposition(collect_metrics(history, time.time())), ""])
        except (RvwheelsError, OSError) as error:
            self._warn(f"warning: cannot collect the metrics: {error}")
            return HTTPStatus.SERVICE_UNAVAILABLE, "cannot collect the metrics; see the server's output\n"


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # the scraper gave up
            super().handle()

    def do_GET(self) -> None:
        found = self.path.partition("?")[0] in ("/", "/metrics")
        status, text = self.server.answer() if found else (HTTPStatus.NOT_FOUND, "see /metrics\n")
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        pass
