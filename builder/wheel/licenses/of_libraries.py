"""The licences of library recipes: what a library's source says, and what a wheel owes for using it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from builder.errors import FailedError
from builder.recipe.library import PinnedLibrary
from builder.record import BundledLibrary
from builder.wheel.libraries import library_name
from builder.wheel.licenses import debian_copyright
from builder.wheel.licenses.collected import CollectedLicenses, in_utf8, is_license_path
from builder.wheel.licenses.terms import Terms, read_terms
from builder.wheel.licenses.vendored import opens_with_copyleft, vendored_license_texts
from builder.wheel.own_license import own_license_texts

_DEBIANS = "debian/copyright"
_SHARED_OBJECT = re.compile(r"\.so(\.[\d.]+)?$")


@dataclass(frozen=True)
class LicensedLibrary:
    """A built library, as far as a wheel's licences go."""

    entry: BundledLibrary
    """What holds for each of its files."""
    texts: Mapping[str, bytes]
    files: frozenset[str]
    """By their path in the container."""


def read_license(recipe: PinnedLibrary, source: Path) -> tuple[Terms, dict[str, bytes]]:
    """Its terms and texts, from the patched source. The recipe's word goes first, and then Debian's."""
    own = own_license_texts(source, recipe.source.subdir or ".")
    named = [*recipe.license_files, *([_DEBIANS] if recipe.source.debian else [])]
    for name in named:
        path = source / name
        if not (path.is_file() and path.resolve().is_relative_to(source.resolve()) and is_license_path(name)):
            raise FailedError(f'the source of {recipe.label} has no file "{name}"', 'correct "license-files"')
        own[name] = path.read_bytes()
    if not own:
        raise FailedError(
            f"the source of {recipe.label} has no licence text", 'name it under "license-files"'
        )

    texts = {name: in_utf8(text) for name, text in (own | vendored_license_texts(source)).items()}
    if recipe.license:
        return read_terms(recipe.license), texts
    if recipe.source.debian:
        return debian_copyright.terms_of(texts[_DEBIANS].decode(), recipe.name), texts
    return Terms(None, any(map(opens_with_copyleft, texts.values()))), texts


def with_libraries(
    collected: CollectedLicenses, libraries: Sequence[LicensedLibrary], members: Iterable[str]
) -> CollectedLicenses:
    """An entry for each bundled file of theirs, or else one for a library whose code the wheel may hold."""
    bundled, texts = list(collected.bundled), dict(collected.texts)
    in_the_wheel = {library_name(member) for member in members if _SHARED_OBJECT.search(member)}
    for library in libraries:
        own_texts = {f"bundled/{library.entry.package}/{name}": text for name, text in library.texts.items()}
        entry = library.entry.model_copy(update={"license_files": tuple(sorted(own_texts))})
        entries = [
            entry.model_copy(update={"filename": file.filename, "outside_files": file.outside_files})
            for file in collected.of_recipes
            if file.path in library.files
        ]
        if not entries and _may_be_held(library.files, in_the_wheel):
            entries = [entry]
        if entries:
            bundled += entries
            texts |= own_texts
    return replace(collected, bundled=tuple(bundled), texts=texts, of_recipes=())


def _may_be_held(files: frozenset[str], in_the_wheel: set[str]) -> bool:
    """Static code and headers leave no sure trace. A shared object may have been copied by the project."""
    shared = {library_name(path) for path in files if _SHARED_OBJECT.search(path)}
    has_headers = any("include" in PurePosixPath(path).parts for path in files)
    return (
        any(path.endswith(".a") for path in files)
        or bool(shared & in_the_wheel)
        or (has_headers and not shared)
    )
