"""Finding a version's patches, and applying them with `git apply`, which never writes outside the tree."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from builder.errors import FailedError, InputError
from builder.record import FileHash
from builder.sources.diff import Diff, parse_diff
from builder.sources.git import GitError, git, records, succeeds
from builder.sources.layout import leaves, set_time

# Inside somebody's checkout, `git apply` skips in silence what it takes to be outside the current folder.
# A repository that came in an archive must not be read either: its settings can run commands.
_NO_REPOSITORY = {"GIT_DIR": os.devnull}


@dataclass(frozen=True)
class Patch:
    label: str
    content: bytes = field(repr=False)

    @property
    def fact(self) -> FileHash:
        digest = hashlib.sha256(self.content).hexdigest()
        return FileHash(filename=Path(self.label).name, sha256=digest, size=len(self.content))


def subfolders(folder: Path) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in found if path.is_dir() and not path.name.startswith(".")]


def patch_folder(patches: Path, name: str, version: str) -> Path | None:
    """`patches/<name>/<version>`, however the two are spelled."""
    found = [
        folder
        for package in subfolders(patches)
        if canonicalize_name(package.name) == canonicalize_name(name)
        for folder in subfolders(package)
        if canonicalize_version(folder.name) == canonicalize_version(version)
    ]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} hold patches for one version", "keep only one")
    return found[0] if found else None


def patch_files(folder: Path | None) -> list[Path]:
    return sorted(folder.glob("[!.]*.patch")) if folder else []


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
    strip = diff.strip_level(root)
    text = diff.fitted(root, strip)
    command = ("apply", f"-p{strip}", "--whitespace=nowarn")
    try:
        touched = git(root, *command, "--numstat", "-z", "--apply", stdin=text, env=_NO_REPOSITORY)
    except GitError as error:
        if succeeds(root, *command, "--reverse", "--check", stdin=text, env=_NO_REPOSITORY):
            raise AlreadyAppliedError(
                f"{patch.label} is already applied in this source", "delete the patch"
            ) from error
        raise FailedError(
            f"{patch.label} does not apply: {_failure(diff, strip, error)}",
            "make the patch again against this version, with paths from the root of the source",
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
