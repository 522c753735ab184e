"""What `lint` asks of `patches/`: each patch says where it stands upstream, and belongs to a version."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from builder.recipe.lint import Remark
from builder.sources.patches import patch_files, subfolders

STATUSES = ("Issue", "Submitted", "To upstream", "Inappropriate", "Backport")

_CHANGES = re.compile(r"^(diff --git |--- .*\n\+\+\+ )", re.M)
_STATUS = re.compile(r"^(?:# *)?Upstream-Status:[ \t]*(.*?)\s*$", re.M | re.I)


def patch_remarks(
    patches: Path, versions: Mapping[str, list[str] | None], only_these: bool
) -> Iterator[Remark]:
    """`versions` has each recipe's versions, or None where the recipe cannot be read."""

    def error(path: Path, message: str, line: int = 1) -> Remark:
        return Remark(str(path.relative_to(patches.parent)), line, "error", message)

    if not only_these:
        for path in patch_files(patches):
            yield error(path, "never applied; move it to patches/<name>/<version>/")
    seen: dict[tuple[str, str], Path] = {}
    for package in subfolders(patches):
        name = canonicalize_name(package.name)
        if only_these and name not in versions:
            continue
        for path in patch_files(package):
            yield error(path, f"never applied; move it to patches/{package.name}/<version>/")
        known = versions.get(name, [])
        for folder in subfolders(package):
            version = canonicalize_version(folder.name)
            if known is not None and version not in map(canonicalize_version, known):
                yield error(
                    folder, f"no recipe has {name} {folder.name}; add the version, or delete the folder"
                )
            if (first := seen.setdefault((name, version), folder)) != folder:
                yield error(folder, f"{first.relative_to(patches.parent)} is for this version too; keep one")
            applied = patch_files(folder)
            for path in sorted(folder.rglob("[!.]*")):
                if path in applied:
                    yield from (error(path, *problem) for problem in _problems(path))
                elif path.suffix.lower() in (".patch", ".diff"):
                    yield error(
                        path, "never applied; only *.patch files directly in the version's folder are"
                    )


def _problems(path: Path) -> Iterator[tuple[str, int]]:
    try:
        text = os.fsdecode(path.read_bytes()).removeprefix("\ufeff")
    except OSError as error:
        yield f"cannot be read: {error.strerror}", 1
        return
    changes = _CHANGES.search(text)
    if changes is None:
        yield "holds no changes; make it with `git format-patch` or `diff -u`", 1
    choices = ", ".join(STATUSES)
    status = _STATUS.search(text, 0, changes.start() if changes else len(text))
    if status is None:
        yield f'no "Upstream-Status:" line above the changes; add one that says {choices}', 1
    elif not re.match(rf"({'|'.join(STATUSES)})\b", status[1], re.I):
        yield (
            f'"{status[1]}" is not an Upstream-Status; write one of {choices}',
            text.count("\n", 0, status.start()) + 1,
        )
