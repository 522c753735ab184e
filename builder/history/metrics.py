"""Where the time goes, in Prometheus's text format. Values over a sliding window can fall, so all are gauges.

The text is written directly, so that the labels that a group's samples share are formatted only once.
"""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from builder.errors import InputError, NotReadyError, RvwheelsError
from builder.history.indexing import History, open_history
from builder.history.jobs import DAY, RECORDS
from builder.history.store import sql_file
from builder.workspace import Workspace

WINDOWS = {"24h": DAY, "7d": 7 * DAY}
LABELS = (
    "window",
    "package",
    "python",
    "image",
    "host_architecture",
    "host_model",
    "acceleration",
    "executor",
)

_TIMED = ("built", "failed", "infrastructure", "cached", "cancelled")


@dataclass(frozen=True)
class Family:
    name: str
    help: str
    columns: dict[str, str]
    """For each of its columns in metrics.sql, the label that tells it from the others."""


FAMILIES = (
    Family(
        "jobs",
        "Jobs that ended in the window.",
        {f"{outcome}_jobs": f'outcome="{outcome}"' for outcome in (*_TIMED, "skipped")},
    ),
    Family(
        "job_time_seconds",
        "Total time of the jobs that ended in the window.",
        {f"{outcome}_seconds": f'outcome="{outcome}"' for outcome in _TIMED},
    ),
    Family(
        "build_duration_seconds",
        "Duration of jobs that ran and passed.",
        {f"{kind}_duration_seconds": f'statistic="{kind}"' for kind in ("mean", "max")},
    ),
    Family(
        "queued_seconds",
        "Time that jobs which ran waited for their start.",
        {f"{kind}_queued_seconds": f'statistic="{kind}"' for kind in ("mean", "max")},
    ),
    Family(
        "overhead_seconds",
        "Mean time of a passing job that went on neither building nor testing.",
        {f"mean_{phase}_seconds": f'phase="{phase}"' for phase in ("setup", "download", "upload")},
    ),
    Family(
        "cache_missed_bytes", "Bytes downloaded because the cache lacked them.", {"cache_missed_bytes": ""}
    ),
    Family(
        "compiler_cache_lookups",
        "Compilations that the compiler cache was asked for.",
        {"compiler_hits": 'result="hit"', "compiler_misses": 'result="miss"'},
    ),
)

_OVERALL = {
    "unfinished_jobs": "Jobs of the last 7 days that are running, or whose run was killed.",
    "unreadable_records": "Files that are named like records and cannot be read.",
    "last_collection_timestamp_seconds": "When the records were last read.",
}


@dataclass(frozen=True)
class Metrics:
    overall: dict[str, float]
    groups: list[dict[str, Any]]
    """The labels and the columns of metrics.sql. A value that no job gave is None."""


def collect_metrics(history: History, now: float) -> Metrics:
    groups = []
    for window, seconds in WINDOWS.items():
        rows = history.database.execute(sql_file("metrics.sql"), {"source": RECORDS, "since": now - seconds})
        names = ["window", *(column[0] for column in rows.description)]
        groups += [dict(zip(names, (window, *row), strict=True)) for row in rows]
    query = "SELECT count(*) FROM jobs WHERE source = ? AND status = 'running' AND at >= ?"
    (unfinished,) = history.database.execute(query, (RECORDS, now - max(WINDOWS.values()))).fetchone()
    return Metrics(dict(zip(_OVERALL, (unfinished, len(history.unreadable), now), strict=True)), groups)


def exposition(metrics: Metrics) -> Iterator[str]:
    """The text, one family at a time, each without its last line end."""
    labels = [",".join(f'{name}="{_escaped(group[name])}"' for name in LABELS) for group in metrics.groups]
    for family in FAMILIES:
        lines = [_heading(family.name, family.help)]
        for column, own_label in family.columns.items():
            start, end = f"rvwheels_{family.name}{{", f",{own_label}}}" if own_label else "}"
            lines += [
                f"{start}{shared}{end} {group[column]:.12g}"
                for shared, group in zip(labels, metrics.groups, strict=True)
                if group[column] is not None
            ]
        yield "\n".join(lines)
    for name, text in _OVERALL.items():
        yield f"{_heading(name, text)}\nrvwheels_{name} {metrics.overall[name]}"


def _heading(name: str, text: str) -> str:
    return f"# HELP rvwheels_{name} {text}\n# TYPE rvwheels_{name} gauge"


def _escaped(value: str) -> str:
    """The index holds no line ends."""
    return value.replace("\\", "\\\\").replace('"', '\\"')


class MetricsServer(ThreadingTCPServer):
    """Every scrape reads the records that are new."""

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
