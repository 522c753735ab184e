"""The package files of the RISE project's catalogue, in which a bare key such as `patched:` is a flag."""

from pathlib import Path
from typing import Annotated, Any

from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import AfterValidator, ConfigDict, ValidationError, model_validator

from builder.errors import InputError
from builder.recipe import values as v
from builder.recipe.document import Blank, Document, read_document
from builder.recipe.loading import MAX_PROBLEMS_SHOWN, describe, yaml_files
from builder.recipe.model import Section
from builder.release.ledger import FileName, valid_if_wheel

_FLAGS = ("patched", "deprecated", "yanked")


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
        unknown = ("license",) if str(data.get("license")).strip().lower() == "unknown" else ()
        return {
            k: value for k, value in data.items() if not (isinstance(value, Blank) or k in unknown)
        } | flags


def _flag_text(value: Any) -> Any:
    if isinstance(value, dict):
        return "\n\n".join(text.strip() for text in value.values() if isinstance(text, str))
    if isinstance(value, Blank):
        return ""
    return {"true": "", "yes": "", "false": None, "no": None}.get(str(value).lower(), value)


class ListedFile(_ListedEntry):
    filename: Annotated[FileName, AfterValidator(valid_if_wheel)]
    sha256: v.Sha256 | None = None
    requires_python: v.Text | None = None
    yanked: v.Text | None = None


class ListedVersion(_ListedEntry):
    version: v.VersionText
    patched: v.Text | None = None
    tag: v.Text | None = None
    """Of the GitHub release that holds the files, not of upstream's source."""
    files: tuple[ListedFile, ...] = ()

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
        entries = (self, *self.versions, *(file for listed in self.versions for file in listed.files))
        return sorted({key for entry in entries for key in entry.model_extra or {}})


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
