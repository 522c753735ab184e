"""A wheel without a licence text of its own."""

from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem
from builder.wheel.own_license import has_own_license

SEVERITY = "warning"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    if has_own_license([member.path for member in wheel.members if member.size], wheel.metadata or b""):
        return
    yield Problem(
        None,
        "holds no licence file of its own, which most licences require of whoever distributes a binary",
        'name the text in the recipe: licenses: {files: {LICENSE: "$SRC_DIR/LICENSE"}}',
    )
