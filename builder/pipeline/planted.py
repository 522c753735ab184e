"""Refusing what a cloned repository has planted in the folders that a run writes to."""

from pathlib import Path

from builder.errors import InputError, NotReadyError
from builder.sources.git.command import git, records
from builder.sources.layout import leaves
from builder.workspace import Workspace


def refuse_planted_files(workspace: Workspace, out: Path) -> None:
    """A link there would choose where the host writes, and a Slurm job's answer is loaded with pickle.

    The user may link these folders to another disk. Such a link is not committed, which tells it apart.
    """
    root = workspace.root
    folders = [folder for folder in (root / ".rvwheels", out) if root in folder.parents]
    for path in _committed(root, folders):
        if path.is_symlink() and leaves(path, root):
            problem = "a committed link that leaves the workspace, and rvwheels would write through it"
        elif path.is_relative_to(root / ".rvwheels/slurm"):
            problem = "a committed file among those that only a Slurm job may write"
        else:
            continue
        raise InputError(f"{path} is {problem}", "remove it with `git rm`")


def _committed(root: Path, folders: list[Path]) -> list[Path]:
    try:
        listing = git(root, "ls-files", "-z", "--", *(f":(literal){folder}" for folder in folders))
    except NotReadyError:  # not a checkout
        return []
    return [root / name for name in records(listing)]
