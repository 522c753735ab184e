"""Where a wheel's files are installed: in site-packages, unless they lie under `NAME.data/SCHEME/`."""

import re
from typing import NamedTuple


class FileDestination(NamedTuple):
    scheme: str | None
    """Such as `scripts`. None for a file outside the `.data` folder."""
    path: str
    """Within the scheme's folder."""

    @property
    def is_in_site_packages(self) -> bool:
        return self.scheme in (None, "purelib", "platlib")


def destination_of(member: str) -> FileDestination:
    found = re.fullmatch(r"[^/]+\.data/([^/]+)/(.*)", member, re.DOTALL)
    return FileDestination(found[1], found[2]) if found else FileDestination(None, member)
