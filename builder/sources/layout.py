"""What every unpacked tree has in common: plain modes, fixed times, and links that stay inside."""

import os
from collections.abc import Iterator
from pathlib import Path

from builder.disk import walked

# Zip files, and so wheels, hold times from 1980 to 2107. A day's margin covers every time zone.
PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
"""A folder with any of these is a Python project."""
EARLIEST = 315_619_200
LATEST = 4_323_283_200


def usable_epoch(time: float) -> int:
    return int(min(max(time, EARLIEST), LATEST))


def plain_mode(mode: int) -> int:
    return 0o755 if mode & 0o100 else 0o644


def set_time(path: Path, time: float) -> None:
    os.utime(path, (time, time), follow_symlinks=False)


def entries(root: Path) -> Iterator[Path]:
    """`root` and everything in it. Links are listed, not followed."""
    yield root
    for folder, folders, files in walked(root):
        yield from (Path(folder, name) for name in folders + files)


def settle_folders(root: Path, time: float) -> None:
    for folder, _, _ in walked(root):
        Path(folder).chmod(0o755)
        set_time(Path(folder), time)


def leaves(path: Path, root: Path) -> bool:
    """Whether following `path` ends outside `root`, now or after `root` has moved."""
    if path.is_symlink():
        target = path.readlink()
        from_root = os.path.normpath(path.parent.relative_to(root) / target)
        if target.is_absolute() or from_root.split("/")[0] == "..":
            return True
    return not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)
