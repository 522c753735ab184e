"""Crates that a lock file pins to a commit of a git repository, laid out as a directory source."""

import json
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from builder.cache import code_key, folder_once, key_of
from builder.errors import FailedError
from builder.rust.project import CrateManifest, is_inside, manifests_in, workspace_of
from builder.sources.git.checkout import fetch_checkout, is_on_a_server
from builder.sources.git.mirror import Mirror
from builder.sources.http import redacted

_SOURCE = re.compile(r"git\+([^?#]+)(?:\?(branch|tag|rev)=([^#]+))?#([0-9a-f]{40})")
_LINKS = "rvwheels-crates"


@dataclass(frozen=True)
class GitCrates:
    tree: Path
    directory: Path
    """Within `tree`. It holds a link to each crate."""
    origin: dict[str, str]
    """How cargo's settings name the source."""
    manifests: list[CrateManifest]


def git_crates(cache: Path, source_id: str, names: Collection[str]) -> GitCrates:
    if not (match := _SOURCE.fullmatch(source_id)) or not is_on_a_server(match[1]):
        raise FailedError(
            f'Cargo.lock takes {min(names)} from "{redacted(source_id)}", which is not a commit on a server',
            "correct it with a patch",
        )
    url, kind, reference, commit = match.groups()

    def fill(folder: Path) -> None:
        fetch_checkout(Mirror(cache, url), commit, submodules=True).unpack(folder / "tree")
        _link_crates(folder / "tree", names, f"{redacted(url)} at {commit}")

    key = key_of(commit, sorted(names), code_key("rust/git_crates.py"))
    tree = folder_once(cache / "environments" / f"crates-{key[:16]}", fill) / "tree"
    manifests = _wanted(tree, names)
    origin = {"git": url} | ({kind: unquote(reference)} if kind else {})
    return GitCrates(tree, _directory(tree, manifests), origin, manifests)


def _wanted(tree: Path, names: Collection[str]) -> list[CrateManifest]:
    """Examples and test data may repeat a name, further down."""
    deepest_first = sorted(manifests_in(tree), key=lambda each: -len(each.file.parts))
    return list({each.name: each for each in deepest_first if each.name in names}.values())


def _directory(tree: Path, manifests: Collection[CrateManifest]) -> Path:
    """Inside the crates' workspace: cargo looks above a link for the settings that its crate inherits."""
    workspaces = (workspace_of(each.file, tree) for each in manifests)
    return next((file.parent for file in workspaces if file), tree) / _LINKS


def _link_crates(tree: Path, names: Collection[str], origin: str) -> None:
    manifests = _wanted(tree, names)
    if missing := set(names) - {each.name for each in manifests}:
        raise FailedError(f"{origin} has no crate {min(missing)}", "correct Cargo.lock with a patch")
    directory = _directory(tree, manifests)
    directory.mkdir()
    for each in manifests:
        crate = each.file.parent
        (directory / each.name).symlink_to(os.path.relpath(crate, directory))
        (crate / ".cargo-checksum.json").unlink(missing_ok=True)
        (crate / ".cargo-checksum.json").write_text(json.dumps({"files": {}, "package": None}))
        # A repository keeps one licence for all its crates, at the top.
        for text in () if _licenses_in(crate) else _licenses_in(tree):
            if is_inside(text, tree):
                shutil.copyfile(text, crate / text.name)


def _licenses_in(folder: Path) -> list[Path]:
    return [file for file in folder.iterdir() if re.match("(un)?licen[cs]e|copying", file.name, re.I)]
