"""What git says of a folder on the host: which files it tracks, ignores, and takes for changed.

The user's settings count, as they do for `git status`. The repository may be a stranger's, so no command
that its settings name is run, and nothing is written to it.
"""

import os
import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.sources.git.checkout import CommitHistory, read_history, refresh_index
from builder.sources.git.command import OFFLINE, GitError, git, records
from builder.sources.layout import leaves

_SUBMODULE = "160000"
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")
_STATUS = ("status", "--porcelain", "-z", "--untracked-files=no", "--ignore-submodules=all", "--no-renames")
_FILES_OF_COMMITS = ("diff-tree", "--stdin", "-z", "-r", "--root", "--name-only", "--no-renames")
_LOCAL_COMMIT = re.compile(r"^\w+ (\w+) [^\t\n]*\tcommit\b", re.M)
"""In the reflog: `commit: fix` and `commit (amend): fix`, but not `clone: from …` or `checkout: moving …`."""


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def _ask(folder: Path, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    # Naming the repository spares git's refusal of one that another user owns.
    own = {"GIT_DIR": ".git", "GIT_WORK_TREE": "."} if is_repository(folder) else {}
    variables = {**own, **OFFLINE, "GIT_OPTIONAL_LOCKS": "0", **(env or {})}
    return git(folder, *arguments, stdin=stdin, user_settings=True, env=variables)


def history_of(top: Path) -> CommitHistory | None:
    """None unless `top` is the top of a checkout that has a commit."""
    if not is_repository(top):
        return None
    try:
        repository, commit = _ask(top, "rev-parse", "--git-common-dir", "--verify", "HEAD").splitlines()
    except GitError:
        return None
    return read_history((top / repository).resolve(), commit)


def tracked_in(folder: Path) -> set[str]:
    """The files and submodules in git's index. There are none outside a repository."""
    try:
        return set(records(_ask(folder, "ls-files", "-z")))
    except GitError:
        return set()


def untracked_in(folder: Path, *, has_tracked_files: bool) -> set[str]:
    """The files that git neither tracks nor ignores. A repository inside the folder is one entry."""
    with suppress(GitError):
        names = records(_ask(folder, *_UNTRACKED))
        if names or has_tracked_files:
            return {name.removesuffix("/") for name in names}
    # In no checkout, or ignored as a whole by the one around it: only its own .gitignore files count.
    with TemporaryDirectory() as empty:
        git(Path(empty), "init", "--quiet", "--bare", "--template=")
        names = records(git(folder, *_UNTRACKED, env={"GIT_DIR": empty, "GIT_WORK_TREE": "."}))
    return {name.removesuffix("/") for name in names}


def changed_in(top: Path) -> set[str]:
    """The tracked files that differ from the commit, as `git status` lists them."""
    no_filters = _without_filters(top)
    changed = {row[3:] for row in records(_ask(top, *_STATUS, env=no_filters))}
    attributes = records(_ask(top, "check-attr", "-z", "--stdin", "filter", stdin=_listed(changed)))
    filtered = set()
    for name, driver in zip(attributes[0::3], attributes[2::3], strict=False):
        if driver != "unspecified":
            filtered.add(name)
    if not filtered:
        return changed
    # git compares the content of a file that is as new as the index, and that takes the filter, such as
    # that of Git LFS. With a newer copy of the index, it goes by the file's size and times.
    with TemporaryDirectory() as scratch:
        index = Path(scratch, "index")
        shutil.copyfile(_own_file(top, "index"), index)
        later = index.stat().st_mtime + 1
        os.utime(index, (later, later))
        rows = records(_ask(top, *_STATUS, env=no_filters | {"GIT_INDEX_FILE": str(index)}))
    return (changed - filtered) | (filtered & {row[3:] for row in rows})


def _without_filters(top: Path) -> dict[str, str]:
    """Variables that turn off each filter in the settings. Unlike `-c`, they take a name with a `=`."""
    names = records(_ask(top, "config", "-z", "--list", "--name-only"))
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    variables: dict[str, str] = {}
    for name in names:
        if name.startswith("filter."):
            variables |= {f"GIT_CONFIG_KEY_{count}": name, f"GIT_CONFIG_VALUE_{count}": ""}
            count += 1
    return variables | {"GIT_CONFIG_COUNT": str(count)}


def commits_made_in(top: Path) -> dict[str, int]:
    """Each file that was committed in this very checkout, and the number of its last commit, from 1."""
    try:
        commits = _LOCAL_COMMIT.findall(_own_file(top, "logs/HEAD").read_text(errors="replace"))
        listing = _ask(top, *_FILES_OF_COMMITS, stdin="".join(f"{commit}\n" for commit in commits))
    except (OSError, GitError):  # there is no reflog, or a partial clone lacks the trees
        return {}
    numbers = {commit: number for number, commit in enumerate(commits, 1)}
    found, number = {}, 0
    for entry in records(listing):
        if entry in numbers:
            number = numbers[entry]
        else:
            found[entry] = number
    return found


def _own_file(top: Path, name: str) -> Path:
    return top / _ask(top, "rev-parse", "--git-path", name).removesuffix("\n")


def _listed(names: Collection[str]) -> str:
    return "".join(f"{name}\0" for name in sorted(names))


def mirror_status(copy: Path, staged: Collection[str], changed: Collection[str]) -> None:
    """Make git take the same files for tracked and for changed in `copy` as it does on the host.

    The copy has none of the host's settings, such as `core.autocrlf`, `core.fileMode` or a filter.
    `staged` holds the changed files that git tracks, new ones included.
    """
    added = set(staged)
    for row in records(git(copy, "ls-files", "-z", "--stage")):
        name = row.split("\t", 1)[1]
        added.discard(name)
        if row.startswith(_SUBMODULE) and not os.path.lexists(copy / name) and not leaves(copy / name, copy):
            (copy / name).mkdir(parents=True)  # git takes a missing one for a change
    git(copy, "update-index", "-z", "--add", "--replace", "--stdin", stdin=_listed(added))
    refresh_index(copy)
    differing = set(records(git(copy, "diff-files", "-z", "--name-only", "--ignore-submodules")))
    git(copy, "update-index", "-z", "--assume-unchanged", "--stdin", stdin=_listed(differing - set(changed)))


def mirror_ignored(copy: Path, ignored: Collection[str]) -> None:
    """Make git ignore in `copy` what only the host's settings or `.git/info/exclude` have it ignore."""
    unknown = set(ignored) & set(records(git(copy, *_UNTRACKED)))
    if patterns := [
        "/" + re.sub(r"([\\*?\[ ])", r"\\\1", name).replace("\n", "?") for name in sorted(unknown)
    ]:
        (copy / ".git/info").mkdir(exist_ok=True)
        (copy / ".git/info/exclude").write_bytes(os.fsencode("\n".join(patterns) + "\n"))
