"""Which recipes and patches differ from a git revision."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name, canonicalize_version

from builder.errors import InputError, NotReadyError


@dataclass(frozen=True)
class Changes:
    recipes: frozenset[str]
    patched: frozenset[tuple[str, str]]
    """Names and versions, both canonical."""

    @property
    def names(self) -> frozenset[str]:
        return self.recipes | {name for name, _version in self.patched}

    def touch(self, name: str, version: str) -> bool:
        return name in self.recipes or (name, canonicalize_version(version)) in self.patched


def changes_since(root: Path, ref: str) -> Changes:
    """What the working tree changed since it branched off `ref`, new files included."""
    if (repository := _git(root, "rev-parse", "--git-dir")).returncode:
        raise InputError(f"--changed-since needs a git checkout: {repository.stderr.strip()}")
    commit = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if commit.returncode:
        raise InputError(
            f'--changed-since: "{ref}" is not a commit of this repository',
            "fetch it first; in a workflow, check out with fetch-depth: 0",
        )
    # A shallow clone may lack the common ancestor. Comparing with `ref` itself then lists more, never less.
    base = _git(root, "merge-base", commit.stdout.strip(), "HEAD").stdout or commit.stdout
    paths = [
        *_listed(root, "diff", "--name-only", "--no-renames", "--relative", base.strip()),
        *_listed(root, "ls-files", "--others", "--exclude-standard"),
    ]
    recipes = [path for path in paths if path.parent.name == "recipes" and len(path.parts) == 2]
    patches = [path.parts for path in paths if path.parts[0] == "patches" and len(path.parts) > 3]
    return Changes(
        frozenset(canonicalize_name(p.stem) for p in recipes if p.suffix.lower() in (".yaml", ".yml")),
        frozenset((canonicalize_name(parts[1]), canonicalize_version(parts[2])) for parts in patches),
    )


def _listed(root: Path, *arguments: str) -> list[PurePosixPath]:
    done = _git(root, *arguments, "-z", "--", "recipes", "patches")
    if done.returncode:
        raise NotReadyError(f"git {arguments[0]} failed in {root}: {done.stderr.strip()}")
    return [PurePosixPath(name) for name in done.stdout.split("\0") if name]


def _git(root: Path, *arguments: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            ["git", "-C", root, *arguments],
            env=os.environ | {"GIT_OPTIONAL_LOCKS": "0"},
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except FileNotFoundError:
        raise NotReadyError("--changed-since needs git, which is not installed") from None
