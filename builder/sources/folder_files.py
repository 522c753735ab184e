"""Which files of a folder a build gets: all that git tracks, and the others unless they are leftovers."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from builder.errors import InputError
from builder.sources.git.worktree import is_repository, tracked_in, untracked_in
from builder.sources.layout import leaves
from builder.sources.leftovers import is_leftover

_LICENSE = re.compile(r"(?i:(?:UN)?LICEN[CS]E|COPYING|COPYRIGHT|NOTICE)(?:[-._][\w.-]+)?")
_DOCUMENT = re.compile(r"(?i:README|AUTHORS|CHANGELOG|CHANGES)(?:\.(?:md|rst|txt))?")


@dataclass(frozen=True)
class FolderFile:
    name: str
    is_tracked: bool
    is_ignored: bool
    repository: str
    """The submodule or other inner repository that holds it. Empty for the folder's own files."""


@dataclass(frozen=True)
class _Listing:
    """One repository's view. Each set holds paths from the source's root, with the folders above them."""

    repository: str
    tracked: frozenset[str]
    untracked: frozenset[str]
    """Neither tracked nor ignored."""


def files_in(root: Path, without: tuple[Path, ...], workdir: str | None) -> Iterator[FolderFile]:
    """Regular files and links, other than those in the folders `without`."""
    own = root / (workdir or ".")

    def walk(folder: str, listing: _Listing, is_all_ignored: bool) -> Iterator[FolderFile]:
        for entry in sorted(os.scandir(root / folder), key=lambda entry: entry.name):
            name, path = f"{folder}{entry.name}", Path(entry.path)
            if entry.name == ".git" or path in without:
                continue
            is_tracked = name in listing.tracked
            is_ignored = not is_tracked and (is_all_ignored or name not in listing.untracked)
            if not is_tracked and not (path.is_relative_to(own) and _is_wanted(root, name, is_ignored)):
                continue
            if entry.is_dir(follow_symlinks=False):
                inner = _listing_of(root, f"{name}/") if is_repository(path) and not is_ignored else listing
                found = list(walk(f"{name}/", inner, is_ignored))
                # Tools mark their own folders so, and such a folder is not there before their first run.
                if not (is_ignored and [file.name for file in found] == [f"{name}/.gitignore"]):
                    yield from found
            elif entry.is_symlink() or entry.is_file():
                yield FolderFile(name, is_tracked, is_ignored, listing.repository)

    try:
        yield from walk("", _listing_of(root, ""), False)
    except PermissionError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from error


def _listing_of(root: Path, repository: str) -> _Listing:
    folder = root / repository
    tracked = tracked_in(folder)
    untracked = untracked_in(folder, has_tracked_files=bool(tracked))
    for name in list(tracked):
        # A copy of a checkout, as a worker gets it, has a submodule's files without their repository.
        if (folder / name).is_dir() and not (folder / name).is_symlink() and not is_repository(folder / name):
            tracked |= {str(path.relative_to(folder)) for path in (folder / name).rglob("*")}
    return _Listing(repository, _with_folders(repository, tracked), _with_folders(repository, untracked))


def _with_folders(prefix: str, names: set[str]) -> frozenset[str]:
    found: set[str] = set()
    for name in names:
        while name and prefix + name not in found:
            found.add(prefix + name)
            name = name.rpartition("/")[0]
    return frozenset(found)


def _is_wanted(root: Path, name: str, is_ignored: bool) -> bool:
    path = root / name
    if is_ignored and path.is_symlink() and leaves(path, root) and not shared_document(path, root):
        return False
    # Such as a database's files, which a container of the project has written as another user.
    if is_ignored and not os.access(path, os.R_OK | (os.X_OK if os.path.isdir(path) else 0)):  # noqa: PTH112
        return False
    return not is_leftover(root, name, is_ignored=is_ignored)


def shared_document(link: Path, root: Path) -> Path | None:
    """The file that `link` leads to, if that is the licence or the like of a project that `root` is part of.

    A stranger may have made the link, so nothing else outside `root` is read: the file must have such a
    name, lie directly in a folder above `root`, and have a licence beside it.
    """
    target = Path(os.path.realpath(link))
    if link.readlink().is_absolute() or target.parent not in root.parents or not target.is_file():
        return None
    if _LICENSE.fullmatch(target.name):
        return target
    has_license = any(_LICENSE.fullmatch(path.name) for path in target.parent.iterdir())
    return target if has_license and _DOCUMENT.fullmatch(target.name) else None
