"""What a bisection is to search: from flags, records and a registry's tags."""

import json
import threading
from contextlib import contextmanager
from datetime import date
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

from builder.bisect.case import Question, case_of, check_skips
from builder.bisect.registry import Registry
from builder.bisect.timeline import SOURCE
from builder.dispatch.dispatcher import open_dispatch
from builder.errors import InputError, NotReadyError
from builder.pipeline.plan import Options
from builder.spec import Spec
from builder.workspace import open_workspace
from tests.support.history import record, save
from tests.support.projects import Yard
from tests.support.regressions import Upstreams
from tests.support.upstream import sha256, web_server

DATED = ["2025.01.03-1", "2025.01.09-2", "2025.01.09-10", "2025.02.20-1", "2025.04.01-1"]
TAGS = sorted([*DATED, "latest", "2025.13.40-1", "v2"])


def digest_of(tag):
    return f"sha256:{sha256(tag.encode())}"


@contextmanager
def registry_server():
    """Pages of two tags, and anonymous tokens that last for two requests."""
    uses = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, document = self.answer(urlsplit(self.path))
            body = json.dumps(document).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def answer(self, url):
            query, scope = parse_qs(url.query), "repository:pypa/image:pull"
            if url.path == "/token" and query == {"service": ["here"], "scope": [scope]}:
                uses.append(0)
                return 200, {}, {"access_token": f"t{len(uses)}"}
            if self.headers["Authorization"] != f"Bearer t{len(uses)}" or uses[-1] == 2:
                challenge = f'Bearer realm="http://{host}/token",service="here",scope="{scope}"'
                return 401, {"WWW-Authenticate": challenge}, {}
            uses[-1] += 1
            if url.path == "/v2/pypa/image/tags/list":
                rest = [tag for tag in TAGS if tag > query.get("last", [""])[0]]
                link = {"Link": f'<{url.path}?n=2&last={rest[1]}>; rel="next"'} if rest[2:] else {}
                return 200, link, {"name": "pypa/image", "tags": rest[:2]}
            tag = url.path.removeprefix("/v2/pypa/image/manifests/")
            if tag in TAGS and "image.index" in self.headers["Accept"]:
                return 200, {"Docker-Content-Digest": digest_of(tag)}, {}
            return 404, {}, {}

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        host = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{host}/pypa/image"
        finally:
            server.shutdown()


@pytest.fixture
def image():
    with registry_server() as repository:
        yield repository


@pytest.fixture
def upstreams(tmp_path):
    made = Upstreams(Yard(tmp_path))
    made.pin()
    return made


def case_for(upstreams, **flags):
    with open_dispatch(open_workspace(upstreams.yard.root), Options(), print) as run:
        return case_of(run, Question(Spec("tiny"), **flags))


def test_dated_tags_come_in_the_order_of_time_from_all_pages(image, upstreams):
    assert Registry(f"{image}:latest").images() == [f"{image}:{tag}" for tag in DATED]
    case = case_for(upstreams, registry=image, since=date(2025, 1, 9), until=date(2025, 3, 1))
    assert case.images == tuple(f"{image}:{tag}" for tag in DATED[1:4])
    with pytest.raises(InputError, match="only one dated tag"):
        case_for(upstreams, registry=image, since=date(2025, 3, 1))
    with pytest.raises(InputError, match="has no image"):
        Registry(f"{image}-other").images()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((403, {}, b""), "HTTP 403"),
        ((401, {"WWW-Authenticate": 'Basic realm="x"'}, b""), "asks for a login"),
        ((200, {}, b"<html>"), "not a JSON object"),
        ((200, {}, b"{}"), "not a list of tags"),
        ((200, {"Link": '<?n=1000>; rel="next"'}, b'{"tags": []}'), "leads back"),
    ],
)
def test_a_listing_that_fails_is_never_an_empty_one(reply, cause):
    with web_server(lambda _: reply) as url, pytest.raises(NotReadyError, match=cause):
        Registry(f"{url.removeprefix('http://')}/image").images()


def test_records_supply_the_images_between_two_digests_and_the_commits_of_every_repository(image, upstreams):
    lib, source = upstreams.commit(upstreams.lib), upstreams.commit(upstreams.source)

    def job(status, hours_ago, tag, source, lib):
        origins = [
            {"kind": "git", "url": "source", "commit": source},
            {"kind": "git", "url": "lib", "commit": lib},
        ]
        used = {"name": "manylinux", "reference": f"{image}@{digest_of(tag)}", "digest": digest_of(tag)}
        inputs = {"source": origins[0], "resources": {"lib": origins[1]}}
        return record(status, hours_ago, name="tiny", python="cp314", image=used, inputs=inputs)

    passing = job("built", 3, DATED[0], upstreams.first, upstreams.first_lib)
    save(upstreams.yard.root, passing, job("failed", 2, DATED[3], source, lib))
    case = case_for(upstreams)
    assert case.python == "cp314"
    assert case.images == (
        f"{image}@{digest_of(DATED[0])}",
        *(f"{image}:{tag}" for tag in DATED[1:3]),
        f"{image}@{digest_of(DATED[3])}",
    )
    assert [(change.key, change.commit.id) for change in case.timeline.changes] == [
        ("lib", lib),
        (SOURCE, source),
    ]


def test_records_with_nothing_to_search_say_what_changed_instead(upstreams):
    def job(status, hours_ago, version):
        pin = {"name": "cython", "version": version, "filename": "", "sha256": ""}
        return record(status, hours_ago, name="tiny", requirements=[pin])

    save(upstreams.yard.root, job("built", 2, "3.0"), job("failed", 1, "3.1"))
    with pytest.raises(InputError, match=r"what changed: cython 3\.0 -> 3\.1"):
        case_for(upstreams)


def test_bad_flags_are_refused_before_any_build(upstreams):
    upstreams.commit(upstreams.source)
    for flags, message in [
        ({}, "no record shows"),
        ({"good": ("main",)}, "is not an ancestor"),
        ({"good": ("main",), "bad": ("source=main",)}, "the same commits"),
        ({"bad": ("nowhere",)}, 'no commit, branch or tag "nowhere"'),
        ({"bad": ("libs=main",)}, 'no git resource "libs"'),
        ({"bad": ("main", "main")}, "two commits of source"),
        ({"bad": ("main",), "python": "3.13"}, "--python"),
        ({"bad": ("main",), "test": " "}, "--test is empty"),
        ({"images": ("debian",)}, "two or more"),
        ({"images": ("debian", "$x")}, "is not an image"),
        ({"since": date(2025, 1, 1)}, "names no registry"),
        ({"reproduce": True, "good": ("main",)}, "one point"),
    ]:
        with pytest.raises(InputError, match=message):
            case_for(upstreams, **flags)
    with pytest.raises(InputError, match="none of the images or commits"):
        check_skips(case_for(upstreams, bad=("main",)), [""])
