"""Upstream's own Linux wheel of a release, which shows what a riscv64 wheel of it should hold."""

import re
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.record import WheelDifference
from builder.sources.download import download
from builder.sources.index.listing import Indexes, IndexFile
from builder.wheel.comparison import Outline, compare, outline_of

_ARCHITECTURES = ("x86_64", "aarch64")


def upstream_wheel(
    indexes: Indexes, name: str, version: str, python: str, architecture: str = ""
) -> IndexFile | None:
    """The manylinux wheel that this Python would install, else that of the nearest CPython."""
    release = Version(version)
    ranked = [
        (rank, file)
        for file in indexes.files(name)
        if file.is_wheel and file.version == release
        for tag in parse_wheel_filename(file.filename)[3]
        if tag.platform.endswith(architecture)
        and (rank := _rank(tag.interpreter, tag.abi, tag.platform, python))
    ]
    return min(ranked, key=lambda pair: (pair[1].yanked, pair[0], pair[1].filename))[1] if ranked else None


def upstream_outline(
    cache: Path, indexes: Indexes, name: str, version: str, python: str, architecture: str = ""
) -> Outline | None:
    file = upstream_wheel(indexes, name, version, python, architecture)
    return outline_of(download(cache, file.url, file.sha256)) if file else None


def differences_from_upstream(
    cache: Path, indexes: Indexes, ours: Outline, python: str
) -> tuple[WheelDifference, ...] | None:
    """None if upstream has no such wheel. What its aarch64 wheel lacks too is for x86 alone."""
    release = (cache, indexes, ours.name.distribution, ours.name.version, python)
    if (theirs := upstream_outline(*release)) is None:
        return None
    found = compare(ours, theirs)
    if any(each.names for each in found) and (other := upstream_outline(*release, "aarch64")):
        return compare(ours, theirs.shared_with(other))
    return found


def _rank(interpreter: str, abi: str, platform: str, python: str) -> tuple[int, ...] | None:
    architectures = [at for at, each in enumerate(_ARCHITECTURES) if platform.endswith(each)]
    if not platform.startswith("manylinux") or not architectures or not interpreter.startswith(("cp3", "py")):
        return None
    if abi == python:
        return architectures[0], 0
    newer_by = _minor(interpreter) - _minor(python)
    if abi == "none" or (abi == "abi3" and newer_by <= 0 and not python.endswith("t")):
        return architectures[0], 1, -newer_by
    return architectures[0], 2, abi.endswith("t") != python.endswith("t"), abs(newer_by)


def _minor(tag: str) -> int:
    return int(found[1]) if (found := re.match(r"[a-z]+3(\d+)", tag)) else 0
