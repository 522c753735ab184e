"""The GitHub stand-in with the rest of a farm's repository: git, pull requests, Pages and scoped tokens."""

import base64
import os
import secrets
import subprocess
from pathlib import Path
from urllib.parse import urlencode

from tests.support.github import REPO, REPOSITORY, TOKEN, GitHubStandIn, Reply, refusal, route
from tests.support.upstream import write_files

LEDGER_BRANCH = "rvwheels/ledger"
WRITE_ALL = dict.fromkeys(("contents", "pull-requests", "pages", "id-token"), "write")
_SCOPES = {"/releases": "contents", "/pulls": "pull-requests", "/pages": "pages", "/identity": "id-token"}


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *identity, *arguments], capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout.strip()


class HostedRepository(GitHubStandIn):
    """`self.desk` is a person's clone. Over HTTP, git needs a token even to read."""

    def __init__(self, folder, default_branch="trunk", **options):
        super().__init__(**options)
        self.default_branch = default_branch
        self.bare, self.desk = folder / "hosted" / REPOSITORY, folder / "desk"
        self.pulls, self.page_artifacts, self.deployed, self.site = [], {}, [], None
        self._permissions = {TOKEN: WRITE_ALL}
        git(folder, "init", "--quiet", "--bare", f"--initial-branch={default_branch}", self.bare)
        git(self.bare, "config", "http.receivepack", "true")
        git(folder, "init", "--quiet", f"--initial-branch={default_branch}", self.desk)
        git(self.desk, "remote", "add", "origin", self.bare)

    @property
    def env(self):
        return super().env | {"GITHUB_SERVER_URL": self.url, "GITHUB_REPOSITORY": REPOSITORY}

    @property
    def site_url(self):
        return f"{self.url}/site"

    def token_for(self, permissions):
        self._permissions[token := f"ghs_{secrets.token_hex(8)}"] = permissions
        return token

    def tip(self, branch=None):
        return git(self.bare, "rev-parse", "--verify", "--quiet", branch or self.default_branch, check=False)

    def clone(self, target, ref=None):
        """As actions/checkout leaves it: without credentials."""
        git(self.bare, "clone", "--quiet", self.bare, target)
        git(target, "checkout", "--quiet", "--detach", self.tip(ref))
        git(target, "remote", "set-url", "origin", f"{self.url}/{REPOSITORY}")
        return target

    def push(self, files=None):
        """Commit all on the desk, with these files."""
        git(write_files(self.desk, files or {}), "add", "--all")
        git(self.desk, "commit", "--quiet", "--allow-empty", "--message=Change")
        git(self.desk, "push", "--quiet", "origin", "HEAD")

    def merge_ledger(self, squash=False, delete_branch=True):
        """GitHub's merge button, which merges as text. A conflict fails the test."""
        assert self.pulls.pop()["base"] == self.default_branch
        git(self.desk, "fetch", "--quiet", "origin", LEDGER_BRANCH)
        git(
            self.desk,
            "merge",
            "--quiet",
            *(["--squash"] if squash else ["--no-ff", "--no-commit"]),
            "FETCH_HEAD",
        )
        self.push()
        if delete_branch:
            git(self.bare, "branch", "-D", LEDGER_BRANCH)

    def meanwhile(self, method, pattern, action):
        """Call `action` just before the next such request is served."""
        self.inject(method, pattern, lambda request: (action(), self._dispatch(request))[1])

    def _dispatch(self, request):
        kind, _, token = request.headers.get("Authorization", "").partition(" ")
        token = base64.b64decode(token).decode().partition(":")[2] if kind == "Basic" else token
        granted = self._permissions.get(token)
        if request.path.startswith(tuple(f"/{REPOSITORY}/{start}" for start in ("info/", "git-"))):
            pushes = "receive-pack" in request.path + request.query.get("service", "")
            allowed = granted is not None and (granted.get("contents") == "write" or not pushes)
            return self._serve_git(request) if allowed else refusal(403, "Permission denied")
        if granted is not None:
            scope = next((scope for part, scope in _SCOPES.items() if part in request.path), None)
            if (request.method != "GET" or scope == "id-token") and granted.get(scope) != "write":
                return refusal(403, "Resource not accessible by integration")
            request.headers.replace_header("Authorization", f"Bearer {TOKEN}")
        return super()._dispatch(request)

    def _serve_git(self, request):
        variables = {
            "GIT_PROJECT_ROOT": str(self.bare.parents[1]),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": request.path,
            "QUERY_STRING": urlencode(request.query),
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=request.body, env=os.environ | variables, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        if request.path.endswith("receive-pack") and not self.tip(LEDGER_BRANCH):
            self.pulls.clear()  # deleting its branch closes a pull request
        return Reply(200, body, dict(line.split(": ", 1) for line in head.decode().splitlines()))

    @route("GET", f"{REPO}/pulls")
    def list_pulls(self, request):
        return Reply(200, [pull for pull in self.pulls if f"example:{pull['head']}" == request.query["head"]])

    @route("POST", f"{REPO}/pulls")
    def open_pull(self, request):
        if not self.tip(request.json["head"]) or any(p["head"] == request.json["head"] for p in self.pulls):
            return refusal(422, "Validation Failed")
        self.pulls.append(request.json)
        return Reply(201, request.json)

    @route("GET", "/identity")
    def identity_token(self, request):
        return Reply(200, {"value": "identity"})

    @route("POST", f"{REPO}/pages/deployments")
    def deploy(self, request):
        """As reported of Pages: the version must be a commit, and a repeated one changes nothing."""
        commit = request.json["pages_build_version"]
        if request.json["oidc_token"] != "identity" or not self.tip(f"{commit}^{{commit}}"):
            return refusal(404, "Not Found")
        if commit not in self.deployed:
            self.deployed.append(commit)
            self.site = self.page_artifacts[request.json["artifact_id"]]
        return Reply(200, {"id": commit, "page_url": self.site_url})

    @route("GET", rf"{REPO}/pages/deployments/(\w+)")
    def deployment(self, request, commit):
        return Reply(200, {"status": "succeed" if commit in self.deployed else "deployment_lost"})

    @route("GET", "/site/(.*)")
    def page(self, request, path):
        file = Path(self.site, path, "index.html") if self.site else None
        if file is None or not file.is_file():
            return refusal(404, "Not Found")
        return Reply(200, file.read_bytes(), {"Content-Type": "text/html"})
