"""A wheel's METADATA and WHEEL: finding, reading and editing them."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.errors import InputError

MAX_METADATA = 128 << 20


@dataclass(frozen=True)
class Headers:
    """Not the `email` package's, which would refold and re-encode the fields that stay."""

    fields: tuple[bytes, ...]
    """Each with its continuation lines and its line ending."""
    body: bytes
    """From the line that ends the fields."""

    @classmethod
    def parse(cls, content: bytes) -> "Headers":
        field = re.compile(rb"[!-9;-~]+:.*(?:\n[ \t].*)*(?:\n|\Z)")
        fields, position = [], 0
        while match := field.match(content, position):
            fields.append(match[0] if match[0].endswith(b"\n") else match[0] + b"\n")
            position = match.end()
        return cls(tuple(fields), content[position:])

    def values(self, name: str) -> list[str]:
        named = (field for field in self.fields if _is_named(field, name))
        return [field.partition(b":")[2].decode(errors="replace").strip() for field in named]

    def replacing(self, name: str, values: Iterable[str]) -> "Headers":
        """These values in place of the field's present ones, or after all fields if it had none."""
        kept = [field for field in self.fields if not _is_named(field, name)]
        place = next((i for i, field in enumerate(self.fields) if _is_named(field, name)), len(kept))
        kept[place:place] = (f"{name}: {value}\n".encode() for value in values)
        return Headers(tuple(kept), self.body)

    def __bytes__(self) -> bytes:
        return b"".join(self.fields) + self.body


def _is_named(field: bytes, name: str) -> bool:
    return field.partition(b":")[0].lower() == name.lower().encode()


def metadata_field(metadata: bytes | None, name: str) -> str | None:
    return " ".join(" ".join(Headers.parse(metadata or b"").values(name)[:1]).split()) or None


def requires_dist(metadata: bytes) -> list[str]:
    return [" ".join(value.split()) for value in Headers.parse(metadata).values("Requires-Dist")]


@dataclass(frozen=True)
class DeclaredNeeds:
    packages: tuple[str, ...] = ()
    python: str | None = None
    is_complete: bool = True
    """False for an sdist whose requirements only its own code knows."""

    @classmethod
    def parse(cls, metadata: bytes, *, of_sdist: bool = False) -> "DeclaredNeeds":
        packages = tuple(requires_dist(metadata))
        # Before version 2.2 (PEP 643), a PKG-INFO without Requires-Dist does not mean that there is none.
        is_old = (metadata_field(metadata, "Metadata-Version") or "1.0") in (
            "1.0",
            "1.1",
            "1.2",
            "2.0",
            "2.1",
        )
        is_dynamic = "requires-dist" in map(str.lower, Headers.parse(metadata).values("Dynamic"))
        is_complete = not of_sdist or bool(packages) or not (is_old or is_dynamic)
        return cls(packages, metadata_field(metadata, "Requires-Python"), is_complete)


def is_dist_info_of(folder: str, distribution: str) -> bool:
    owner = folder.removesuffix(".dist-info").rpartition("-")[0]
    return canonicalize_name(owner) == canonicalize_name(distribution)


def dist_infos(members: Iterable[str], distribution: str) -> list[str]:
    """The `.dist-info` folders at the top. A sound wheel has one; that of `distribution` comes first."""
    tops = {name.partition("/")[0] for name in members if "/" in name and not name.endswith("/")}
    found = (top for top in tops if top.endswith(".dist-info"))
    return sorted(found, key=lambda folder: (not is_dist_info_of(folder, distribution), folder))


def dist_info_file(archive: zipfile.ZipFile, distribution: str, name: str) -> bytes | None:
    """METADATA, say, or None if the wheel has none."""
    members = archive.namelist()
    folders = dist_infos(members, distribution)
    if not folders or (path := f"{folders[0]}/{name}") not in members:
        return None
    with archive.open(path) as file:
        return file.read(MAX_METADATA)


def read_metadata(wheel: Path) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as archive:
            found = dist_info_file(archive, wheel.name.partition("-")[0], "METADATA")
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{wheel}: not a wheel with METADATA: {error}") from error
    if found is None:
        raise InputError(f"{wheel}: not a wheel with METADATA")
    return found
