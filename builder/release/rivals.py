"""Rivals: wheels of one version that serve the same Python, between which an installer would choose.

It chooses by the platform and Python tags first and by the build tag last, so it may well take the older.
"""

from packaging.utils import BuildTag, parse_wheel_filename

from builder.record import Record
from builder.release.ledger import unserved

_EVERY_PYTHON = tuple(f"cp3{minor}{kind}" for minor in range(6, 40) for kind in ("", "t"))


def pythons_served(filename: str) -> frozenset[str]:
    return frozenset(_EVERY_PYTHON).difference(unserved(_EVERY_PYTHON, [filename]))


def are_rivals(one: str, other: str) -> bool:
    """For the file names of two wheels of one version."""
    return one != other and not pythons_served(one).isdisjoint(pythons_served(other))


def made_alike(one: Record, other: Record) -> bool:
    """Whether two jobs had the same inputs, apart from their Python."""
    keys = {"key", "build_key", "source_state"}
    return one.inputs.model_dump(exclude=keys) == other.inputs.model_dump(exclude=keys)


def build_tag(filename: str) -> BuildTag:
    return parse_wheel_filename(filename)[2]


def outranks(new: str, old: str) -> bool:
    """Whether every installer that could take `old` takes `new`."""
    newer, older = parse_wheel_filename(new), parse_wheel_filename(old)
    return newer[1] == older[1] and newer[2] > older[2] and newer[3] >= older[3]
