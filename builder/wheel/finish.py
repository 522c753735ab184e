"""From auditwheel's output to the wheel that is tested and published: tags, licences, SBOM, fixed bytes."""

import re
import time
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_version

from builder.errors import FailedError
from builder.pythons import PLATFORM
from builder.recipe.model import PinnedRecipe
from builder.record import Inputs
from builder.wheel.licenses.collected import CollectedLicenses, is_license_path
from builder.wheel.reader import OpenWheel, open_wheel
from builder.wheel.sbom import sbom_of
from builder.wheel.schemes import destination_of
from builder.wheel.writer import Timestamp, write_wheel

SBOM = "sboms/rvwheels.cdx.json"

_GLIBC = int(PLATFORM.split("_")[2])
_BEFORE_PEP_639 = re.compile(r"1\.\d|2\.[0-3]")
_PYTHON_OF_THE_BUILD = re.compile(rb"#! ?/(?:job|opt/python|opt/_internal)/\S*/python[\d.]*t?(?=\s)")
_ZIP_EPOCHS = (315532800, 4354819198)


def finish_wheel(
    repaired: Path, out_dir: Path, *, recipe: PinnedRecipe, inputs: Inputs, collected: CollectedLicenses
) -> Path:
    """Write the final wheel to `out_dir`. Its bytes depend only on the files' content and the arguments."""
    with open_wheel(repaired) as source:
        build = inputs.build_tag or source.name.build
        name = replace(source.name.normalized, platform=_platform(source), build=build)
        files: dict[str, zipfile.ZipInfo | bytes] = dict(source.files)
        scripts = _with_portable_headers(source)
        files |= scripts
        # auditwheel's own SBOM has no licences, and depends on whether repair could see a package manager.
        files.pop(f"{source.dist_info}/sboms/auditwheel.cdx.json", None)
        changed = _with_licenses(source, collected.texts) | {
            "WHEEL": bytes(name.stated_in(source.headers("WHEEL"))),
            SBOM: sbom_of(name, recipe, inputs, collected),
        }
        files |= {f"{source.dist_info}/{path}": content for path, content in changed.items()}
        old, new = source.dist_info.removesuffix(".dist-info"), _folder_stem(source)
        own_folders = re.compile(rf"^{re.escape(old)}(?=\.(dist-info|data)/)")
        return write_wheel(
            out_dir / name.filename,
            source,
            {own_folders.sub(lambda _: new, path): content for path, content in files.items()},
            dist_info=f"{new}.dist-info",
            executables={own_folders.sub(lambda _: new, path) for path in scripts},
            timestamp=_timestamp(inputs.source_date_epoch),
            compression=zipfile.ZIP_DEFLATED,
        )


def _with_portable_headers(wheel: OpenWheel) -> dict[str, bytes]:
    """The scripts that name the build's Python. An installer fills in `#!python`, but only under scripts/."""
    changed = {}
    for name, entry in wheel.files.items():
        if _PYTHON_OF_THE_BUILD.match(next(wheel.chunks(entry, 256), b"")):
            header = b"#!python" if destination_of(name).scheme == "scripts" else b"#!/usr/bin/env python3"
            changed[name] = _PYTHON_OF_THE_BUILD.sub(header, wheel.read(name), count=1)
    return changed


def _folder_stem(wheel: OpenWheel) -> str:
    """`.dist-info` and `.data` are named like the wheel. A wrong version stays, for the audit to find."""
    name, stated = wheel.name.normalized, wheel.dist_info.removesuffix(".dist-info").rpartition("-")[2]
    is_same = canonicalize_version(stated) == canonicalize_version(name.version)
    return f"{name.distribution}-{name.version if is_same else stated}"


def _platform(wheel: OpenWheel) -> str:
    filename, tags = wheel.name.filename, wheel.name.platform.split(".")
    if tags == ["any"]:
        return "any"  # whether a pure wheel is a mistake is for the audit to say
    granted = {int(match[1]) for tag in tags if (match := re.fullmatch(r"manylinux_2_(\d+)_riscv64", tag))}
    hint = "build in an older image, or avoid the newest symbols; `auditwheel show` lists them"
    if granted and min(granted) > _GLIBC:
        problem = f"{filename} needs glibc 2.{min(granted)}, which is newer than {PLATFORM}"
        for name in _files_with(wheel, f"GLIBC_2.{min(granted)}\0".encode()):
            problem += f"\n{name} uses a symbol of that release"
        raise FailedError(problem, hint)
    if not granted and "linux_riscv64" not in tags:
        raise FailedError(f"{filename} is not a wheel for riscv64 Linux with glibc")
    if not granted and (binary := _first_elf_file(wheel)):
        raise FailedError(f"{filename} holds {binary}, but auditwheel granted it no manylinux tag", hint)
    return ".".join(f"manylinux_2_{minor}_riscv64" for minor in sorted(granted | {_GLIBC}) if minor <= _GLIBC)


def _files_with(wheel: OpenWheel, text: bytes) -> list[str]:
    return [name for name, entry in wheel.files.items() if text in b"".join(wheel.chunks(entry))]


def _first_elf_file(wheel: OpenWheel) -> str | None:
    starts = ((name, next(wheel.chunks(entry, 4), b"")) for name, entry in sorted(wheel.files.items()))
    return next((name for name, start in starts if start == b"\x7fELF"), None)


def _with_licenses(wheel: OpenWheel, texts: Mapping[str, bytes]) -> dict[str, bytes]:
    """The files of `.dist-info` that change. `License-File` needs metadata 2.4, with each in `licenses/`."""
    metadata = wheel.headers("METADATA")
    versions = metadata.values("Metadata-Version")
    if len(versions) != 1:
        raise FailedError(f"{wheel.name.filename} is not a valid wheel: METADATA needs one Metadata-Version")
    if not texts:
        return {}
    listed = _own_licenses(wheel, metadata.values("License-File"))
    for name, text in sorted(texts.items()):
        own = listed.get(name) or _content(wheel, f"licenses/{name}")
        if own not in (None, text):
            raise FailedError(
                f"{wheel.name.filename} already has a different licence file named {name}",
                "give it another name in licenses.files",
            )
        listed[name] = text
    if _BEFORE_PEP_639.fullmatch(versions[0]):
        metadata = metadata.replacing("Metadata-Version", ["2.4"])
    changed = {f"licenses/{name}": text for name, text in listed.items()}
    return changed | {"METADATA": bytes(metadata.replacing("License-File", listed))}


def _own_licenses(wheel: OpenWheel, declared: list[str]) -> dict[str, bytes]:
    """Older backends leave these directly in `.dist-info` or in `license_files/`, or only name them."""
    found = {}
    for value in declared:
        path = PurePosixPath(value)
        name = value if is_license_path(value) else path.name
        places = (f"licenses/{path}", f"license_files/{path}", f"licenses/{path.name}", path.name)
        text = next((text for place in places if (text := _content(wheel, place)) is not None), None)
        if text is not None and is_license_path(name):
            found[name] = text
    return found


def _content(wheel: OpenWheel, path: str) -> bytes | None:
    name = f"{wheel.dist_info}/{path}"
    return wheel.read(name) if name in wheel.files else None


def _timestamp(epoch: int | None) -> Timestamp:
    earliest, latest = _ZIP_EPOCHS
    return time.gmtime(min(max(epoch or 0, earliest), latest))[:6]
