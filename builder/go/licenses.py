"""The licences of the Go modules in a wheel, as its binaries list them."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from builder.containers.job_folder import JobFolder
from builder.errors import FailedError
from builder.go.supply import GoSupply
from builder.go.toolchains import LICENSE
from builder.record import BundledLibrary
from builder.wheel.licenses.collected import CollectedLicenses, in_utf8, is_license_path, reads_as_copyleft
from builder.wheel.reader import elf_files, open_wheel

_MODULES = "go/modules"
"""In the job folder, where go.sh has Go unpack them."""
_FROM_GO = b"\xff Go buildinf:"
# "dep<tab>PATH<tab>VERSION<tab>SUM", and then "=><tab>PATH<tab>VERSION" if the module was replaced.
_DEPENDENCY = re.compile(rb"\ndep\t([!-~]+)\t([!-~]+)[^\n]*(?:\n=>\t([!-~]+)\t([!-~]*))?")
_LICENSE_NAME = re.compile(r"(?i)(un)?licen[cs]e|copying|copyright|notice|patents")


def with_go_modules(
    collected: CollectedLicenses,
    supply: GoSupply,
    wheel: Path,
    folder: JobFolder,
    tell: Callable[[str], None],
) -> CollectedLicenses:
    """`collected` plus each module that was linked, and Go's standard library."""
    binaries = list(_go_binaries(wheel))
    if not binaries:
        return collected
    found = {("go-std", str(supply.go.release)): {LICENSE: (supply.go.root / LICENSE).read_bytes()}}
    for imported, path, version in sorted({each for binary in binaries for each in linked_modules(binary)}):
        places = [f"{_MODULES}/{_escaped(path)}@{_escaped(version)}"]
        places += [f"src/{each}/vendor/{imported}" for each in supply.folders]
        found[path, version] = next(filter(None, (_texts_in(folder, place) for place in places)), {})

    modules, texts = [], dict(collected.texts)
    for (name, version), own in found.items():
        files = {f"go/{name}@{version}/{file}": in_utf8(text) for file, text in own.items()}
        if not all(map(is_license_path, files)):
            raise FailedError(f"the licences of Go module {name!r} have names that a wheel cannot hold")
        if not files:
            tell(f"warning: Go module {name} {version} holds no licence text; add one with licenses.files")
        is_std = name == "go-std"
        copyleft = not is_std and any(reads_as_copyleft(text.decode()) for text in files.values())
        if copyleft:
            tell(f"warning: Go module {name} {version} is copyleft, and its source is not collected")
        texts |= files
        modules.append(
            BundledLibrary(
                filename=f"{name.replace('/', '-')}@{version}",
                package=name,
                version=version,
                license="BSD-3-Clause" if is_std else None,
                license_files=tuple(files),
                copyleft=copyleft,
            )
        )
    return replace(collected, bundled=(*collected.bundled, *modules), texts=texts)


def linked_modules(binary: bytes) -> Iterator[tuple[str, str, str]]:
    """The path by which each is imported, and the path and version that stand behind it."""
    for imported, version, other, its_version in _DEPENDENCY.findall(binary):
        if not other:
            yield imported.decode(), imported.decode(), version.decode()
        elif its_version.startswith(b"v"):  # else it is a folder of the project's own
            yield imported.decode(), other.decode(), its_version.decode()


def _go_binaries(wheel: Path) -> Iterator[bytes]:
    with open_wheel(wheel) as opened:
        for name in elf_files(wheel):
            if _FROM_GO in (binary := b"".join(opened.chunks(opened.files[name]))):
                yield binary


def _escaped(name: str) -> str:
    """As Go writes it on a disk that may not tell capitals apart."""
    return re.sub(r"[A-Z]", lambda capital: f"!{capital[0].lower()}", name)


def _texts_in(folder: JobFolder, place: str) -> dict[str, bytes]:
    texts = {}
    for name in folder.names(place):
        if _LICENSE_NAME.match(name) and not name.endswith(".go"):
            with suppress(FailedError):  # a folder
                texts[name] = folder.read(f"{place}/{name}")
    return texts
