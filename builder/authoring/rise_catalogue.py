"""The package files of the RISE project's catalogue, in which a bare key such as `patched:` is a flag."""

from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import ConfigDict, ValidationError, model_validator

from builder.errors import InputError
from builder.recipe import values as v
from builder.recipe.document import Blank, Document, read_document
from builder.recipe.loading import MAX_PROBLEMS_SHOWN, describe, yaml_files
from builder.recipe.model import Section

_FLAGS = ("patched", "deprecated")


class _ListedEntry(Section):
    model_config = ConfigDict(extra="allow")

    license: v.Text | None = None
    comment: v.Text | None = None
    warning: v.Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: Any) -> Any:
        """A flag becomes the text that came with it: empty if none, and None if it is off."""
        if not isinstance(data, dict):
            return data
        flags = {key: _flag_text(data[key]) for key in _FLAGS if key in data}
        return {key: value for key, value in data.items() if not isinstance(value, Blank)} | flags


def _flag_text(value: Any) -> Any:
    if isinstance(value, dict):
        return "\n\n".join(text.strip() for text in value.values() if isinstance(text, str))
    if isinstance(value, Blank):
        return ""
    return {"true": "", "yes": "", "false": None, "no": None}.get(str(value).lower(), value)


class ListedVersion(_ListedEntry):
    version: v.VersionText
    patched: v.Text | None = None

    @property
    def notes(self) -> str | None:
        patched = "" if self.patched is None else self.patched or "Built with patches."
        return "\n\n".join(filter(None, ((self.comment or "").strip(), patched))) or None


class ListedPackage(_ListedEntry):
    package_name: v.PackageName
    source_code: v.Text | None = None
    deprecated: v.Text | None = None
    versions: tuple[ListedVersion, ...] = ()

    @property
    def name(self) -> str:
        return canonicalize_name(self.package_name)

    @property
    def unknown_fields(self) -> list[str]:
        return sorted({key for entry in (self, *self.versions) for key in entry.model_extra or {}})


def read_catalogue(folder: Path) -> list[ListedPackage]:
    """Every package in `folder`, or an error that lists what is wrong with any of them."""
    if not folder.exists():
        raise InputError(f"{folder}: no such folder")
    files = yaml_files(folder) if folder.is_dir() else [folder]
    if not files:
        raise InputError(f"{folder}: holds no .yaml file", "name the folder with one file per package")
    packages: dict[str, tuple[Path, ListedPackage]] = {}
    problems = []
    for path in files:
        try:
            package = _package(read_document(path))
        except InputError as error:
            problems.append("; ".join(filter(None, (error.message, error.hint))))
            continue
        if (first := packages.setdefault(package.name, (path, package))[0]) != path:
            problems.append(f"{first} and {path} are for one package; keep only one")
    if problems:
        raise InputError("\n".join(problems[:MAX_PROBLEMS_SHOWN]), "nothing was imported")
    return [package for _, package in packages.values()]


def _package(document: Document) -> ListedPackage:
    if not isinstance(document.data, dict):
        raise InputError(f'{document.label}:1: a catalogue file is a map with "package-name" and "versions"')
    try:
        package = ListedPackage.model_validate(document.data)
    except ValidationError as error:
        lines = (f"{document.where(details['loc'])}: {describe(details)}" for details in error.errors())
        raise InputError("\n".join(lines)) from error
    seen: dict[Version, int] = {}
    for number, listed in enumerate(package.versions):
        if (first := seen.setdefault(Version(listed.version), number)) != number:
            raise InputError(
                f"{document.where(['versions', number])}: version {listed.version} is also on "
                f"line {document.line(['versions', first])}; keep only one"
            )
    return package
