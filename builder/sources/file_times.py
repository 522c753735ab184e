"""The order of a folder's file times, by which make and Cython decide what to generate again.

Files that were written in one go share a place in it. Their exact times are chance, and would give each
clone of a commit an order of its own.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass

_BURST = 40_000_000
"""Nanoseconds. A program that copies files pauses for less, and nobody edits a file that fast."""
_SLOW_CHECKOUT = 1_000_000_000
"""Nanoseconds. git may take this long over one large file."""

CHECKED_OUT = 0


@dataclass(frozen=True)
class Written:
    """When a file was last written, and by what."""

    name: str
    time: int
    """Nanoseconds."""
    change: int
    """`CHECKED_OUT` if git wrote it. Otherwise it is higher for a later commit, and highest for none."""
    repository: str = ""
    """The submodule that holds it, if any."""


def ranks_of(files: Iterable[Written]) -> dict[str, int]:
    """Each file's place in the order, from 0 for the oldest."""
    ranks: dict[str, int] = {}
    rank, previous = 0, None
    for file in sorted(
        files, key=lambda file: (file.time, file.change, file.repository, _as_git_sorts(file))
    ):
        if previous and not _in_one_go(previous, file):
            rank += 1
        ranks[file.name], previous = rank, file
    return ranks


def _in_one_go(earlier: Written, later: Written) -> bool:
    if (earlier.change, earlier.repository) != (later.change, later.repository):
        return False
    continues_checkout = later.change == CHECKED_OUT and _as_git_sorts(earlier) < _as_git_sorts(later)
    return later.time - earlier.time < (_SLOW_CHECKOUT if continues_checkout else _BURST)


def _as_git_sorts(file: Written) -> bytes:
    return os.fsencode(file.name)
