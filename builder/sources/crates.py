"""The crates that a Cargo.lock pins, fetched without cargo and laid out as a directory source."""

import json
import re
import tomllib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from builder.cache import folder_once, key_of
from builder.errors import FailedError, NotReadyError
from builder.sources.archive import Archive
from builder.sources.crates_settings import CrateSource
from builder.sources.download import HashMismatchError, cached_download, download, downloaded_bytes
from builder.sources.http import without_secrets

_NAME = re.compile(r"\w[\w-]*")
_VERSION = re.compile(r"\d[\w.+-]*")
_MARKER = re.compile(r"\{(crate|version|prefix|lowerprefix|sha256-checksum)\}")


@dataclass(frozen=True, order=True)
class Crate:
    name: str
    version: str
    source: str
    checksum: str

    @property
    def label(self) -> str:
        return f"{self.name}-{self.version}"


def read_lock(content: bytes, filename: str) -> list[Crate]:
    """The crates that come from outside the project."""
    try:
        lock = tomllib.loads(content.decode())
        crates = []
        for package in lock.get("package", []):
            if source := package.get("source"):
                name, version = package["name"], package["version"]
                if not (_NAME.fullmatch(name) and _VERSION.fullmatch(version)):
                    raise ValueError(f"{name!r} {version!r} is not the name and version of a crate")
                # The first format kept checksums in a table of their own.
                old = lock.get("metadata", {}).get(f"checksum {name} {version} ({source})", "")
                crates.append(Crate(name, version, str(source), str(package.get("checksum", old))))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise FailedError(f"{filename} cannot be read: {error}", "correct it with a patch") from error
    return crates


def crates_folder(cache: Path, source: CrateSource, crates: Sequence[Crate]) -> Path:
    """A directory source is used as it is, and cargo holds it to the lock file's checksums."""
    if source.kind == "directory":
        return Path(source.place)
    crates = sorted(set(crates))
    for crate in crates:
        if not re.fullmatch(r"[0-9a-f]{64}", crate.checksum):
            raise FailedError(f"Cargo.lock has no sha256 for {crate.label}", "regenerate it, in a patch")

    def fill(folder: Path) -> None:
        for crate, file in zip(crates, _fetch_all(cache, source, crates), strict=True):
            Archive(file, f"{crate.label}.tar.gz").unpack(folder / crate.label)
            note = folder / crate.label / ".cargo-checksum.json"
            note.unlink(missing_ok=True)
            note.write_text(json.dumps({"files": {}, "package": crate.checksum}))

    key = key_of([(crate.label, crate.checksum) for crate in crates])
    return folder_once(cache / "environments" / f"crates-{key[:16]}", fill)


def _fetch_all(cache: Path, source: CrateSource, crates: Sequence[Crate]) -> list[Path]:
    files = {crate: file for crate in crates if (file := cached_download(cache, crate.checksum))}
    if missing := [crate for crate in crates if crate not in files]:
        template = _address_template(cache, source)
        with ThreadPoolExecutor(8) as pool:
            files |= zip(missing, pool.map(lambda one: _fetch(cache, template, one), missing), strict=True)
        downloaded_bytes.set(downloaded_bytes.get() + sum(files[crate].stat().st_size for crate in missing))
    return [files[crate] for crate in crates]


def _address_template(cache: Path, source: CrateSource) -> str:
    if source.kind == "local-registry":
        return Path(source.place).as_uri() + "/{crate}-{version}.crate"
    url = f"{source.place}/config.json"
    try:
        template = json.loads(download(cache, url).read_bytes())["dl"]
        if not template.startswith(("http://", "https://")):
            raise ValueError("dl is not an http or https address")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise NotReadyError(f"{without_secrets(url)} is not a sparse registry's: {error!r}") from error
    return str(template if _MARKER.search(template) else template.rstrip("/") + "/{crate}/{version}/download")


def _fetch(cache: Path, template: str, crate: Crate) -> Path:
    name = crate.name
    prefix = {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")
    values = {
        "crate": name,
        "version": crate.version,
        "prefix": prefix,
        "lowerprefix": prefix.lower(),
        "sha256-checksum": crate.checksum,
    }
    try:
        return download(cache, _MARKER.sub(lambda match: values[match[1]], template), crate.checksum)
    except HashMismatchError as error:
        raise HashMismatchError(
            f"crate {crate.label}: {error.message}", "the registry does not serve what Cargo.lock pins"
        ) from error
