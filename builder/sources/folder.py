"""A local folder as a source: its files as they are now, with the order of their times."""

import hashlib
import json
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.cache import key_of
from builder.disk import sha256_of
from builder.errors import InputError
from builder.sources.file_times import CHECKED_OUT, Written, ranks_of
from builder.sources.folder_files import FolderFile, files_in, shared_document
from builder.sources.git import worktree
from builder.sources.git.checkout import CommitHistory
from builder.sources.layout import EARLIEST, leaves, plain_mode, set_time, settle_folders

_UNCOMMITTED = sys.maxsize


@dataclass(frozen=True)
class GitStatus:
    """How git sees the files of a checkout. A project's version and its package data may depend on that."""

    changed: tuple[str, ...] = ()
    """Tracked files that differ from the commit."""
    staged: tuple[str, ...] = ()
    """Those of `changed` that are in git's index and in the folder."""
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class Folder:
    root: Path
    files: dict[str, str]
    """Each relative path, and a fingerprint of its mode and content."""
    history: CommitHistory | None
    """Set if the folder is the top of a git checkout."""
    status: GitStatus
    ranks: dict[str, int]
    """Each regular file's place in the order of times."""

    @property
    def epoch(self) -> int:
        return self.history.time if self.history else EARLIEST

    @property
    def newest(self) -> int:
        """The time of a copy's newest file. Each older rank is a second earlier, and none is before 1980."""
        return max(self.epoch, EARLIEST + max(self.ranks.values(), default=0))

    @property
    def sha256(self) -> str:
        """Tags count as content, since they decide the version that the project reports."""
        content = [self.files, self.history.tags if self.history else {}]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def state(self) -> str:
        """A hash of all else that a build can see. Unlike `sha256`, it does not go into the wheel."""
        return key_of(self.ranks, vars(self.status))

    def unpack(self, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        oldest = self.newest - max(self.ranks.values(), default=0)
        for name, fingerprint in self.files.items():
            original, copy = _content_of(self.root, name), target / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(original):
                shutil.copyfile(original, copy, follow_symlinks=False)
                if not copy.is_symlink():
                    copy.chmod(plain_mode(original.stat().st_mode))
            if _fingerprint(copy) != fingerprint:
                raise InputError(f"{original} changed while the build was starting", "build again")
            set_time(copy, oldest + self.ranks.get(name, 0))
        if self.history:
            self.history.copy_to(target)
            worktree.mirror_status(target, self.status.staged, self.status.changed)
            worktree.mirror_ignored(target, self.status.ignored)
        settle_folders(target, oldest)


def read_folder(root: Path, without: tuple[Path, ...] = (), workdir: str | None = None) -> Folder:
    """`without` names folders that the build itself writes to, should they lie inside.

    With `workdir`, a folder inside `root`, everything outside that folder must be tracked by git.
    """
    if not root.is_dir():
        raise InputError(f"{root}: the source is not a folder")
    root = root.resolve()
    history = worktree.history_of(root)
    found = list(files_in(root, tuple(path.resolve() for path in without), workdir))
    files = {}
    for file in found:
        path = _content_of(root, file.name)
        if path.is_symlink() and not history and leaves(path, root):
            raise InputError(
                f"{path} is a link that leaves the source folder",
                "copy the file in, or list it in .gitignore",
            )
        if fingerprint := _fingerprint(path):
            files[file.name] = fingerprint
    if not files:
        raise InputError(f"{root}: the source folder holds no files")
    found = [file for file in found if file.name in files]
    changed = worktree.changed_in(root) if history else set()
    status = _status(found, changed) if history else GitStatus()
    return Folder(root, files, history, status, ranks_of(_writes(root, found, changed)))


def _content_of(root: Path, name: str) -> Path:
    """The file to copy. A link to a licence above the folder would lead nowhere in the copy."""
    path = root / name
    return (path.is_symlink() and shared_document(path, root)) or path


def _fingerprint(path: Path) -> str | None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return f"link {path.readlink()}"
        return f"{plain_mode(mode):o} {sha256_of(path)}" if stat.S_ISREG(mode) else None
    except (FileNotFoundError, NotADirectoryError):
        return None  # removed since the folder was listed
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _status(files: Sequence[FolderFile], changed: set[str]) -> GitStatus:
    return GitStatus(
        changed=tuple(sorted(changed)),
        staged=tuple(file.name for file in files if file.is_tracked and file.name in changed),
        ignored=tuple(file.name for file in files if file.is_ignored),
    )


def _writes(root: Path, files: Sequence[FolderFile], changed: set[str]) -> Iterator[Written]:
    """Links have no part in the order: make and Cython look at the file that a link leads to."""
    commits = worktree.commits_made_in(root) if worktree.is_repository(root) else {}
    for file in files:
        status = (root / file.name).lstat()
        if stat.S_ISREG(status.st_mode):
            is_committed = file.is_tracked and file.name not in changed
            change = commits.get(file.name, CHECKED_OUT) if is_committed else _UNCOMMITTED
            yield Written(file.name, status.st_mtime_ns, change, file.repository)
