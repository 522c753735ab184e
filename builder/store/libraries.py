"""Built libraries in the cache. Each is a folder named `NAME-VERSION-INPUTS-PLATFORM`:

library.json    its manifest
prefix/         the files that it installed, without those of the libraries that it needs
licenses/       its licence texts
source/         one archive of its patched source and its recipe, if it is under copyleft
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from builder.disk import listed
from builder.record import Fact, LibraryInputs

DEBIAN_NOTE = "_debian-"
"""Starts the names of the entries that hold what Debian's archive said. No library's name starts so."""
MANIFEST = "library.json"

_KEY_LENGTH = 12


class LibraryManifest(Fact):
    inputs: LibraryInputs
    image: str
    """The digest of the image that it was built for."""
    license: str | None
    copyleft: bool
    files: tuple[str, ...]
    """From `$PREFIX`."""


@dataclass(frozen=True)
class BuiltLibrary:
    folder: Path

    @cached_property
    def manifest(self) -> LibraryManifest:
        return LibraryManifest.model_validate_json((self.folder / MANIFEST).read_bytes())

    @property
    def prefix(self) -> Path:
        return self.folder / "prefix"

    @property
    def texts(self) -> dict[str, bytes]:
        root = self.folder / "licenses"
        files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
        return {str(path.relative_to(root)): path.read_bytes() for path in files}


def libraries_folder(cache: Path) -> Path:
    return cache / "libraries"


def source_version_of(inputs: LibraryInputs) -> str:
    """Patches and options belong to a library's source, so its version alone does not name that."""
    return f"{inputs.version}-{inputs.key[:_KEY_LENGTH]}"


def entry_name(inputs: LibraryInputs, platform_key: str) -> str:
    return f"{inputs.name}-{source_version_of(inputs)}-{platform_key[:_KEY_LENGTH]}"


def entries_of(cache: Path, libraries: Iterable[LibraryInputs]) -> list[Path]:
    """These libraries, for whichever platforms they have been built."""
    found = (_entries(cache, each.name, source_version_of(each)) for each in libraries)
    return sorted({entry for entries in found for entry in entries})


def source_archive_of(cache: Path, name: str, source_version: str) -> Path | None:
    archives = (file for entry in _entries(cache, name, source_version) for file in listed(entry / "source"))
    return next((file for file in archives if not file.is_symlink()), None)


def _entries(cache: Path, name: str, source_version: str) -> list[Path]:
    return listed(libraries_folder(cache), f"{name}-{source_version}-{'?' * _KEY_LENGTH}")


def built_libraries(cache: Path) -> list[BuiltLibrary]:
    found = []
    for folder in listed(libraries_folder(cache), "[!._]*"):
        with suppress(OSError, ValueError):  # damaged, and made again when it is next needed
            if (library := BuiltLibrary(folder)).manifest:
                found.append(library)
    return found
