"""The file names in a ledger, without parsing YAML. `matrix` reads thousands of ledgers for these alone.

Only the writer's own layout is recognised, line by line. Any other text is left to the full reader, which
also names its faults.
"""

import re

from packaging.utils import canonicalize_version

from builder.release.ledger import LEDGER_FORMAT, ledger_text, parse_ledger
from builder.workspace import Workspace

_COMMENT_LINE = re.compile(r"^ *#.*\n", re.MULTILINE)
_VALUE = r"""(?:\w.*|'[^'\n]*(?:''[^'\n]*)*'|"[^"\n]*")\n"""
_FILE_FIELD = f" {{8}}(?:url|sha256|size|requires-python|upload-time|metadata-sha256|yank-reason): {_VALUE}"
_FILES = rf"(?: {{6}}- filename: [\w.+!~-]+\n(?:{_FILE_FIELD})++)++"
_HEAD = re.compile(
    rf"format: {LEDGER_FORMAT}\nname: ([\w.-]+)\n(?:(?:source-code|license|comment|warning): {_VALUE})*+"
    r"versions:\n"
)
_RELEASE = re.compile(
    rf'  "?(\d[\w.+!-]*)"?:\n(?: {{4}}(?:license|comment|warning): {_VALUE})*+'
    rf"(?: {{4}}patches:\n(?: {{6}}- {_VALUE})++)?(?: {{4}}files:\n({_FILES}))?(?: {{4}}sources:\n{_FILES})?"
)
_FILENAME = re.compile(r"\n {6}- filename: (.+)")


def released_filenames(workspace: Workspace, name: str) -> dict[str, list[str]]:
    """By canonical version."""
    text = ledger_text(workspace, name)
    if text is None:
        return {}
    return scan(text, name) or {
        canonicalize_version(version): [file.filename for file in release.files]
        for version, release in parse_ledger(text, name).versions.items()
    }


def scan(text: str, name: str) -> dict[str, list[str]] | None:
    text = _COMMENT_LINE.sub("", text) if "#" in text else text
    match = _HEAD.match(text)
    if match is None or match[1] != name:
        return None
    found: dict[str, list[str]] = {}
    while match.end() < len(text):
        match = _RELEASE.match(text, match.end())
        if match is None or (version := canonicalize_version(match[1])) in found:
            return None
        found[version] = _FILENAME.findall(f"\n{match[2]}")
    return found
