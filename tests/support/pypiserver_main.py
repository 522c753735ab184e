"""Runs pypiserver for `index_servers.pypiserver`."""

import sys
from wsgiref.simple_server import make_server

import pypiserver

if __name__ == "__main__":
    folder, port, username, password, guarded, hash_algo, fallback_url = sys.argv[1:]
    application = pypiserver.app(
        roots=[folder],
        authenticate=guarded.split(","),
        auther=lambda *login: login == (username, password),
        hash_algo=hash_algo,
        disable_fallback=not fallback_url,
        fallback_url=fallback_url,
    )
    make_server("127.0.0.1", int(port), application).serve_forever()
