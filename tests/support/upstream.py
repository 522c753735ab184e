"""Small upstreams of the tests' own making: git repositories, archives, an index and a web server."""

import hashlib
import io
import os
import subprocess
import tarfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from builder.recipe.model import PinnedRecipe
from builder.sources.index.listing import forget_listings
from builder.sources.tree import apply_patches, fetch_sources, unpack_sources
from builder.workspace import open_workspace

TIME = 1_700_000_000


def write_files(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def run_git(folder, *arguments, time=TIME):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {
            f"GIT_{role}_NAME": "test",
            f"GIT_{role}_EMAIL": "test@localhost",
            f"GIT_{role}_DATE": f"{time} +0000",
        }
    done = subprocess.run(["git", "-C", folder, *arguments], env=env, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main", "--template=")

    def git(self, *arguments, time=TIME):
        return run_git(self.path, *arguments, time=time)

    def commit(self, files=None, tag=None, time=TIME):
        write_files(self.path, files or {})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", f"change {', '.join(files or ())}", time=time)
        if tag:
            self.git("tag", "-a", tag, "-m", tag, time=time)
        return self.git("rev-parse", "HEAD")

    def add_submodule(self, path, url, commit):
        (self.path / path).mkdir(parents=True)
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        for key, value in (("path", path), ("url", url)):
            self.git("config", "-f", ".gitmodules", f"submodule.{path}.{key}", value)


def member(name, content="", **attributes):
    info = tarfile.TarInfo(name)
    data = content.encode() if isinstance(content, str) else content
    info.size, info.mtime = len(data), TIME
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, data


def tarball(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for info, data in members:
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class FolderIndex:
    """A simple index on disk."""

    def __init__(self, path):
        self.path = path
        self.url = path.as_uri()
        path.mkdir(parents=True, exist_ok=True)

    def add(self, project, filename, content=b"", attributes="", with_hash=True):
        write_files(self.path / project, {filename: content})
        fragment = f"#sha256={sha256(content)}" if with_hash else ""
        with (self.path / project / "index.html").open("a") as page:
            page.write(f'<a href="{filename}{fragment}" {attributes}>{filename}</a>\n')
        forget_listings()
        return sha256(content)

    def add_sdist(self, project, version, files=None, **options):
        members = [
            member(f"{project}-{version}/{name}", text) for name, text in (files or {"a": version}).items()
        ]
        return self.add(project, f"{project}-{version}.tar.gz", tarball(*members), **options)


def pinned(**fields):
    return PinnedRecipe.model_validate({"name": "demo", "version": "1.0"} | fields)


def lay_out(root, recipe, trial=None, into="job", log=lambda line: None):
    """Fetch, unpack and patch as a build does. Returns the sources and their folder."""
    sources = fetch_sources(recipe, open_workspace(root), trial)
    unpack_sources(sources, root / into / "src", root / into / "resources")
    apply_patches(sources, root / into / "src", log)
    return sources, root / into / "src"


@contextmanager
def web_server(answer):
    """Serve GET on loopback. `answer(request)` returns the status, the headers and the body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            with suppress(ConnectionError):  # a client may refuse the answer unread
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
