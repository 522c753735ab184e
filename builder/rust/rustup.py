"""Toolchains from rustup's server, fetched without rustup and without running their installers."""

import os
import re
import shutil
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from builder.cache import key_of
from builder.disk import write_atomically
from builder.errors import InputError, NotReadyError
from builder.sources.archive import Archive
from builder.sources.download import cached_download, download
from builder.sources.http import without_secrets

DEFAULT_SERVER = "https://static.rust-lang.org"
LICENSES = "share/licenses"

_NAME = re.compile(r"((?:stable|beta|nightly)|\d+\.\d+(?:\.\d+)?(?:-beta(?:\.\d+)?)?)(?:-(\d{4}-\d\d-\d\d))?")
_SHA256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Component:
    url: str
    sha256: str


@dataclass(frozen=True)
class RustRelease:
    name: str
    """One that will always stand for this release, where the manifest tells of one."""
    version: str
    parts: tuple[Component, ...]


def server() -> str:
    return (os.environ.get("RUSTUP_DIST_SERVER") or DEFAULT_SERVER).rstrip("/")


def find_release(
    cache: Path, name: str, host: str, target: str, components: Sequence[str] = (), *, refresh: bool = False
) -> RustRelease:
    """What a channel such as `stable` stood for last time holds until `refresh`."""
    if not (match := _NAME.fullmatch(name)):
        raise InputError(
            f'Rust "{name}" is neither "system" nor the name of a rustup toolchain',
            "examples for build.rust: 1.85.0, stable, nightly-2025-06-01",
        )
    url = "/".join(filter(None, [server(), "dist", match[2], f"channel-rust-{match[1]}.toml"]))
    manifest = _manifest(cache, url, refresh)
    parts = []
    try:
        document = tomllib.loads(manifest.read_text())
        packages, renames = document["pkg"], document.get("renames", {})
        names = (
            renames.get(each, {}).get("to", each) for each in (*components, "rustc", "cargo", "rust-std")
        )
        for package, triple in dict.fromkeys([*((each, host) for each in names), ("rust-std", target)]):
            builds = packages.get(package, {}).get("target", {})
            entry = builds.get(triple) or builds.get("*", {})
            if not entry.get("available"):
                raise InputError(f"Rust {name} has no {package} for {triple}", "name another in build.rust")
            prefix = "xz_" if "xz_url" in entry else ""
            # A mirror serves the manifest unchanged, with the default server's addresses in it.
            address = entry[f"{prefix}url"].replace(DEFAULT_SERVER, server(), 1)
            parts.append(Component(address, _checked(entry[f"{prefix}hash"])))
        version, date = packages["rustc"]["version"], match[2] or document.get("date")
        if re.fullmatch(r"\d+\.\d+", name):
            name = version.split()[0]
        elif match[1].isalpha() and date:
            name = f"{match[1]}-{date}"
        return RustRelease(name, version, tuple(parts))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise NotReadyError(f"{without_secrets(url)} is not a rustup manifest: {error!r}") from error


def _checked(sha256: str) -> str:
    if not _SHA256.fullmatch(sha256):
        raise ValueError("not a sha256")
    return sha256


def _manifest(cache: Path, url: str, refresh: bool) -> Path:
    note = cache / "rustup" / key_of(url)[:32]
    with suppress(OSError, ValueError):
        if not refresh and (known := cached_download(cache, _checked(note.read_text()))):
            return known
    try:
        sha256 = _checked(download(cache, f"{url}.sha256").read_text()[:64])
    except NotReadyError as error:
        raise NotReadyError(error.message, "check build.rust, the network and RUSTUP_DIST_SERVER") from error
    except ValueError as error:
        raise NotReadyError(f"{without_secrets(url)}.sha256 holds no hash") from error
    manifest = download(cache, url, sha256)
    write_atomically(note, sha256)
    return manifest


def install(cache: Path, release: RustRelease, target: Path, scratch: Path) -> None:
    """Merge the components into `target`, as their install.sh would."""
    (target / LICENSES).mkdir(parents=True)
    for number, part in enumerate(release.parts):
        file, tree = download(cache, part.url, part.sha256), scratch / str(number)
        Archive(file, file.name).unpack(tree)
        components = [manifest.parent for manifest in tree.glob("*/manifest.in")]
        if not components:
            raise NotReadyError(f"{file.name} holds no component of a Rust toolchain")
        for component in components:
            shutil.copytree(component, target, dirs_exist_ok=True)
        # The last part, whose texts stay, is the standard library that goes into wheels.
        for text in (*tree.glob("LICENSE*"), *tree.glob("COPYRIGHT")):
            shutil.copyfile(text, target / LICENSES / text.name)
        shutil.rmtree(tree)
