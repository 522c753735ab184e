"""The pending ledger: changes to `packages/` that wait on a branch, in one pull request.

Any number of runs may add to it at once, while people merge it or change the default branch. So each push is
made from the branches as they are at that moment, and only if nobody has pushed since; else it is made again.
"""

import base64
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from builder.disk import walked, write_atomically
from builder.errors import InputError, NotReadyError
from builder.release.ledger_merge import merge_ledgers
from builder.sources.git.command import GitError, git, records
from builder.sources.github import GitHub, GitHubError
from builder.workspace import Workspace

BRANCH = "rvwheels/ledger"
TITLE = "Update the ledger"
BODY = (
    "These wheels are published or yanked already, and the site shows them so. Merging records it.\n\n"
    "A file in `packages/failed/` keeps a failed version from being built again until its inputs change."
)
ATTEMPTS = 40

_REF = f"refs/heads/{BRANCH}"
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "rvwheels"), ("EMAIL", "rvwheels@invalid"))
}

Files = Mapping[str, str]
"""A state of `packages/`: the id of each file's blob, by its path in the workspace."""


@dataclass(frozen=True)
class RemoteLedger:
    default_branch: str
    default_commit: str
    pending_commit: str | None
    fork: str
    """Where the pending branch left the default one."""
    recorded: Files
    """On the default branch."""
    current: Files
    """With the pending changes."""
    overlaps: bool
    """Both branches changed one file, which GitHub might not be able to merge."""

    @property
    def commit(self) -> str:
        """The branch that moved last. It is another whenever the ledger is."""
        is_on_top = self.pending_commit and self.fork == self.default_commit
        return self.pending_commit if self.pending_commit and is_on_top else self.default_commit


class PendingLedger:
    """For a workspace in a git checkout whose remote is `origin`. Its branch and index are left alone."""

    def __init__(self, workspace: Workspace, notify: Callable[[str], None]) -> None:
        self._workspace = workspace
        self._notify = notify
        variables = ("RVWHEELS_LEDGER_TOKEN", "GITHUB_TOKEN", "GH_TOKEN")
        self._token = next((token for name in variables if (token := os.environ.get(name, "").strip())), None)
        try:
            self._origin = self._git("remote", "get-url", "origin").strip()
        except GitError as error:
            raise InputError(
                f'{workspace.root} is not a git checkout with the remote "origin": {error.cause}',
                "the pending ledger is a branch of that remote",
            ) from error

    def pull(self) -> RemoteLedger:
        """Add to the workspace's `packages/` all that the default branch and the pending one know."""
        remote = self._fetch()
        base = self._files_at(self._git("merge-base", "HEAD", remote.default_commit).strip())
        own = self._files_here()
        self._check_out(own, self._merged(base, own, remote.current))
        return remote

    def refresh(self) -> None:
        """Keep the pull request fit to be merged, and close it if nothing is left in it."""
        self._push({}, {}, may_close=True)

    @contextmanager
    def proposing(self) -> Iterator[None]:
        """Pull, and then push what the block changes. Also if it fails: what it did by then has happened."""
        self.pull()
        before = self._files_here()
        try:
            yield
        finally:
            after = self._files_here()
            try:
                default_branch = self._push(before, after)
            except BaseException:
                self._check_out(after, before)  # or the same command would find nothing to propose
                raise
            if default_branch:
                self._open_pull_request(default_branch)

    def _push(self, before: Files, after: Files, may_close: bool = False) -> str | None:
        """Returns the default branch, if something now waits to be merged into it.

        A change that is taken back leaves an empty commit, since the site is deployed only for a new one.
        """
        remote = self._fetch()
        for attempt in range(ATTEMPTS):
            wanted = self._merged(before, remote.current, after)
            base = None if wanted == remote.recorded else remote.default_branch
            if may_close and remote.pending_commit and not base:
                commit = ""
            elif wanted != remote.current or remote.overlaps:
                commit = self._commit(remote, wanted)
            else:
                return base
            try:
                lease = f"--force-with-lease={_REF}:{remote.pending_commit or ''}"
                self._git("push", "--quiet", lease, "origin", f"{commit}:{_REF}")
            except GitError as error:
                time.sleep(random.uniform(0, min(0.2 * 2**attempt, 20)))
                earlier, remote = remote, self._fetch()
                if attempt >= 2 and remote.pending_commit == earlier.pending_commit:
                    error.hint = f"the token must be allowed to write to the branch {BRANCH}"
                    raise
            else:
                return base
        raise NotReadyError(f"other runs kept pushing to {BRANCH}", "run the command again")

    def _fetch(self) -> RemoteLedger:
        # One answer names both branches, so a merge of the pull request cannot fall between them.
        listing = self._git("ls-remote", "--symref", "origin", "HEAD", _REF)
        commits = {ref: commit for commit, ref in re.findall(r"^([0-9a-f]{40,})\t(\S+)$", listing, re.M)}
        branch = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listing, re.M)
        if not (branch and "HEAD" in commits):
            raise InputError('the remote "origin" has no default branch', "push the workspace first")
        default, pending = commits["HEAD"], commits.get(_REF)
        is_shallow = self._git("rev-parse", "--is-shallow-repository").strip() == "true"
        deepen = ["--unshallow"] if is_shallow else []
        self._git("fetch", "--quiet", "--no-tags", *deepen, "origin", *filter(None, (default, pending)))
        recorded = self._files_at(default)
        if pending is None:
            return RemoteLedger(branch[1], default, None, default, recorded, recorded, overlaps=False)
        fork = self._git("merge-base", default, pending).strip()
        base, proposed = self._files_at(fork), self._files_at(pending)
        overlaps = not _changed(base, recorded).isdisjoint(_changed(base, proposed))
        current = self._merged(base, recorded, proposed)
        return RemoteLedger(branch[1], default, pending, fork, recorded, current, overlaps)

    def _merged(self, base: Files, ours: Files, theirs: Files) -> Files:
        merged: dict[str, str | None] = dict(ours)
        for path in _changed(base, theirs) & _changed(ours, theirs):
            file = PurePosixPath(path)
            if ours.get(path) == base.get(path):
                merged[path] = theirs.get(path)
            elif len(file.parts) == 2 and file.suffix == ".yaml":
                texts = (self._text(side[path]) if path in side else None for side in (base, ours, theirs))
                text = merge_ledgers(file.stem, *texts)
                merged[path] = self._git("hash-object", "-w", "--stdin", stdin=text).strip()
        return {path: blob for path, blob in merged.items() if blob}

    def _files_at(self, commit: str) -> Files:
        entries = (
            e.split("\t", 1) for e in records(self._git("ls-tree", "-r", "-z", commit, "--", "packages"))
        )
        return {path: facts.split()[2] for facts, path in entries if _is_kept(path)}

    def _files_here(self) -> Files:
        root, folder = self._workspace.root, self._workspace.packages
        found = walked(folder) if os.path.lexists(folder) else ()
        paths = [str(Path(top, name).relative_to(root)) for top, _, names in found for name in names]
        paths = list(filter(_is_kept, paths))
        blobs = self._git("hash-object", "-w", "--stdin-paths", stdin="".join(f"{root / p}\n" for p in paths))
        return dict(zip(paths, blobs.split(), strict=True))

    def _check_out(self, present: Files, wanted: Files) -> None:
        for path in _changed(present, wanted):
            if path in wanted:
                write_atomically(self._workspace.root / path, os.fsencode(self._text(wanted[path])))
            else:
                (self._workspace.root / path).unlink()

    def _commit(self, remote: RemoteLedger, wanted: Files) -> str:
        prefix, nothing = self._git("rev-parse", "--show-prefix").rstrip("\n"), "0" * len(remote.fork)
        entries = "".join(
            f"{100644 if path in wanted else 0} {wanted.get(path, nothing)}\t{prefix}{path}\0"
            for path in _changed(remote.recorded, wanted)
        )
        with TemporaryDirectory() as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            self._git("read-tree", remote.default_commit, env=index)
            self._git("update-index", "-z", "--index-info", stdin=entries, env=index)
            tree = self._git("write-tree", env=index).strip()
        return self._git("commit-tree", "-p", remote.default_commit, "-m", TITLE, tree, env=_IDENTITY).strip()

    def _open_pull_request(self, default_branch: str) -> None:
        named = re.search(r"github\.com[:/]([\w-]+/[\w.-]+?)(?:\.git)?/?$", self._origin)
        repository = os.environ.get("GITHUB_REPOSITORY") or (named and named[1])
        if not (repository and self._token):
            self._notify(f"the change is on the branch {BRANCH}, for you to merge")
            return
        path, head = f"/repos/{repository}/pulls", f"{repository.partition('/')[0]}:{BRANCH}"
        with GitHub.from_environment(self._notify, self._token) as github:
            try:
                if not github.get(path, {"head": head, "state": "open"}):
                    wanted = {"title": TITLE, "body": BODY, "head": BRANCH, "base": default_branch}
                    github.call("POST", path, json=wanted)
            except GitHubError as error:
                if error.status != 422:  # another run has opened it, or it is merged already
                    error.hint = (
                        f"the change is on the branch {BRANCH}; allow the token to open pull requests"
                    )
                    raise
        self._notify(f"the change waits in the pull request of the branch {BRANCH}")

    def _text(self, blob: str) -> str:
        return self._git("cat-file", "blob", blob)

    def _git(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        variables = _login(self._token) | dict(env or {})
        return git(self._workspace.root, *arguments, stdin=stdin, user_settings=True, env=variables)


def _changed(one: Files, other: Files) -> set[str]:
    return {path for path, _blob in one.items() ^ other.items()}


def _is_kept(path: str) -> bool:
    """Hidden and oddly named files are none of ours."""
    return path.isprintable() and not any(part.startswith(".") for part in path.split("/"))


def _login(token: str | None) -> dict[str, str]:
    """In a workflow, whose checkout keeps no credentials. A variable shows in no process list."""
    if not (token and (server := os.environ.get("GITHUB_SERVER_URL"))):
        return {}
    header = "Authorization: Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
    first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables = {"GIT_CONFIG_COUNT": str(first + 2)}
    for number, value in enumerate(("", header), first):  # the empty one drops a header that is set already
        variables[f"GIT_CONFIG_KEY_{number}"] = f"http.{server}/.extraheader"
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables
