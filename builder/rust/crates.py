"""The crates that a project's Cargo.lock pins: read as data, fetched without cargo, and mounted offline."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder.cache import folder_once, key_of
from builder.containers.engine.container import HOME, Mount
from builder.containers.job_folder import JobFolder
from builder.disk import parse_toml
from builder.errors import FailedError, NotReadyError, RvwheelsError
from builder.rust.cargo_settings import DEFAULT_ID, DEFAULT_NAME, CrateSource, user_settings
from builder.rust.git_crates import git_crates
from builder.rust.project import MANIFEST, CargoProject, CrateManifest, manifests_in, read_manifest
from builder.rust.toolchains import CARGO_HOME
from builder.sources.archive import Archive
from builder.sources.download import HashMismatchError, cached_download, download, downloaded_bytes
from builder.sources.http import TIMEOUT, cause_of, session, without_secrets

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
    """The project's own crates have no source."""
    try:
        lock = parse_toml(content)
        crates = []
        for package in lock.get("package", []):
            name, version, source = package["name"], package["version"], package.get("source", "")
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


def _prefix(name: str) -> str:
    return {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")


def _fetch(cache: Path, template: str, crate: Crate) -> Path:
    name, prefix = crate.name, _prefix(crate.name)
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


def index_entry(source: CrateSource, name: str) -> bytes:
    """A crate's lines in the index. Empty if it has none."""
    path = f"{_prefix(name)}/{name}".lower()
    if source.kind == "local-registry":
        file = Path(source.place, "index", path)
        return file.read_bytes() if file.is_file() else b""
    import requests

    try:
        response = session().get(f"{source.place}/{path}", timeout=TIMEOUT)
        if response.status_code in (404, 410, 451):  # what cargo takes for "no such crate"
            return b""
        response.raise_for_status()
    except requests.RequestException as error:
        raise NotReadyError(
            f"cannot ask {without_secrets(source.place)} about the crate {name}: {cause_of(error)}",
            "check the network, and cargo's settings",
        ) from error
    return response.content


@dataclass(frozen=True)
class CrateSupply:
    mounts: tuple[Mount, ...] = ()
    config: str = ""
    """cargo's settings in the container."""
    manifests: tuple[CrateManifest, ...] = ()
    """Of the locked crates and the project's own."""

    def configure(self, folder: JobFolder) -> None:
        (folder.shared / CARGO_HOME).mkdir(parents=True)
        (folder.shared / CARGO_HOME / "config.toml").write_text(self.config)


def supply_crates(
    cache: Path, project: CargoProject, *, network: bool, tell: Callable[[str], None]
) -> CrateSupply:
    locks = {
        lock: read_lock(lock.read_bytes(), str(lock.relative_to(project.root))) for lock in project.locks
    }
    locked = [crate for crates in locks.values() for crate in crates]
    names = {(crate.name, crate.version) for crate in locked}
    manifests = [
        each
        for each in manifests_in(project.root)
        if (each.name, each.version) in names or each.file in project.manifests
    ]
    config = "" if network else "net.offline = true\n"
    if project.vendors_its_crates:
        return CrateSupply((), config, tuple(manifests))
    settings, mounts = user_settings(), list[Mount]()
    by_source: dict[str, list[Crate]] = {}
    for crate in (each for each in locked if each.source):
        by_source.setdefault(crate.source, []).append(crate)
    if not locks and settings.source_for(DEFAULT_ID).kind == "directory":
        by_source[DEFAULT_ID] = []
    for source_id, crates in sorted(by_source.items()):
        own = "crates" if source_id == DEFAULT_ID else f"crates-{len(mounts)}"
        if source_id.startswith("git+"):
            try:
                found = git_crates(cache, source_id, {crate.name for crate in crates})
            except RvwheelsError as error:
                if not network:
                    raise
                tell(f"warning: {crates[0].name} is left for cargo to fetch: {error.message}")
                continue
            folder, directory, origin = found.tree, found.directory, found.origin
            manifests += found.manifests
        else:
            folder = directory = crates_folder(cache, settings.source_for(source_id), crates)
            origin = {} if source_id == DEFAULT_ID else {"registry": source_id.removeprefix("registry+")}
            files = (folder / name / MANIFEST for crate in crates for name in (crate.label, crate.name))
            read = (read_manifest(file, folder) for file in files if file.is_file())
            manifests += [each for each in read if each and (each.name, each.version) in names]
        mounts.append(Mount(folder, f"{HOME}/{own}"))
        config += _replacement(own, origin, PurePosixPath(HOME, own, directory.relative_to(folder)))
    return CrateSupply(tuple(mounts), config, tuple(manifests))


def _replacement(name: str, origin: Mapping[str, str], directory: PurePosixPath) -> str:
    """With no `origin` it replaces the default registry."""
    replaced = f"rvwheels-{name}-origin" if origin else DEFAULT_NAME
    settings = {f"{replaced}.{key}": value for key, value in origin.items()}
    settings |= {f"{replaced}.replace-with": f"rvwheels-{name}", f"rvwheels-{name}.directory": str(directory)}
    return "".join(
        f"source.{key} = {json.dumps(text, ensure_ascii=False)}\n" for key, text in settings.items()
    )
