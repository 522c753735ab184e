"""A stand-in for GitHub's REST API on loopback: releases and their assets, with faults on demand.

    with GitHubStandIn() as github:
        github.inject("POST", "/assets$", Reply(502))
        rvwheels(..., env=github.env)

A subclass adds routes with `@route(METHOD, PATTERN)`; the pattern's groups become arguments. `paged` answers
a listing, and `stored` redirects to a second origin, as GitHub does for logs and downloads.
"""

import hashlib
import itertools
import json
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

TOKEN = "ghs_StandInToken0123456789"
REPOSITORY = "example/wheels"
REPO = f"/repos/{REPOSITORY}"


@dataclass(frozen=True)
class Request:
    method: str
    origin: str
    path: str
    query: dict
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def authorized(self):
        return self.headers.get("Authorization") in (f"Bearer {TOKEN}", f"token {TOKEN}")


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: object = b""
    """Bytes are sent as they are, anything else as JSON."""
    headers: dict = field(default_factory=dict)


HANG_UP = Reply(0)
"""Close the connection without an answer."""


def refusal(status, message, headers=None, **more):
    return Reply(status, {"message": message, **more}, headers or {})


def primary_limit(seconds=0):
    headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(int(time.time()) + seconds)}
    return refusal(403, "API rate limit exceeded", headers)


def secondary_limit(retry_after=None, status=403):
    headers = {} if retry_after is None else {"retry-after": str(retry_after)}
    return refusal(status, "You have exceeded a secondary rate limit", headers)


@dataclass
class Fault:
    method: str
    pattern: str
    reply: Reply | Callable
    times: int
    skip: int
    after: bool


def route(method, pattern):
    def mark(function):
        function.route = (method, re.compile(pattern))
        return function

    return mark


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        url = urlsplit(self.path)
        origin = f"http://127.0.0.1:{self.server.server_port}"
        request = Request(self.command, origin, url.path, dict(parse_qsl(url.query)), self.headers, body)
        reply = self.server.stand_in.answer(request)
        if reply is HANG_UP:
            return
        is_raw = isinstance(reply.body, bytes)
        content = reply.body if is_raw else json.dumps(reply.body).encode()
        kind = "application/octet-stream" if is_raw else "application/json"
        self.send_response(reply.status)
        for name, value in ({"Content-Type": kind, "Content-Length": len(content)} | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PATCH = do_DELETE = _serve

    def log_message(self, *_arguments):
        pass


class GitHubStandIn:
    def __init__(self, immutable=False, digests=True, page_limit=100):
        self.immutable, self.digests, self.page_limit = immutable, digests, page_limit
        self.requests, self.faults = [], []
        self.releases, self.assets, self.contents = {}, {}, {}
        self.burnt_tags = set()
        self.listing_cap = 1000
        self._ids = itertools.count(1)
        self._blobs = {}
        self._lock = threading.RLock()
        members = (getattr(type(self), name) for name in dir(type(self)))
        self._routes = [(*member.route, member) for member in members if hasattr(member, "route")]

    def __enter__(self):
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        for server in self._servers:
            server.stand_in = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)
        return self

    def __exit__(self, *_exception):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    @property
    def env(self):
        return {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN}

    @property
    def writes(self):
        return [request for request in self.requests if request.method not in ("GET", "HEAD")]

    def inject(self, method, pattern, reply, times=1, skip=0, after=False):
        """Answer `times` matching requests with `reply` (or `reply(request)`), once `skip` have passed.

        With `after`, the request takes effect first. `method` is a pattern too.
        """
        self.faults.append(Fault(method, pattern, reply, times, skip, after))

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            for fault in self.faults:
                if not (
                    re.fullmatch(fault.method, request.method) and re.search(fault.pattern, request.path)
                ):
                    continue
                if fault.skip:
                    fault.skip -= 1
                elif fault.times:
                    fault.times -= 1
                    if fault.after:
                        self._dispatch(request)
                    return fault.reply(request) if callable(fault.reply) else fault.reply
            return self._dispatch(request)

    def _dispatch(self, request):
        if request.origin == self.storage_url:
            return Reply(200, self._blobs[request.path]) if request.path in self._blobs else Reply(404)
        method = "GET" if request.method == "HEAD" else request.method
        if not request.authorized and (method != "GET" or "Authorization" in request.headers):
            return refusal(401, "Bad credentials")
        for wanted, pattern, function in self._routes:
            if wanted == method and (match := pattern.fullmatch(request.path)):
                return function(self, request, *map(unquote, match.groups()))
        return refusal(404, "Not Found")

    def paged(self, request, items, key=None):
        size = min(int(request.query.get("per_page", 30)), self.page_limit)
        page = int(request.query.get("page", 1))
        chosen = items[(page - 1) * size : page * size]
        following = f"{self.url}{request.path}?{urlencode(request.query | {'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items) else {}
        return Reply(200, {"total_count": len(items), key: chosen} if key else chosen, headers)

    def stored(self, content):
        path = f"/blobs/{hashlib.sha256(content).hexdigest()}"
        self._blobs[path] = content
        return Reply(302, headers={"Location": self.storage_url + path})

    # The state, for tests to arrange and inspect.

    def add_release(self, tag, draft=False, body=""):
        number = next(self._ids)
        self.releases[number] = {
            "id": number,
            "tag_name": tag,
            "draft": draft,
            "body": body,
            "immutable": self.immutable and not draft,
            "upload_url": f"{self.url}/uploads{REPO}/releases/{number}/assets{{?name,label}}",
        }
        return self.releases[number]

    def add_asset(self, release, name, content, state="uploaded"):
        number = next(self._ids)
        has_digest = self.digests and state == "uploaded"
        self.contents[number] = content
        self.assets[number] = {
            "id": number,
            "release": release["id"],
            "name": re.sub(r"[^A-Za-z0-9._+-]", ".", name).strip("."),
            "state": state,
            "size": len(content),
            "digest": f"sha256:{hashlib.sha256(content).hexdigest()}" if has_digest else None,
            "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        return self.assets[number]

    def assets_of(self, release):
        tag = f"untagged-{release['id']:020x}" if release["draft"] else quote(release["tag_name"])
        folder = f"{self.url}/{REPOSITORY}/releases/download/{tag}"
        return [
            asset | {"browser_download_url": f"{folder}/{quote(asset['name'])}"}
            for asset in self.assets.values()
            if asset["release"] == release["id"]
        ]

    def published(self, tag):
        return next((r for r in self.releases.values() if r["tag_name"] == tag and not r["draft"]), None)

    def break_upload(self, request):
        """A fault's reply: the 502 that leaves an empty asset in the state `starter`."""
        release = self.releases[int(request.path.split("/")[-2])]
        self.add_asset(release, request.query["name"], b"", state="starter")
        return Reply(502)

    def _shown(self, release):
        return release | {"assets": self.assets_of(release)}

    # The routes.

    @route("GET", REPO)
    def get_repository(self, request):
        return Reply(200, {"full_name": REPOSITORY, "private": False, "default_branch": "main"})

    @route("GET", f"{REPO}/releases")
    def list_releases(self, request):
        if int(request.query.get("page", 1)) * int(request.query.get("per_page", 30)) > self.listing_cap:
            return refusal(422, "Only the first 1000 results are available.")
        visible = [r for r in reversed(self.releases.values()) if request.authorized or not r["draft"]]
        return self.paged(request, [self._shown(release) for release in visible])

    @route("GET", f"{REPO}/releases/tags/(.+)")
    def release_by_tag(self, request, tag):
        release = self.published(tag)
        return Reply(200, self._shown(release)) if release else refusal(404, "Not Found")

    @route("POST", f"{REPO}/releases")
    def create_release(self, request):
        tag, draft = request.json["tag_name"], request.json.get("draft", False)
        if not draft and (self.published(tag) or tag in self.burnt_tags):
            return refusal(422, "Validation Failed", errors=[{"code": "already_exists", "field": "tag_name"}])
        return Reply(201, self._shown(self.add_release(tag, draft, request.json.get("body", ""))))

    @route("PATCH", rf"{REPO}/releases/(\d+)")
    def edit_release(self, request, number):
        if (release := self.releases.get(int(number))) is None:
            return refusal(404, "Not Found")
        changed = release | request.json
        if release["draft"] and not changed["draft"]:
            if self.published(changed["tag_name"]):
                return refusal(422, "Validation Failed", errors=[{"code": "already_exists"}])
            if changed["tag_name"] in self.burnt_tags:
                said = "tag_name was used by an immutable release"
                return refusal(422, "Validation Failed", errors=[{"code": "custom", "message": said}])
            changed["immutable"] = self.immutable
        release.update(changed)
        return Reply(200, self._shown(release))

    @route("DELETE", rf"{REPO}/releases/(\d+)")
    def delete_release(self, request, number):
        if (release := self.releases.pop(int(number), None)) is None:
            return refusal(404, "Not Found")
        if release["immutable"]:
            self.burnt_tags.add(release["tag_name"])
        self.assets = {key: asset for key, asset in self.assets.items() if asset["release"] != release["id"]}
        return Reply(204)

    @route("GET", rf"{REPO}/releases/(\d+)/assets")
    def list_assets(self, request, number):
        release = self.releases.get(int(number))
        return self.paged(request, self.assets_of(release)) if release else refusal(404, "Not Found")

    @route("POST", rf"/uploads{REPO}/releases/(\d+)/assets")
    def upload_asset(self, request, number):
        if (release := self.releases.get(int(number))) is None:
            return refusal(404, "Not Found")
        if not (request.headers.get("Content-Type") and request.headers.get("Content-Length")):
            return refusal(400, "Bad Content-Type or Content-Length")
        if release["immutable"]:
            return refusal(422, "Cannot upload assets to an immutable release.")
        earlier = {asset["name"] for asset in self.assets_of(release)}
        asset = self.add_asset(release, request.query["name"], request.body)
        if asset["name"] in earlier:
            del self.assets[asset["id"]]
            return refusal(422, "Validation Failed", errors=[{"code": "already_exists", "field": "name"}])
        return Reply(201, self.assets_of(release)[-1])

    @route("GET", rf"{REPO}/releases/assets/(\d+)")
    def get_asset(self, request, number):
        if int(number) not in self.assets:
            return refusal(404, "Not Found")
        if request.headers.get("Accept") == "application/octet-stream":
            return self.stored(self.contents[int(number)])
        return Reply(200, self.assets[int(number)])

    @route("DELETE", rf"{REPO}/releases/assets/(\d+)")
    def delete_asset(self, request, number):
        if int(number) not in self.assets:
            return refusal(404, "Not Found")
        if self.releases[self.assets[int(number)]["release"]]["immutable"]:
            return refusal(422, "Cannot delete assets of an immutable release.")
        del self.assets[int(number)]
        return Reply(204)

    @route("GET", f"/{REPOSITORY}/releases/download/([^/]+)/([^/]+)")
    def download(self, request, tag, name):
        release = self.published(tag)
        for asset in self.assets_of(release) if release else []:
            if asset["name"] == name and asset["state"] == "uploaded":
                return self.stored(self.contents[asset["id"]])
        return refusal(404, "Not Found")
