"""A new workspace, whose short workflows call the reusable ones of rvwheels."""

import importlib.metadata
import json
import re
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path

from builder import __version__
from builder.authoring.recipe_editor import create_file
from builder.errors import InputError

UNKNOWN_REPOSITORY = "OWNER/rvwheels"

_WORKFLOWS = ("build.yml", "nightly.yml", "update.yml", "yank.yml")
_FILES = {"pyproject.toml": "settings.toml", "README.md": "README.md"} | {
    f".github/workflows/{name}": name for name in _WORKFLOWS
}
_IGNORED = (".rvwheels/", "wheelhouse/")


@dataclass(frozen=True)
class NewWorkspace:
    written: list[str]
    kept: list[str]
    """Files that were there with other content."""


def own_address() -> str:
    """OWNER/REPO@REF of this rvwheels. Only an installation from GitHub knows it (PEP 610)."""
    origin = json.loads(importlib.metadata.distribution("rvwheels").read_text("direct_url.json") or "{}")
    named = re.search(r"github\.com/([\w-]+/[\w.-]+?)(?:\.git)?/?$", origin.get("url", ""))
    if named and (commit := origin.get("vcs_info", {}).get("commit_id")):
        return f"{named[1]}@{commit}"
    return f"{UNKNOWN_REPOSITORY}@v{__version__}"


def init_workspace(root: Path, uses: str) -> NewWorkspace:
    """No file is replaced, so it also completes a workspace that exists."""
    if not (address := re.fullmatch(r"([A-Za-z0-9][\w-]*/[\w.-]+)@([\w./+-]+)", uses, re.ASCII)):
        raise InputError("--uses must name a repository and a commit or tag", "write it as OWNER/REPO@REF")
    if root.exists() and not root.is_dir():
        raise InputError(f"{root}: not a folder")
    values = {"RVWHEELS": address[1], "REF": address[2]}
    templates = package_files("builder.authoring") / "workspace_files"
    texts = {
        name: re.sub(r"\b(RVWHEELS|REF)\b", lambda word: values[word[0]], (templates / source).read_text())
        for name, source in _FILES.items()
    }
    result = NewWorkspace([], [])
    for name, text in (texts | {"recipes/.gitkeep": ""}).items():
        if not (root / name).exists():
            create_file(root / name, text)
            result.written.append(name)
        elif (root / name).read_bytes() != text.encode():
            result.kept.append(name)
    if _ignore(root / ".gitignore"):
        result.written.append(".gitignore")
    return result


def _ignore(path: Path) -> bool:
    """Add the lines that are missing. Returns whether there were any."""
    old = path.read_bytes() if path.exists() else b""
    present = {line.strip().strip("/") for line in old.decode("utf-8-sig", "replace").splitlines()}
    if missing := [line for line in _IGNORED if line.strip("/") not in present]:
        with path.open("a", newline="\r\n" if b"\r\n" in old else "\n") as file:
            file.write("\n" * (old[-1:] not in b"\n") + "".join(f"{line}\n" for line in missing))
    return bool(missing)
