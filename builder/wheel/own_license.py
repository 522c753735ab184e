"""The project's own licence: whether a wheel has it, and where the source keeps it."""

import re
from collections.abc import Iterable
from pathlib import Path

from builder.disk import listed
from builder.wheel.metadata import Headers

_LICENSE = re.compile(
    r"(?i)(^|[/._-])((un)?licen[cs]es?|copying\d?|copyright)([._-][^/]*)?$|(^|/)licen[cs]es/[^/]+$"
    r"|\.dist-info/licenses/"
)
_NOT_A_LICENSE = re.compile(r"(?i)\.(py[cix]?|so|c|h|js|json|cmake)$|(^|/)(authors|contributors)[^/]*$")
_OF_OTHER_CODE = re.compile(r"\.dist-info/licenses/(bundled|vendored|crates)/")
_LARGEST_TEXT = 1 << 20


def has_own_license(members: Iterable[str], metadata: bytes) -> bool:
    """The text of a library or a crate does not stand in for it."""
    declared = {name.rpartition("/")[2] for name in Headers.parse(metadata).values("License-File")}
    for member in members:
        is_declared = member.partition(".dist-info/")[2] in declared
        if (is_declared or _is_license(member)) and not _OF_OTHER_CODE.search(member):
            return True
    return False


def own_license_texts(root: Path, subdir: str) -> dict[str, bytes]:
    """From the project's folder, or else from the nearest one above it that has any."""
    for folder in (Path(subdir), *Path(subdir).parents):
        texts = {}
        for path in listed(root / folder):
            is_plain = path.resolve().is_relative_to(root.resolve()) and path.is_file()
            is_plain = is_plain and 0 < path.stat().st_size <= _LARGEST_TEXT
            if is_plain and _is_license(path.name) and re.fullmatch(r"\w[\w.+-]*", path.name, re.ASCII):
                texts[path.name] = path.read_bytes()
        if texts:
            return texts
    return {}


def _is_license(name: str) -> bool:
    return bool(_LICENSE.search(name)) and not _NOT_A_LICENSE.search(name)
