"""Reading versions from the names of git tags."""

import re

from packaging.version import InvalidVersion, Version


def version_of_tag(tag: str, pattern: str | None = None) -> str | None:
    """The version that `tag` spells: by a pattern such as `v{version}`, or else after any prefix."""
    if pattern is None:
        match = re.fullmatch(r"(?:.*?[-_/])??[vV]?(\d+\..*|\d+)", tag)
    else:
        before, marker, after = pattern.partition("{version}")
        match = re.fullmatch(rf"{re.escape(before)}(\d.*){re.escape(after)}", tag) if marker else None
    try:
        return match[1] if match and Version(match[1]) else None
    except InvalidVersion:
        return None


def spells(tag: str, version: str) -> bool:
    found = version_of_tag(tag)
    return found is not None and Version(found) == Version(version)
