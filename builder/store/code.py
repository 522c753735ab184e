"""Hashes of rvwheels' own files, which its version number does not tell apart.

Each hash covers only the files that can change the result that it is for. They are named by what is left
out, so a new file counts until someone decides otherwise.
"""

import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel of rvwheels has the recipes and patches inside the package; a checkout has them beside it.
SHIPPED = _PACKAGE / "catalogue" if (_PACKAGE / "catalogue").is_dir() else _PACKAGE.parent

_NOT_ON_A_WORKER = ("authoring/", "bisect/", "cli/", "history/", "release/site/")
_NOT_IN_PORTING = (*_NOT_ON_A_WORKER, "fleet/", "release/")
# These choose a recipe or explain a failure. The recipe itself is in every key.
_NOT_IN_A_VERDICT = (*_NOT_IN_PORTING, "diagnosis/", "dispatch/", "package_table/")
_NOT_IN_A_WHEEL = (
    *_NOT_IN_A_VERDICT,
    "containers/images/judges.py",
    "containers/vm/",
    "guest/testing/",
    "guest/vm/",
    "pipeline/backtrace.py",
    "pipeline/steps/audit.py",
    "pipeline/steps/compare.py",
    "pipeline/steps/loading.py",
    "pipeline/steps/own_command.py",
    "pipeline/steps/test.py",
    "pipeline/steps/upstream_imports.py",
    "pipeline/suite/",
    "pipeline/testbed.py",
    "wheel/audit/rules/",
    "wheel/library_data.py",
    "wheel/run_time_choice.py",
    "wheel/upstream_rules.py",
)


def building_code() -> str:
    """All that can change a wheel's bytes."""
    return _key_without(_NOT_IN_A_WHEEL)


def judging_code() -> str:
    """All that can change whether a wheel passes."""
    return _key_without(_NOT_IN_A_VERDICT)


def porting_code() -> str:
    """All that can change what porting learns."""
    return _key_without(_NOT_IN_PORTING)


@functools.cache
def worker_code() -> str:
    """All that a cluster's worker runs or reads. It is the same for a checkout and its installed wheel."""
    digest = hashlib.sha256(_key_without(_NOT_ON_A_WORKER).encode())
    for folder in ("recipes", "patches"):
        for name in _files_in(SHIPPED / folder):
            digest.update(f"{folder}/{name}\0".encode() + (SHIPPED / folder / name).read_bytes())
    return digest.hexdigest()


@functools.cache
def _key_without(left_out: tuple[str, ...]) -> str:
    digest = hashlib.sha256()
    for name in _files_in(_PACKAGE):
        if not name.startswith(("catalogue/", *left_out)):
            digest.update(f"{name}\0".encode() + _hash_of(name))
    return digest.hexdigest()


@functools.cache
def _hash_of(name: str) -> bytes:
    return hashlib.sha256((_PACKAGE / name).read_bytes()).digest()


def _files_in(root: Path) -> Iterator[str]:
    """Paths from `root`, in a fixed order. What Python and editors leave in a checkout is passed over."""
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for file in sorted(files):
            if not file.startswith(".") and not file.endswith(("~", ".orig", ".rej")):
                yield os.path.relpath(f"{parent}/{file}", root)
