"""A commit as a work tree with a `.git` of its own, which needs nothing from the host."""

import hashlib
import json
import posixpath
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from builder.disk import write_atomically
from builder.errors import InputError, NotReadyError
from builder.sources.git.command import OFFLINE, GitError, git, records
from builder.sources.git.mirror import Mirror, is_local, spells
from builder.sources.http import redacted
from builder.sources.layout import entries, leaves, set_time, usable_epoch

# Each job gets a copy of the tree. These keep git from taking new inodes and owners for changes.
_SETTINGS = "[core]\n\tlogAllRefUpdates = false\n\ttrustctime = false\n\tcheckStat = minimal\n"


@dataclass(frozen=True)
class CommitHistory:
    """A commit, the tags that lead up to it, and the repository that holds their objects."""

    repository: Path
    commit: str
    time: int
    tags: dict[str, str]
    """Name to object id."""
    own_tags: tuple[str, ...]
    """Those on the commit itself."""

    def copy_to(self, target: Path) -> None:
        """Give `target` a `.git` with exactly this history, its HEAD at the commit."""
        target.mkdir(parents=True, exist_ok=True)
        git(target, "init", "--quiet", "--template=")
        with (target / ".git/config").open("a") as config:
            config.write(_SETTINGS)
        if (self.repository / "shallow").is_file():
            shutil.copyfile(self.repository / "shallow", target / ".git/shallow")
            (target / ".git/shallow").chmod(0o644)
        quoted = json.dumps(str(self.repository / "objects"), ensure_ascii=False)
        git(
            target,
            *("pack-objects", "--quiet", "--revs", "--delta-base-offset", ".git/objects/pack/pack"),
            stdin="".join(f"{wanted}\n" for wanted in (self.commit, *self.tags.values())),
            env={"GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted},
        )
        updates = "".join(f"update refs/tags/{name} {tag}\n" for name, tag in self.tags.items())
        git(target, "update-ref", "--stdin", stdin=f"{updates}option no-deref\nupdate HEAD {self.commit}\n")
        git(target, "read-tree", "HEAD")


@dataclass(frozen=True)
class Checkout:
    history: CommitHistory
    submodules: tuple["Submodule", ...] = ()

    def unpack(self, target: Path) -> None:
        repositories = list(self._write(target))
        for path in entries(target):
            set_time(path, self.history.time)
        for repository in repositories:
            refresh_index(repository)
            set_time(repository, self.history.time)

    def _write(self, target: Path) -> Iterator[Path]:
        self.history.copy_to(target)
        target.chmod(0o755)
        git(target, "checkout-index", "--all", "--force")
        for submodule in self.submodules:
            if leaves(target / submodule.path, target):
                raise InputError(f'submodule "{submodule.path}" lies outside its repository')
            yield from submodule.checkout._write(target / submodule.path)
            git(target, "config", f"submodule.{submodule.name}.active", "true")
        yield target


@dataclass(frozen=True)
class Submodule:
    name: str
    path: str
    checkout: Checkout


def refresh_index(repository: Path) -> None:
    git(repository, "update-index", "-q", "--ignore-submodules", "--ignore-missing", "--refresh")


def read_history(repository: Path, commit: str) -> CommitHistory:
    inside = {"GIT_DIR": ".", "GIT_NO_REPLACE_OBJECTS": "1", **OFFLINE}
    layout = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    listing = git(repository, "for-each-ref", layout, f"--merged={commit}", "refs/tags", env=inside)
    rows = [line.split(" ") for line in listing.split("\n")[:-1]]
    time = git(repository, "rev-list", "-1", "--timestamp", commit, env=inside).split()[0]
    own = tuple(name for name, *ids in rows if commit in ids)
    return CommitHistory(
        repository, commit, usable_epoch(int(time)), {name: tag for name, tag, _ in rows}, own
    )


def fetch_checkout(
    mirror: Mirror, commit: str, submodules: bool, version: str | None = None, tag: str | None = None
) -> Checkout:
    """A pinned commit. What is found out the first time is kept, so later tags change nothing."""
    key = hashlib.sha256(json.dumps([version, tag]).encode()).hexdigest()[:12]
    note = mirror.folder / "pins" / f"{commit}-{key}.json"
    try:
        facts = json.loads(note.read_bytes())
    except (OSError, ValueError):
        facts = _survey(mirror, commit, version, tag)
        write_atomically(note, json.dumps(facts))
    history = CommitHistory(mirror.folder, commit, facts["time"], facts["tags"], tuple(facts["own_tags"]))
    return Checkout(history, _fetch_submodules(mirror, facts["submodules"]) if submodules else ())


def current_checkout(mirror: Mirror, ref: str, submodules: bool) -> Checkout:
    """Whatever `ref` names now, with today's tags."""
    commit = mirror.resolve(ref)
    nested = _fetch_submodules(mirror, _declared_submodules(mirror, commit)) if submodules else ()
    return Checkout(read_history(mirror.folder, commit), nested)


def _survey(mirror: Mirror, commit: str, version: str | None, tag: str | None) -> dict[str, Any]:
    if mirror.has(commit):
        # It may have been tagged since it was fetched; without a network, what is here will do.
        with suppress(NotReadyError):
            mirror.update()
    if (found := mirror.resolve(commit)) != commit:
        raise InputError(f"{commit} is a tag of {redacted(mirror.url)}, not a commit", f"pin {found}")
    history = read_history(mirror.folder, commit)
    # With 1.0rc1 and 1.0 on one commit, `git describe` may answer either. Only this version's tag stays.
    named = [name for name in history.own_tags if name == tag]
    spelled = [name for name in history.own_tags if version and spells(name, version)]
    own = named or spelled or list(history.own_tags)
    tags = {name: tag for name, tag in history.tags.items() if name in own or name not in history.own_tags}
    return {
        "time": history.time,
        "tags": tags,
        "own_tags": own,
        "submodules": _declared_submodules(mirror, commit),
    }


def _declared_submodules(mirror: Mirror, commit: str) -> list[dict[str, str]]:
    try:
        settings = records(mirror.run("config", "-z", "--list", "--blob", f"{commit}:.gitmodules"))
    except GitError:
        return []
    declared: dict[str, dict[str, str]] = {}
    for setting in settings:
        if match := re.fullmatch(r"submodule\.([^\n]+)\.(path|url|update)\n(.*)", setting, re.S):
            declared.setdefault(match[1], {"name": match[1]})[match[2]] = match[3]
    rows = (row.split("\t", 1) for row in records(mirror.run("ls-tree", "-r", "-z", commit)))
    commits = {path: about.split()[2] for about, path in rows if about.startswith("160000")}
    return [
        entry | {"commit": commits[entry["path"]]}
        for entry in declared.values()
        if entry.get("path") in commits and "url" in entry and entry.get("update") != "none"
    ]


def _fetch_submodules(parent: Mirror, declared: list[dict[str, str]]) -> tuple[Submodule, ...]:
    found = []
    for entry in declared:
        mirror = Mirror(parent.cache, submodule_url(parent.url, entry["url"]))
        found.append(Submodule(entry["name"], entry["path"], fetch_checkout(mirror, entry["commit"], True)))
    return tuple(found)


def is_on_a_server(url: str) -> bool:
    return bool(re.match(r"(https?|ssh|git)://|\w[\w.@-]*:(?!:|//)", url))


def submodule_url(parent: str, url: str) -> str:
    """Upstream chooses this address, so it may not name the host's own files or a remote helper."""
    if url.startswith(("./", "../")):
        server = re.match(r"\w+://[^/]*|[^/]+:|", parent)
        assert server is not None
        return server[0] + posixpath.normpath(posixpath.join(parent[server.end() :], url))
    if is_on_a_server(url) or (is_local(parent) and url.startswith(("/", "file://"))):
        return url
    raise InputError(f'{redacted(parent)} has a submodule at "{redacted(url)}", which is not on a server')


@contextmanager
def changes_hidden(checkout_root: Path, nested: tuple[Submodule, ...]) -> Iterator[None]:
    """Make changes to a clean checkout look as if they had always been in its commit.

    A replacement object keeps the commit's id, tags and distance, and the tree clean. Unlike
    `--assume-unchanged`, it also shows new files to backends that package what git tracks.
    """
    clean = [
        repository
        for repository in _repositories(checkout_root, nested)
        if not git(repository, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules")
    ]
    yield
    for repository in clean:
        git(repository, "add", "--all", "--force")
        tree = git(repository, "write-tree").strip()
        first, rest = git(repository, "cat-file", "commit", "HEAD").split("\n", 1)
        if first != f"tree {tree}":
            store = ("hash-object", "-t", "commit", "-w", "--literally", "--stdin")
            git(
                repository,
                "replace",
                "-f",
                "HEAD",
                git(repository, *store, stdin=f"tree {tree}\n{rest}").strip(),
            )


def _repositories(root: Path, nested: tuple[Submodule, ...]) -> Iterator[Path]:
    for submodule in nested:
        yield from _repositories(root / submodule.path, submodule.checkout.submodules)
    yield root
