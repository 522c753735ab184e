"""What builder/guest/repair/licenses.py collected in the container, checked and classified on the host."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from builder.errors import FailedError
from builder.record import BundledLibrary
from builder.wheel.licenses import debian_copyright
from builder.wheel.licenses.terms import Terms, all_of, read_terms

_COPYLEFT_TEXT = re.compile(r"(?i)(General|Mozilla|Eclipse)\s+Public\s+License|\b[AL]?GPL")


@dataclass(frozen=True)
class CollectedLicenses:
    bundled: tuple[BundledLibrary, ...] = ()
    texts: Mapping[str, bytes] = field(default_factory=dict)
    """In UTF-8, by their path under `.dist-info/licenses/`."""
    static: tuple[str, ...] = ()
    """Those of the texts that `licenses.files` names."""
    of_recipes: tuple["FileOfRecipe", ...] = ()
    """Bundled files that library recipes installed. They are not yet in `bundled`."""


def is_license_path(name: str) -> bool:
    """Whether `name` can be both a `License-File` value and a path inside a wheel."""
    plain = name.isprintable() and name == name.strip() and not re.search(r"\.\.|[*\\]|^\w:", name)
    return plain and all(part not in ("", ".") for part in name.split("/"))


def _license_path(name: str) -> str:
    if not is_license_path(name):
        raise ValueError(f"{name!r} cannot be the name of a licence file")
    return name


_Path = Annotated[str, AfterValidator(_license_path)]
# These later become folder names and arguments of apt-get and dnf.
_Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9._+:~^-]*$", max_length=200)]
_Filename = Annotated[str, Field(pattern=r"^[^./\x00-\x1f][^/\x00-\x1f]*$", max_length=255)]


class FileOfRecipe(BaseModel):
    filename: _Filename
    path: str
    outside_files: tuple[tuple[str, str], ...]


class _Library(BaseModel):
    filename: _Filename
    package: _Word | None = None
    version: _Word | None = None
    package_type: Literal["deb", "rpm"] | None = None
    source_package: _Word | None = None
    source_version: _Word | None = None
    license: str | None = None
    license_files: Annotated[tuple[_Path, ...], Field(min_length=1)]
    outside_files: tuple[tuple[str, str], ...] = ()


class _Manifest(BaseModel):
    libraries: tuple[_Library, ...]
    files: tuple[_Path, ...]
    of_recipes: tuple[FileOfRecipe, ...] = ()


def read_collected(read: Callable[[str], bytes]) -> CollectedLicenses:
    """`read` gives the content of a path below the script's OUT_DIR, where upstream code could write too."""
    try:
        manifest = _Manifest.model_validate_json(read("manifest.json"))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "manifest.json"
        problem = first["msg"].removeprefix("Value error, ")
        raise FailedError(f"the list of collected licences is not valid: {where}: {problem}") from error
    names = {*manifest.files, *(name for library in manifest.libraries for name in library.license_files)}
    texts = {name: in_utf8(read(f"texts/{name}")) for name in sorted(names)}
    libraries = sorted(manifest.libraries, key=lambda library: library.filename)
    bundled = tuple(_classified(library, texts) for library in libraries)
    return CollectedLicenses(bundled, texts, manifest.files, manifest.of_recipes)


def in_utf8(text: bytes) -> bytes:
    """PEP 639 wants UTF-8; old licence files with an accented name in them are Latin-1."""
    try:
        text.decode()
    except UnicodeDecodeError:
        return text.decode("latin-1").encode()
    return text


def reads_as_copyleft(text: str) -> bool:
    return _COPYLEFT_TEXT.search(text) is not None


def _classified(library: _Library, texts: Mapping[str, bytes]) -> BundledLibrary:
    terms = _terms_of(library, texts)
    stated = terms.expression or library.license
    return BundledLibrary(**library.model_dump() | {"license": stated, "copyleft": terms.copyleft})


def _terms_of(library: _Library, texts: Mapping[str, bytes]) -> Terms:
    if library.license:
        return read_terms(library.license)
    found = []
    for name in library.license_files:
        text = texts[name].decode()
        if library.package_type == "deb" and PurePosixPath(name).name == "copyright":
            found.append(debian_copyright.terms_of(text, library.filename))
        elif not name.startswith("bundled/common-licenses/"):
            found.append(Terms(None, reads_as_copyleft(text)))
    return all_of(found)
