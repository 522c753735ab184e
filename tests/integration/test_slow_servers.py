"""Servers that are busy, silent or cut off: every wait has an end, and Ctrl-C is one."""

import os
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.cli import COMMAND, rvwheels

PAGE = b'<a href="demo-1.0.tar.gz#sha256=' + b"0" * 64 + b'">demo-1.0.tar.gz</a>'
PLAN = ("build", "demo", "--dry-run", "--no-port", "--image=debian")

pytestmark = pytest.mark.timeout(120)


@contextmanager
def index(*answers):
    """Gives each answer once, and the last from then on. Yields its address, and an event for a request."""
    left, asked, over = list(answers), threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            answer = left.pop(0) if len(left) > 1 else left[0]
            if answer is None:
                over.wait()
            else:
                self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/simple", asked
        finally:
            over.set()
            server.shutdown()


def busy(retry_after):
    return f"HTTP/1.0 429 Busy\r\nRetry-After: {retry_after}\r\nContent-Length: 0\r\n\r\n".encode()


def page(sent=PAGE):
    return (
        f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(PAGE)}\r\n\r\n".encode() + sent
    )


def only(url):
    return {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1"}


@pytest.mark.parametrize("retry_after", ["3600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_server_that_asks_for_too_long_a_wait_fails_the_run_and_says_so(tmp_path, retry_after):
    with index(busy(retry_after)) as (url, _):
        outcome = rvwheels(*PLAN, cwd=tmp_path, env=only(url), expect=3)
    assert "asks to wait" in outcome.err and "try again later" in outcome.err


def test_a_short_wait_is_told_and_kept(tmp_path):
    with index(busy(3), page()) as (url, _):
        outcome = rvwheels(*PLAN, cwd=tmp_path, env=only(url))
    assert "is busy; waiting 3 s" in outcome.err and "demo" in outcome.out


def test_a_page_that_is_cut_off_is_asked_for_again(tmp_path):
    with index(page(PAGE[:20]), page()) as (url, _):
        assert "1.0" in rvwheels(*PLAN, cwd=tmp_path, env=only(url)).out


@pytest.mark.parametrize("answer", [busy(100), None], ids=["busy", "silent"])
def test_an_interrupt_ends_the_wait_of_a_worker_thread(tmp_path, answer):
    (tmp_path / "requirements.txt").write_text("one\ntwo\n")
    with index(answer) as (url, asked):
        command = [*COMMAND, "build", "-r", "requirements.txt", "--image=debian"]
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ | only(url)) as process:
            try:
                assert asked.wait(60)
                process.send_signal(signal.SIGINT)
                assert process.wait(25) == 130
            finally:
                process.kill()
