"""The files through which a GitHub Actions step hands on its results. Elsewhere, nothing is written."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from builder.errors import InputError

OUTPUT_LIMIT = 1_000_000
"""Bytes of UTF-16, for all outputs of a job."""
SUMMARY_LIMIT = 1024 * 1024

_CUT = b"\n\n*Cut here: a step's summary holds at most 1 MiB.*\n"


def write_outputs(outputs: Mapping[str, str]) -> None:
    """Append to GITHUB_OUTPUT. No value can end itself early and set another output."""
    if not (path := os.environ.get("GITHUB_OUTPUT")):
        return
    text = "".join(_output(name, value) for name, value in outputs.items())
    if len(text.encode("utf-16-le", "replace")) > OUTPUT_LIMIT:
        raise InputError(f"the outputs {', '.join(outputs)} are larger than the 1 MB that GitHub allows")
    with Path(path).open("a", encoding="utf-8", errors="replace", newline="") as file:
        file.write(text)


def _output(name: str, value: str) -> str:
    if "\n" not in value and "\r" not in value:
        return f"{name}={value}\n"
    delimiter = f"end-{secrets.token_hex(16)}"
    return f"{name}<<{delimiter}\n{value}\n{delimiter}\n"


def append_summary(markdown: str) -> None:
    """Append to GITHUB_STEP_SUMMARY as many whole lines as fit: GitHub drops a larger summary altogether."""
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    content = (markdown.rstrip("\n") + "\n\n").encode(errors="replace")
    with Path(path).open("ab") as file:
        room = SUMMARY_LIMIT - os.fstat(file.fileno()).st_size - len(_CUT)
        if len(content) <= room:
            file.write(content)
        elif room >= 0:
            file.write(content[:room].rpartition(b"\n")[0] + _CUT)
