"""Everything that can be found wrong with recipes and patches without a network or a container."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name

from builder.errors import InputError
from builder.pythons import is_free_threaded, minor_of
from builder.recipe.consistency import Problem
from builder.recipe.document import Location, read_document
from builder.recipe.loading import chosen_files, examine, label_of
from builder.recipe.model import PinnedRecipe, Recipe
from builder.workspace import Workspace

Severity = Literal["error", "warning"]

_MANYLINUX_PYTHONS = (*(f"cp3{minor}" for minor in range(9, 16)), "cp314t", "cp315t")


@dataclass(frozen=True)
class Remark:
    file: str
    line: int
    severity: Severity
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


def python_problem(image: str, python: str) -> str | None:
    """Why the image cannot have this Python. None if it can, or if only the image itself can tell."""
    if is_free_threaded(python) and minor_of(python) < 13:
        return f"there is no {python}; free-threaded Pythons start at cp313t"
    if image == "debian" and minor_of(python) < 11:
        return f"the debian image has no {python}; choose cp311 or newer, or another image"
    if image == "manylinux" and python not in _MANYLINUX_PYTHONS:
        return f"the manylinux image has no {python}; choose from {', '.join(_MANYLINUX_PYTHONS)}"
    return None


def lint_workspace(workspace: Workspace, names: Sequence[str] = ()) -> tuple[int, list[Remark]]:
    """How many recipes were read, and the remarks on them and on their patches."""
    from builder.recipe.patch_rules import patch_remarks

    files = chosen_files(workspace.recipes, names)
    remarks: list[Remark] = []
    first_files: dict[str, Path] = {}
    versions: dict[str, list[str] | None] = {}
    for path in files:
        name = canonicalize_name(path.stem)
        if (first := first_files.setdefault(name, path)) != path:
            remarks.append(
                Remark(label_of(path), 1, "error", f"{label_of(first)} is for this package too; keep one")
            )
        versions[name], found = _lint_file(path, workspace)
        remarks += found
    remarks += patch_remarks(workspace.patches, versions, only_these=bool(names))
    return len(files), sorted(dict.fromkeys(remarks), key=lambda remark: (remark.file, remark.line))


def _lint_file(path: Path, workspace: Workspace) -> tuple[list[str] | None, list[Remark]]:
    label = label_of(path)
    try:
        document = read_document(path, label)
    except InputError as error:
        line, _, message = error.message.removeprefix(f"{label}:").partition(" ")
        text = "; ".join(filter(None, (message, error.hint)))
        return None, [Remark(label, int(line.rstrip(":") or 1), "error", text)]
    recipe, problems = examine(document, path.stem)
    found: list[tuple[Severity, Location, str]] = [("error", *problem) for problem in problems]
    if recipe:
        found += _judge(recipe, workspace)
    remarks = [Remark(label, document.line(location), severity, text) for severity, location, text in found]
    return list(recipe.versions) if recipe else None, remarks


def _judge(recipe: Recipe, workspace: Workspace) -> Iterator[tuple[Severity, Location, str]]:
    for version in recipe.versions:
        pinned = recipe.at(version)
        checks: dict[Severity, Iterator[Problem]] = {
            "error": _errors(pinned, workspace),
            "warning": _warnings(pinned, workspace),
        }
        for severity, problems in checks.items():
            for location, message in problems:
                yield severity, recipe.written_at(version, location), message


def _errors(recipe: PinnedRecipe, workspace: Workspace) -> Iterator[Problem]:
    from builder.recipe.spdx import spdx_problem

    licenses: dict[Location, str | None] = {("license",): recipe.license}
    for pattern, library in recipe.licenses.libraries.items():
        licenses["licenses", "libraries", pattern, "license"] = library.license
    for location, expression in licenses.items():
        if expression and (problem := spdx_problem(expression)):
            yield location, problem
    image = workspace.image_for(recipe)
    for python in workspace.pythons_for(recipe, image):
        if problem := python_problem(image, python):
            yield ("pythons",) if python in recipe.pythons else ("image",), problem
    for rule in recipe.audit.allow:
        from builder.wheel.audit import RULE_NAMES

        if rule not in RULE_NAMES:
            nearest = difflib.get_close_matches(rule, list(RULE_NAMES), 1)
            fix = (
                f'did you mean "{nearest[0]}"?'
                if nearest
                else f"the rules are {', '.join(sorted(RULE_NAMES))}"
            )
            yield ("audit", "allow", rule), f'unknown audit rule "{rule}"; {fix}'
    if (path := recipe.source.path) and not (workspace.root / Path(path).expanduser()).is_dir():
        yield ("source", "path"), f'"{path}" is not a folder; the path starts at the workspace'


def _warnings(recipe: PinnedRecipe, workspace: Workspace) -> Iterator[Problem]:
    source, image = recipe.source, workspace.image_for(recipe)
    if not recipe.license:
        yield ("name",), 'no "license"; add the SPDX expression of the package'
    if source.tag and "{version}" not in source.tag:
        yield ("source", "tag"), '"source.tag" has no {version}, so `outdated` finds no new tags'
    if source.submodules and not source.git:
        yield ("source", "submodules"), '"source.submodules" has no effect without "source.git"'
    if recipe.sha256 and (source.git or source.path):
        yield ("sha256",), '"sha256" is not checked for a git or path source; remove it'
    for key in ("git", "url"):
        if re.search(r"://[^/\s]*:[^/\s]*@", getattr(source, key) or ""):
            yield ("source", key), "the address holds a password; use a credential helper or ~/.netrc"
    manager = {"debian": "apt", "manylinux": "dnf"}.get(image)
    lists = {
        ("system-packages",): recipe.system_packages,
        ("test", "system-packages"): recipe.test.system_packages,
    }
    for location, packages in lists.items():
        if manager and (packages.apt or packages.dnf) and not getattr(packages, manager):
            yield location, f'the {image} image installs with {manager}, and there is no "{manager}" list'
