"""Cached bare copies of git repositories. They only grow, so whatever was once fetched stays usable."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from builder.cache import lock_for
from builder.disk import replacing
from builder.errors import InputError, NotReadyError
from builder.sources.git.command import GitError, git, succeeds
from builder.sources.http import mirrored, redacted
from builder.waiting import server_of

_BRANCHES_AND_TAGS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
_STALL_LIMIT = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "120"}
_NO_SUCH_REF = re.compile(r"couldn't find remote ref|not our ref|unadvertised object|invalid refspec", re.I)


@dataclass(frozen=True)
class DatedCommit:
    id: str
    time: int
    """The committer's time, in seconds since 1970."""
    subject: str


def is_local(url: str) -> bool:
    return url.startswith("file://") or re.match(r"[^/]+:", url) is None


def located(url: str, root: Path) -> str:
    """`url`, or the absolute form of a path that is relative to `root`."""
    return str((root / Path(url).expanduser()).resolve()) if is_local(url) and "://" not in url else url


@dataclass(frozen=True)
class Mirror:
    cache: Path
    url: str = field(repr=False)
    """May hold credentials, so it is passed to each command and never stored. See `located` for paths."""

    @property
    def folder(self) -> Path:
        public = redacted(self.url).rstrip("/")
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", public.removesuffix(".git").rpartition("/")[2])[:40]
        return self.cache / "git" / f"{name}-{hashlib.sha256(public.encode()).hexdigest()[:16]}.git"

    def run(self, *arguments: str) -> str:
        return git(self.folder, *arguments, env={"GIT_DIR": "."})

    def update(self) -> None:
        self._fetch(*_BRANCHES_AND_TAGS)

    def has(self, commit: str) -> bool:
        """Whether the commit is here with all of its history. An interrupted fetch leaves parts."""
        complete = ("rev-list", "--objects", "--quiet", f"{commit}^{{commit}}", "--not", "--all")
        return self.folder.is_dir() and succeeds(self.folder, *complete, env={"GIT_DIR": "."})

    def resolve(self, ref: str) -> str:
        """The commit that a branch, tag, full ref or commit id names upstream now."""
        if not re.fullmatch(r"[^-+\s:*?\[\\\0][^\s:*?\[\\\0]*", ref) or ".." in ref:
            raise InputError(f'"{ref}" is not the name of a branch, a tag or a commit')
        is_id = re.fullmatch(r"[0-9a-fA-F]{40}", ref) is not None
        if not (is_id and self.has(ref)):
            self.update()
        name = ref
        if (is_id and not self.has(ref)) or ref == "HEAD" or ref.startswith("refs/"):
            name = f"refs/fetched/{hashlib.sha256(ref.encode()).hexdigest()[:16]}"
            self._fetch(f"+{ref}:{name}", wanted=ref)
        try:
            return self.run("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").strip()
        except GitError as error:
            raise self._lacks(ref) from error

    def first_parents(self, old: str, new: str) -> list[DatedCommit]:
        """The commits after `old`, up to and including `new`, along first parents, oldest first."""
        start, end = self.resolve(old), self.resolve(new)
        if not succeeds(self.folder, "merge-base", "--is-ancestor", start, end, env={"GIT_DIR": "."}):
            raise InputError(f'"{old}" is not an ancestor of "{new}" in {redacted(self.url)}')
        return self._log("--first-parent", "--reverse", f"{start}..{end}")

    def remote_tags(self) -> dict[str, str]:
        """Upstream's tags and the commit of each, without fetching any history."""
        listing = self._ask(self.cache, "ls-remote", "--tags", "--", mirrored(self.url))
        pairs = sorted(line.split("\trefs/tags/")[::-1] for line in listing.splitlines())
        # An annotated tag is listed twice, and its `^{}` line, which sorts later, names the commit.
        return {name.removesuffix("^{}"): commit for name, commit in pairs}

    def _log(self, *selection: str) -> list[DatedCommit]:
        lines = self.run("log", "--format=%H %ct %s", *selection, "--").split("\n")[:-1]
        fields = (line.split(" ", 2) for line in lines)
        return [DatedCommit(commit, int(time or 0), subject) for commit, time, subject in fields]

    def _fetch(self, *refspecs: str, wanted: str | None = None) -> None:
        options = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--update-shallow")
        with self._writable():
            self._ask(self.folder, "fetch", *options, "--", mirrored(self.url), *refspecs, wanted=wanted)

    def _ask(self, folder: Path, *arguments: str, wanted: str | None = None) -> str:
        folder.mkdir(parents=True, exist_ok=True)
        env = _STALL_LIMIT | {"GIT_DIR": "."}
        try:
            return git(folder, *arguments, user_settings=True, env=env, server=server_of(self.url))
        except GitError as error:
            if wanted and _NO_SUCH_REF.search(error.stderr):
                raise self._lacks(wanted) from error
            raise NotReadyError(
                f"cannot reach the repository {redacted(self.url)}: {error.cause}",
                "check the address and the network; git's credential helpers and url.<base>.insteadOf apply",
            ) from error

    def _lacks(self, ref: str) -> InputError:
        return InputError(f'{redacted(self.url)} has no commit, branch or tag "{ref}"')

    @contextmanager
    def _writable(self) -> Iterator[None]:
        with lock_for(self.folder):
            if not self.folder.is_dir():
                with replacing(self.folder) as partial:
                    git(partial.parent, "init", "--quiet", "--bare", "--template=", str(partial))
            # Holding our lock, any of git's is the remains of a killed fetch.
            for stale in (*self.folder.glob("*.lock"), *self.folder.glob("refs/**/*.lock")):
                stale.unlink(missing_ok=True)
            yield


def version_of_tag(tag: str, pattern: str | None = None) -> str | None:
    """The version that `tag` spells: by a pattern such as `v{version}`, or else after any prefix."""
    if pattern is None:
        match = re.fullmatch(r"(?:.*?[-_/])??[vV]?(\d+\..*|\d+)", tag)
    else:
        before, marker, after = pattern.partition("{version}")
        match = re.fullmatch(rf"{re.escape(before)}(\d.*){re.escape(after)}", tag) if marker else None
    try:
        return match[1] if match and Version(match[1]) else None
    except InvalidVersion:
        return None


def spells(tag: str, version: str) -> bool:
    found = version_of_tag(tag)
    return found is not None and Version(found) == Version(version)
