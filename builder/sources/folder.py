"""A local folder as a source: its files as they are now, without those that git ignores."""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.disk import sha256_of
from builder.errors import InputError
from builder.sources.git.checkout import CommitHistory, read_history, refresh_index
from builder.sources.git.command import GitError, git, records
from builder.sources.layout import EARLIEST, leaves, plain_mode, set_time, settle_folders

_LIST = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")


@dataclass(frozen=True)
class Folder:
    root: Path
    files: dict[str, str]
    """Each relative path, and a fingerprint of its mode and content."""
    history: CommitHistory | None
    """Set if the folder is the top of a git checkout."""

    @property
    def epoch(self) -> int:
        return self.history.time if self.history else EARLIEST

    @property
    def sha256(self) -> str:
        """Tags count as content, since they decide the version that the project reports."""
        content = [self.files, self.history.tags if self.history else {}]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    def unpack(self, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for name, fingerprint in self.files.items():
            original, copy = self.root / name, target / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            if os.path.lexists(original):
                shutil.copyfile(original, copy, follow_symlinks=False)
                if not copy.is_symlink():
                    copy.chmod(plain_mode(original.stat().st_mode))
            if _fingerprint(copy) != fingerprint:
                raise InputError(f"{original} changed while the build was starting", "build again")
            set_time(copy, self.epoch)
        if self.history:
            self.history.copy_to(target)
            for row in records(git(target, "ls-files", "-z", "--stage")):
                submodule = target / row.split("\t", 1)[1]
                if (
                    row.startswith("160000")
                    and not os.path.lexists(submodule)
                    and not leaves(submodule, target)
                ):
                    submodule.mkdir(parents=True)  # git takes a missing one for a change
            refresh_index(target)
        settle_folders(target, self.epoch)


def read_folder(root: Path, without: tuple[Path, ...] = ()) -> Folder:
    """`without` names folders that the build itself writes to, should they lie inside."""
    if not root.is_dir():
        raise InputError(f"{root}: the source is not a folder")
    root = root.resolve()
    history = _history(root)
    skipped = [path.resolve() for path in without if not root.is_relative_to(path.resolve())]
    files = {}
    for path in sorted(set(_files(root))):
        if any(map(path.is_relative_to, skipped)) or not (fingerprint := _fingerprint(path)):
            continue
        if path.is_symlink() and not history and leaves(path, root):
            raise InputError(
                f"{path} is a link that leaves the source folder",
                "copy the file in, or list it in .gitignore",
            )
        files[str(path.relative_to(root))] = fingerprint
    if not files:
        raise InputError(f"{root}: the source folder holds no files")
    return Folder(root, files, history)


def _fingerprint(path: Path) -> str | None:
    try:
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return f"link {path.readlink()}"
        return f"{plain_mode(mode):o} {sha256_of(path)}" if stat.S_ISREG(mode) else None
    except (FileNotFoundError, NotADirectoryError):
        return None  # tracked, but deleted
    except PermissionError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def _history(root: Path) -> CommitHistory | None:
    if not (root / ".git").exists():
        return None
    try:
        asked = ("rev-parse", "--git-common-dir", "--verify", "HEAD")
        repository, commit = git(root, *asked, env={"GIT_DIR": ".git"}).splitlines()
    except GitError:
        return None  # no commit yet
    return read_history((root / repository).resolve(), commit)


def _files(root: Path) -> Iterator[Path]:
    for name in _listing(root):
        path = root / name
        if path.parent.resolve() != path.parent:
            continue  # tracked, but its folder has since become a link
        if not path.is_dir() or path.is_symlink():
            yield path
        elif path != root and (path / ".git").exists():
            yield from _files(path)


def _listing(root: Path) -> list[str]:
    try:
        # Naming the repository spares git's refusal of one that another user owns.
        own = {"GIT_DIR": ".git"} if (root / ".git").exists() else {}
        if names := records(git(root, *_LIST, user_settings=True, env=own)):
            return names
    except GitError:
        pass
    # In no checkout, or ignored as a whole by the one around it: only its own .gitignore files count.
    with TemporaryDirectory() as empty:
        git(Path(empty), "init", "--quiet", "--bare", "--template=")
        return records(git(root, *_LIST, env={"GIT_DIR": empty, "GIT_WORK_TREE": "."}))
