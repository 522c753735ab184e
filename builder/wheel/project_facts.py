"""What a wheel's METADATA tells people about its project: the licence, and where it lives."""

import re

from builder.wheel.licenses.terms import as_spdx
from builder.wheel.metadata import Headers, metadata_field

_LONGEST_NAME = 80
"""A longer `License` is the licence's text."""
_WEB_ADDRESS = re.compile(r"https?://[^\s/@]+(/\S*)?")
_LABELS = {
    "Project": re.compile(r"(?i)home\W?(page)?|website|documentation|docs"),
    "Source": re.compile(r"(?i)source(\W?code)?|repo(sitory)?|code|git(hub|lab)?(\W+repo)?"),
}


def stated_license(metadata: bytes | None) -> str | None:
    """Most projects predate `License-Expression`, and name theirs in `License` or in a classifier."""
    if expression := metadata_field(metadata, "License-Expression"):
        return expression
    named = metadata_field(metadata, "License") or ""
    if expression := as_spdx(named):
        return expression
    classifiers = Headers.parse(metadata or b"").values("Classifier")
    listed = [each.rpartition(" :: ")[2] for each in classifiers if each.startswith("License :: ")]
    if names := [name for name in listed if name != "OSI Approved"]:
        return ", ".join(names)
    return named if 0 < len(named) <= _LONGEST_NAME and named != "UNKNOWN" else None


def project_links(metadata: bytes | None) -> dict[str, str]:
    """The web addresses of the `Project` and of its `Source`, as far as it gives them."""
    headers = Headers.parse(metadata or b"")
    given = [("homepage", address) for address in headers.values("Home-page")]
    for entry in headers.values("Project-URL"):
        label, _, address = entry.partition(",")
        given.append((label.strip(), address.strip()))
    # Documentation stands in for a home page only where there is none.
    given.sort(key=lambda link: link[0].lower().startswith("doc"))
    links: dict[str, str] = {}
    for label, address in given:
        for heading, pattern in _LABELS.items():
            if pattern.fullmatch(label) and _WEB_ADDRESS.fullmatch(address):
                links.setdefault(heading, address)
    return links
