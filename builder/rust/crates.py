"""The crates that a project's Cargo.lock pins: read as data, fetched without cargo, and mounted offline."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder.cache import folder_once, key_of
from builder.containers.engine.container import HOME, Mount
from builder.containers.job_folder import JOB, JobFolder
from builder.errors import FailedError, NotReadyError
from builder.rust.cargo_settings import CONFIG_NAMES, DEFAULT_ID, DEFAULT_NAME, CrateSource, user_settings
from builder.sources.archive import Archive
from builder.sources.download import HashMismatchError, cached_download, download, downloaded_bytes
from builder.sources.http import without_secrets

_NAME = re.compile(r"\w[\w-]*")
_VERSION = re.compile(r"\d[\w.+-]*")
_MARKER = re.compile(r"\{(crate|version|prefix|lowerprefix|sha256-checksum)\}")
_TOP = PurePosixPath("src")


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


def supply_crates(
    cache: Path,
    folder: JobFolder,
    project: str,
    pyproject: bytes,
    *,
    network: bool,
    tell: Callable[[str], None],
) -> tuple[list[Mount], str]:
    """The directory sources to mount, and the text of the container's cargo configuration.

    `project` is the project's folder in the container.
    """
    config = "" if network else "net.offline = true\n"
    start = PurePosixPath(project).relative_to(JOB)
    if _vendors_its_crates(folder, start):
        return [], config
    locks, settings = _lock_files(folder, pyproject, start), user_settings()
    by_source: dict[str, list[Crate]] = {}
    for lock in locks:
        for crate in read_lock(folder.read(str(lock)), str(lock.relative_to(_TOP))):
            by_source.setdefault(crate.source, []).append(crate)
    if not locks and settings.source_for(DEFAULT_ID).kind == "directory":
        by_source[DEFAULT_ID] = []
    elif not locks and not network:
        tell("warning: no Cargo.lock, so no crates are fetched; add one in a patch, or set build.network")
    mounts: list[Mount] = []
    for source_id, crates in sorted(by_source.items()):
        if source_id.startswith("git+"):
            if not network:
                tell(f"warning: {crates[0].name} needs build.network, for {without_secrets(source_id)}")
            continue
        own = "crates" if source_id == DEFAULT_ID else f"crates-{len(mounts)}"
        mounts.append(Mount(crates_folder(cache, settings.source_for(source_id), crates), f"{HOME}/{own}"))
        replaced = DEFAULT_NAME if source_id == DEFAULT_ID else f"rvwheels-{own}-origin"
        if source_id != DEFAULT_ID:
            config += f"source.{replaced}.registry = {json.dumps(source_id.removeprefix('registry+'))}\n"
        config += f'source.{replaced}.replace-with = "rvwheels-{own}"\n'
        config += f'source.rvwheels-{own}.directory = "{HOME}/{own}"\n'
    return mounts, config


def _upwards(start: PurePosixPath) -> list[PurePosixPath]:
    return [place for place in (start, *start.parents) if place.is_relative_to(_TOP)]


def _vendors_its_crates(folder: JobFolder, start: PurePosixPath) -> bool:
    for place in _upwards(start):
        for name in set(CONFIG_NAMES) & set(folder.names(f"{place}/.cargo")):
            with suppress(FailedError, ValueError, KeyError, TypeError):
                sources = tomllib.loads(folder.read(f"{place}/.cargo/{name}").decode())["source"]
                return "directory" in sources[sources[DEFAULT_NAME]["replace-with"]]
    return False


def _lock_files(folder: JobFolder, pyproject: bytes, start: PurePosixPath) -> list[PurePosixPath]:
    """The one that belongs to the project's manifest. Where that is not known, all in the tree."""
    manifest = start / "Cargo.toml"
    with suppress(KeyError, TypeError):
        named = tomllib.loads(pyproject.decode("utf-8-sig"))["tool"]["maturin"]["manifest-path"]
        manifest = PurePosixPath(os.path.normpath(start / named))
    for place in _upwards(manifest.parent):
        if "Cargo.lock" in folder.names(str(place)):
            return [place / "Cargo.lock"]
    return sorted(
        PurePosixPath(Path(place, "Cargo.lock").relative_to(folder.shared))
        for place, _, names in os.walk(folder.shared / _TOP)
        if "Cargo.lock" in names and not Path(place, "Cargo.lock").is_symlink()
    )
