"""Start JupyterLab, and run a notebook's cells on its kernel as a browser does."""

import json
import socket
import subprocess
import time

import requests
import websocket
from jupyter_client.session import Session
from nbformat.v4 import new_code_cell, new_notebook

PORT, TOKEN = 8888, "for-this-test"
ADDRESS = f"127.0.0.1:{PORT}"
SERVE = ["jupyter", "lab", "--allow-root", "--ip=127.0.0.1", f"--IdentityProvider.token={TOKEN}"]
DEFINE = """
import numba, numpy, platform

@numba.njit
def primes_below(limit):
    sieve = numpy.ones(limit, numpy.bool_)
    for number in range(2, limit):
        if sieve[number]:
            sieve[2 * number :: number] = False
    return sieve[2:].sum()
"""
CALL = "print(platform.machine(), primes_below(100_000)); assert primes_below.nopython_signatures"


def is_listening():
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", PORT)) == 0


def ask(method, route, **body):
    response = requests.request(method, f"http://{ADDRESS}/{route}?token={TOKEN}", json=body or None)
    response.raise_for_status()
    return response


def printed_by(code, kernel):
    request = Session().msg("execute_request", {"code": code, "silent": False})
    kernel.send(json.dumps(request | {"channel": "shell"}, default=str))
    printed = ""
    for message in map(json.loads, kernel):
        if message["parent_header"].get("msg_id") == request["msg_id"]:
            assert message["msg_type"] != "error", message["content"]
            printed += message["content"].get("text", "")
            if message["content"].get("execution_state") == "idle":
                return printed
    raise AssertionError("the kernel has ended")


server = subprocess.Popen([*SERVE, "--no-browser"])
try:
    while not is_listening():
        assert server.poll() is None, "the server has ended"
        time.sleep(1)
    assert "<title>JupyterLab</title>" in ask("GET", "lab").text
    notebook = new_notebook(cells=[new_code_cell(DEFINE), new_code_cell(CALL)])
    ask("PUT", "api/contents/primes.ipynb", type="notebook", content=notebook)
    session = ask("POST", "api/sessions", path="primes.ipynb", type="notebook").json()
    channels = f"ws://{ADDRESS}/api/kernels/{session['kernel']['id']}/channels?token={TOKEN}"
    kernel = websocket.create_connection(channels)
    cells = ask("GET", "api/contents/primes.ipynb").json()["content"]["cells"]
    print(*(printed_by(cell["source"], kernel) for cell in cells), sep="", end="")
finally:
    server.kill()
