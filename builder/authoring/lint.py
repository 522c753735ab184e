"""Everything that can be found wrong with recipes and patches without a network or a container."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name, canonicalize_version

from builder.disk import walked
from builder.errors import InputError
from builder.image_kinds import kind_of
from builder.recipe.consistency import Problem
from builder.recipe.document import DocumentError, Location, read_document
from builder.recipe.loading import AnyRecipe, chosen_files, examine, label_of, model_of
from builder.recipe.model import Pinned, PinnedRecipe
from builder.sources.libraries import libraries_of
from builder.sources.patches import patch_files, subfolders
from builder.workspace import Workspace

Severity = Literal["error", "warning"]
STATUSES = ("Issue", "Submitted", "To upstream", "Inappropriate", "Backport")

_CHANGES = re.compile(r"^(diff --git |--- .*\n\+\+\+ )", re.M)
_STATUS = re.compile(r"^(?:# *)?Upstream-Status:[ \t]*(.*?)\s*$", re.M | re.I)


@dataclass(frozen=True)
class Remark:
    file: str
    line: int
    severity: Severity
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


def lint_workspace(workspace: Workspace, names: Sequence[str] = ()) -> tuple[int, list[Remark]]:
    """How many recipes were read, and the remarks on them and on their patches."""

    files = chosen_files(workspace.recipes, names)
    remarks: list[Remark] = []
    first_files: dict[Path, Path] = {}
    versions: dict[str, list[str] | None] = {}
    for path in files:
        name = canonicalize_name(path.stem)
        if (first := first_files.setdefault(path.with_name(name), path)) != path:
            remarks.append(
                Remark(label_of(path), 1, "error", f"{label_of(first)} is for this package too; keep one")
            )
        own, found = _lint_file(path, workspace)
        # A library may have a package's name, and then shares its folder of patches.
        others = versions.get(name, [])
        versions[name] = None if own is None or others is None else [*others, *own]
        remarks += found
    remarks += patch_remarks(workspace.patches, versions, only_these=bool(names))
    return len(files), sorted(dict.fromkeys(remarks), key=lambda remark: (remark.file, remark.line))


def _lint_file(path: Path, workspace: Workspace) -> tuple[list[str] | None, list[Remark]]:
    label = label_of(path)
    try:
        document = read_document(path, label)
    except DocumentError as error:
        text = "; ".join(filter(None, (error.problem, error.hint)))
        return None, [Remark(label, error.line or 1, "error", text)]
    recipe, problems = examine(model_of(label), document, path.stem)
    found: list[tuple[Severity, Location, str]] = [("error", *problem) for problem in problems]
    if recipe:
        found += _judge(recipe, workspace)
    remarks = [Remark(label, document.line(location), severity, text) for severity, location, text in found]
    return list(recipe.versions) if recipe else None, remarks


def _judge(recipe: AnyRecipe, workspace: Workspace) -> Iterator[tuple[Severity, Location, str]]:
    for version in recipe.versions:
        pinned = recipe.at(version)
        checks: list[tuple[Severity, Iterator[Problem]]] = [
            ("error", _errors_of_any(pinned, workspace)),
            ("warning", _warnings_of_any(pinned)),
        ]
        if isinstance(pinned, PinnedRecipe):
            checks += [("error", _errors(pinned, workspace)), ("warning", _warnings(pinned, workspace))]
        for severity, problems in checks:
            for location, message in problems:
                yield severity, recipe.written_at(version, location), message


def _errors_of_any(recipe: Pinned, workspace: Workspace) -> Iterator[Problem]:
    """Be it a package or a library."""
    yield from _spdx_errors({("license",): recipe.license})
    if (path := recipe.source.path) and not (workspace.root / Path(path).expanduser()).is_dir():
        yield ("source", "path"), f'"{path}" is not a folder; the path starts at the workspace'
    try:
        libraries_of(workspace, recipe)
    except InputError as error:
        yield ("libraries",), "; ".join(filter(None, (error.message.partition("\n")[0], error.hint)))


def _spdx_errors(licenses: Mapping[Location, str | None]) -> Iterator[Problem]:
    from builder.wheel.licenses.terms import spdx_problem

    for location, expression in licenses.items():
        if expression and (problem := spdx_problem(expression)):
            yield location, problem


def _errors(recipe: PinnedRecipe, workspace: Workspace) -> Iterator[Problem]:
    for pattern, library in recipe.licenses.libraries.items():
        yield from _spdx_errors({("licenses", "libraries", pattern, "license"): library.license})
    image = workspace.image_for(recipe)
    for python in workspace.pythons_for(recipe, image):
        if problem := kind_of(image).python_problem(python):
            yield ("pythons",) if python in recipe.pythons else ("image",), problem
    for rule in recipe.audit.allow:
        from builder.wheel.audit import unknown_rule_hint

        if fix := unknown_rule_hint(rule):
            yield ("audit", "allow", rule), f'unknown audit rule "{rule}"; {fix}'


def _warnings_of_any(recipe: Pinned) -> Iterator[Problem]:
    source = recipe.source
    if not recipe.license and not source.debian:  # Debian's copyright file states it
        yield ("name",), 'no "license"; add the SPDX expression of the package'
    if source.tag and "{version}" not in source.tag:
        yield ("source", "tag"), '"source.tag" has no {version}, so `outdated` finds no new tags'
    if source.submodules and not source.git:
        yield ("source", "submodules"), '"source.submodules" has no effect without "source.git"'
    if recipe.sha256 and source.kind in ("git", "path"):
        yield ("sha256",), '"sha256" is not checked for a git or path source; remove it'
    for key in ("git", "url"):
        if re.search(r"://[^/\s]*:[^/\s]*@", getattr(source, key) or ""):
            yield ("source", key), "the address holds a password; use a credential helper or ~/.netrc"


def _warnings(recipe: PinnedRecipe, workspace: Workspace) -> Iterator[Problem]:
    image = workspace.image_for(recipe)
    manager = kind_of(image).package_manager
    lists = {
        ("system-packages",): recipe.system_packages,
        ("test", "system-packages"): recipe.test.system_packages,
    }
    for location, packages in lists.items():
        if manager and (packages.apt or packages.dnf) and not getattr(packages, manager):
            yield location, f'the {image} image installs with {manager}, and there is no "{manager}" list'


def patch_remarks(
    patches: Path, versions: Mapping[str, list[str] | None], only_these: bool
) -> Iterator[Remark]:
    """Each patch says where it stands upstream, and belongs to a version.

    `versions` has each recipe's versions, or None where the recipe cannot be read.
    """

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
            for path in sorted(
                Path(top, n) for top, _, names in walked(folder) for n in names if n[0] != "."
            ):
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
