"""Finding a version's patches, and applying them with `git apply`, which never writes outside the tree.

A diff is read only as far as is needed to fit it to a tree and to name its hunks.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from builder.disk import listed
from builder.errors import FailedError, InputError
from builder.record import FileHash
from builder.sources.git.command import GitError, git, records, succeeds
from builder.sources.layout import leaves, set_time

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_EXTENDED_HEADER = re.compile(r"(old|new|deleted|(dis)?similarity|rename|copy|index) ")
_MOVED = re.compile(r"(?:rename|copy) (?:from|to) (.*\S)")
# Inside somebody's checkout, `git apply` skips in silence what it takes to be outside the current folder.
# A repository that came in an archive must not be read either: its settings can run commands.
_NO_REPOSITORY = {"GIT_DIR": os.devnull}


@dataclass(frozen=True)
class Hunk:
    old_name: str | None
    new_name: str | None
    """As in the header; None stands for /dev/null."""
    number: int
    """Counted from 1 within its file."""
    old_start: int
    header: str
    body: range
    """Indexes into the diff's lines."""

    @property
    def names(self) -> list[str]:
        return [name for name in (self.new_name, self.old_name) if name]

    def paths(self, strip: int) -> list[str]:
        return [name.split("/", strip)[-1] for name in self.names]


@dataclass(frozen=True)
class Diff:
    lines: tuple[str, ...]
    """Without their line feeds. A carriage return that belongs to the patched file is kept."""
    hunks: tuple[Hunk, ...]

    def strip_level(self, root: Path) -> int:
        """1 for `a/` and `b/` or two sibling trees; 0 for paths that start at the root."""
        names = [name for hunk in self.hunks for name in hunk.names]
        if (prefixed := self._git_prefixes()) and not any(name.startswith("./") for name in names):
            # Without prefixes the paths are the repository's, whose root may be one above the source's.
            changed = [hunk for hunk in self.hunks if hunk.old_name]
            fits = [s for s in (0, 1) if any((root / p).exists() for hunk in changed for p in hunk.paths(s))]
            return int(any(prefixed) or fits == [1])
        if all(name.startswith(("a/", "b/", "./")) for name in names):
            return 1
        if any("/" not in name for name in names):
            return 0
        if any(len({name.split("/")[0] for name in hunk.names}) > 1 for hunk in self.hunks):
            return 1
        for strip in (0, 1):
            if any((root / path).exists() for hunk in self.hunks for path in hunk.paths(strip)):
                return strip
        return 0 if all((root / name.split("/")[0]).is_dir() for name in names) else 1

    def _git_prefixes(self) -> list[bool]:
        """Whether each of git's headers has them. An empty file, a mode, a binary or a rename has no hunk."""
        found = []
        for at, line in enumerate(self.lines):
            if line.startswith("diff --git "):
                both = line.removeprefix("diff --git ").replace('"', "").rstrip()
                extended = takewhile(_EXTENDED_HEADER.match, self.lines[at + 1 : at + 8])
                moved = [match[1] for match in map(_MOVED.match, extended) if match]
                bare = moved or [both[: len(both) // 2]] * 2
                found.append(both != " ".join(bare).replace('"', ""))
        return found

    def fitted(self, root: Path, strip: int) -> str:
        """The text of the diff, each hunk with the line endings of the file that it changes."""
        lines = list(self.lines)
        for hunk in self.hunks:
            files = [root / path for path in hunk.paths(strip)]
            file = next((file for file in files if not leaves(file, root) and file.is_file()), None)
            ending = _uniform_ending(file.read_bytes()) if file else None
            whole = [at for at in hunk.body if not "".join(lines[at + 1 : at + 2]).startswith("\\")]
            whole = [at for at in whole if not lines[at].startswith("\\")]
            old = [lines[at] for at in whole if not lines[at].startswith("+")]
            if ending is not None and any(line.endswith("\r") != bool(ending) for line in old):
                for at in whole:
                    lines[at] = (lines[at].removesuffix("\r") or " ") + ending
        return "".join(f"{line}\n" for line in lines)


def parse_diff(text: str) -> Diff:
    text = text.removeprefix("\ufeff")
    if re.search(r"^(diff --git|\+\+\+|@@) .*\r\n", text, re.M) and not re.search(
        r"^\+\+\+ .*[^\r]\n@@", text, re.M
    ):
        text = text.replace("\r\n", "\n")  # an editor or a checkout converted the whole patch
    lines = text.removesuffix("\n").split("\n")
    hunks: list[Hunk] = []
    names: tuple[str | None, str | None] = (None, None)
    number = at = 0
    while at < len(lines):
        line = lines[at]
        at += 1
        if line.startswith("+++ ") and lines[at - 2].startswith("--- "):
            names, number = (_name(lines[at - 2]), _name(line)), 0
        elif (match := _HUNK.match(line)) and any(names):
            start, old, new = at, int(match[2] or 1), int(match[3] or 1)
            while at < len(lines) and (old > 0 or new > 0):
                old -= not lines[at].startswith(("+", "\\"))
                new -= not lines[at].startswith(("-", "\\"))
                at += 1
            number += 1
            hunks.append(Hunk(*names, number, int(match[1]), match[0], range(start, at)))
    return Diff(tuple(lines), tuple(hunks))


def _name(header: str) -> str | None:
    name = header[4:].split("\t")[0].strip().strip('"').replace("\0", "")
    return None if name == "/dev/null" else name


def _uniform_ending(content: bytes) -> str | None:
    """What precedes every line feed: a carriage return or nothing. None if the file mixes them."""
    feeds, pairs = content.count(b"\n"), content.count(b"\r\n")
    return None if 0 < pairs < feeds or not feeds else "\r" if pairs else ""


@dataclass(frozen=True)
class Patch:
    label: str
    content: bytes = field(repr=False)
    remedy: str = "make the patch again against this version, with paths from the root of the source"
    """What to do if it does not apply."""
    strip: int | None = None
    """The folders to take off its paths. By default, the patch and the tree tell."""

    @property
    def fact(self) -> FileHash:
        digest = hashlib.sha256(self.content).hexdigest()
        return FileHash(filename=Path(self.label).name, sha256=digest, size=len(self.content))


@contextmanager
def _reading() -> Iterator[None]:
    """Taking a folder for empty would give an unpatched wheel."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from error


@_reading()
def subfolders(folder: Path, is_wanted: Callable[[str], bool] = bool) -> list[Path]:
    wanted = (path for path in listed(folder, "[!.]*") if is_wanted(path.name))
    # `stat`, unlike `is_dir`, fails on a broken link and on what cannot be reached.
    return [path for path in wanted if stat.S_ISDIR(path.stat().st_mode)]


def patch_folder(patches: Path, name: str, version: str) -> Path | None:
    """`patches/<name>/<version>`, however the two are spelled."""
    found = [
        folder
        for package in subfolders(patches, lambda it: canonicalize_name(it) == canonicalize_name(name))
        for folder in subfolders(
            package, lambda it: canonicalize_version(it) == canonicalize_version(version)
        )
    ]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} hold patches for one version", "keep only one")
    return found[0] if found else None


@_reading()
def patch_files(folder: Path | None) -> list[Path]:
    return listed(folder, "[!.]*.patch") if folder else []


def read_patches(patches: Path, name: str, version: str) -> tuple[Patch, ...]:
    found = []
    for path in patch_files(patch_folder(patches, name, version)):
        label = str(path.relative_to(patches.parent))
        try:
            found.append(Patch(label, path.read_bytes()))
        except OSError as error:
            raise InputError(f"{label}: cannot be read: {error.strerror}") from error
    return tuple(found)


class AlreadyAppliedError(FailedError):
    """The source already holds a patch's changes."""


def apply_patch(patch: Patch, root: Path, time: int) -> None:
    """Apply all of the patch or none of it. What it touches is dated `time`."""
    diff = parse_diff(os.fsdecode(patch.content))
    strip = diff.strip_level(root) if patch.strip is None else patch.strip
    text = diff.fitted(root, strip)
    if "GIT binary patch" in diff.lines:
        text += "\n"  # its data ends with an empty line, which editors remove from the end of a file
    command = ("apply", f"-p{strip}", "--whitespace=nowarn")
    try:
        touched = git(root, *command, "--numstat", "-z", "--apply", stdin=text, env=_NO_REPOSITORY)
    except GitError as error:
        if succeeds(root, *command, "--reverse", "--check", stdin=text, env=_NO_REPOSITORY):
            raise AlreadyAppliedError(
                f"{patch.label} is already applied in this source", "delete the patch"
            ) from error
        if binary := re.search(r"^index .*\nBinary files .* and (.*) differ$", text, re.M):
            raise FailedError(
                f"{patch.label} names the binary file {binary[1]}, but does not hold its content",
                "make the patch again with `git diff --binary`",
            ) from error
        raise FailedError(
            f"{patch.label} does not apply: {_failure(diff, strip, error)}", patch.remedy
        ) from error
    for row in records(touched):
        name = Path(row.split("\t", 2)[-1])
        for path in (root / part for part in (name, *name.parents)):
            if os.path.lexists(path) and (path == root or not leaves(path.parent, root)):
                set_time(path, time)


def _failure(diff: Diff, strip: int, error: GitError) -> str:
    failed = re.findall(r"^error: patch failed: (.*):(\d+)$", error.stderr, re.M)
    hunks = [
        f"hunk {hunk.number} of {path} ({hunk.header})"
        for path, line in failed
        for hunk in diff.hunks
        if hunk.old_start == int(line) and path in hunk.paths(strip)
    ]
    return f"the source differs at {' and '.join(hunks)}" if hunks else error.cause
