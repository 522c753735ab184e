"""An application's own project in its requirements, as `uv export` and pip-compile list it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from builder.disk import parse_toml
from builder.errors import InputError
from builder.sources.layout import is_project


@dataclass(frozen=True)
class OwnProject:
    folder: Path
    name: str | None
    dependencies: list[Requirement] | None
    """None if only its build could tell."""

    def note(self, where: str) -> str:
        return (
            f"{where}: {self.name or self.folder.name} is the project itself, and is left out; "
            f"`rvwheels build {self.folder}` builds its wheel"
        )


def own_project(path: Path, beside: Path, extras: Collection[str], *, is_editable: bool) -> OwnProject | None:
    """The project at `path`, if it is the one of the file in `beside` or is run from its checkout.

    pip takes a path from the current folder, and uv writes one from the project's.
    """
    homes = (beside.resolve(), Path.cwd())
    for folder in ((home / path).resolve() for home in homes):
        if is_project(folder) and (is_editable or folder in homes):
            return _read(folder, extras)
    return None


def _read(folder: Path, extras: Collection[str]) -> OwnProject:
    file = folder / "pyproject.toml"
    if not file.is_file():
        return OwnProject(folder, None, None)
    try:
        project = parse_toml(file.read_bytes()).get("project", {})
        if "name" not in project:
            return OwnProject(folder, None, None)
        name = canonicalize_name(project["name"])
        wanted = {"dependencies", "optional-dependencies"} if extras else {"dependencies"}
        if wanted & set(project.get("dynamic", ())):
            return OwnProject(folder, name, None)
        groups: dict[str, list[str]] = {
            canonicalize_name(key): texts for key, texts in project.get("optional-dependencies", {}).items()
        }
        texts = [*project.get("dependencies", ()), f"{name}[{','.join(extras)}]"]
        return OwnProject(folder, name, _without_itself(name, texts, groups))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: {error}") from error


def _without_itself(name: str, texts: list[str], groups: dict[str, list[str]]) -> list[Requirement]:
    """An extra may name other extras of its own project, as `all = ["app[sql]"]` does."""
    found = []
    while texts:
        requirement = Requirement(texts.pop(0))
        if canonicalize_name(requirement.name) != name:
            found.append(requirement)
            continue
        for extra in sorted(requirement.extras):
            texts += groups.pop(canonicalize_name(extra), [])
    return found
