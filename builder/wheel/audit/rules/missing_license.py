"""A wheel without any licence text."""

import re
from collections.abc import Iterator

from packaging.metadata import parse_email

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem

SEVERITY = "warning"

_LICENSE = re.compile(
    r"(?i)(^|[/._-])((un)?licen[cs]es?|copying\d?|copyright)([._-][^/]*)?$|(^|/)licen[cs]es/[^/]+$"
    r"|\.dist-info/licenses/"
)
_NOT_A_LICENSE = re.compile(r"(?i)\.(py[cix]?|so|c|h|js|json|cmake)$|(^|/)(authors|contributors)[^/]*$")


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    names = parse_email(wheel.metadata or b"")[0].get("license_files", [])
    declared = {f"{folder}/{name.rpartition('/')[2]}" for folder in wheel.dist_infos for name in names}
    for member in wheel.members:
        is_license = member.path in declared or _LICENSE.search(member.path)
        if is_license and member.size and not _NOT_A_LICENSE.search(member.path):
            return
    yield Problem(
        None,
        "holds no licence file, which most licences require of whoever distributes a binary",
        'name the text in the recipe: licenses: {files: {LICENSE: "$SRC_DIR/LICENSE"}}',
    )
