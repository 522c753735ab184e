"""What a source tree says of its Rust, read as data before any container has seen it."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.version import Version

from builder.disk import parse_toml, walked
from builder.errors import FailedError
from builder.rust.cargo_settings import CONFIG_NAMES, DEFAULT_NAME
from builder.sources.layout import leaves

MANIFEST = "Cargo.toml"
LOCK = "Cargo.lock"

_RELEASE = re.compile(r"\d+(\.\d+){0,2}")


@dataclass(frozen=True)
class ToolchainFile:
    channel: str | None = None
    components: tuple[str, ...] = ()


@dataclass(frozen=True)
class CargoProject:
    root: Path
    """The whole source tree."""
    folder: Path
    """The Python project's, where its backend starts cargo."""
    declared: tuple[Path, ...]
    """The manifests that pyproject.toml names."""

    @property
    def manifests(self) -> list[Path]:
        """A setup.py may name any. Its project's own is the likeliest, and then those nearest the top."""
        named = self.declared or (self.folder / MANIFEST,)
        if found := [file for file in named if is_inside(file, self.root)]:
            return found
        every = list(files_named(MANIFEST, self.folder))
        depth = min((len(file.parts) for file in every), default=0)
        return [file for file in every if len(file.parts) == depth]

    @property
    def crates(self) -> list["CrateManifest"]:
        return [crate for file in self.manifests if (crate := read_manifest(file, self.root))]

    @property
    def states_rust_version(self) -> bool:
        return bool(self.crates) and all(crate.rust_version for crate in self.crates)

    @property
    def locks(self) -> list[Path]:
        """Those of the manifests. Where it is only a guess which of these are built, all in the tree."""
        named = self.declared or (self.folder / MANIFEST,)
        own = {lock for manifest in named if (lock := self.lock_of(manifest))}
        return sorted(own or files_named(LOCK, self.root))

    @property
    def unlocked(self) -> list[Path]:
        is_a_guess = not self.declared and not is_inside(self.folder / MANIFEST, self.root)
        if self.vendors_its_crates or (is_a_guess and self.locks):
            return []
        return [manifest for manifest in self.manifests if not self.lock_of(manifest)]

    def lock_of(self, manifest: Path) -> Path | None:
        return next(upwards(manifest.parent, self.root, LOCK), None)

    @property
    def vendors_its_crates(self) -> bool:
        for file in upwards(self.folder, self.root, *(f".cargo/{name}" for name in CONFIG_NAMES)):
            with suppress(KeyError, TypeError):
                sources = read_table(file)["source"]
                return "directory" in sources[sources[DEFAULT_NAME]["replace-with"]]
        return False

    @property
    def toolchain_file(self) -> ToolchainFile:
        """rustup looks from the folder that cargo starts in, which for maturin may be the manifest's."""
        starts = [*(manifest.parent for manifest in self.manifests), self.folder]
        names = ("rust-toolchain", "rust-toolchain.toml")
        file = next((file for start in starts for file in upwards(start, self.root, *names)), None)
        if file is None:
            return ToolchainFile()
        try:
            text = file.read_text(encoding="utf-8-sig").strip()
            if re.fullmatch(r"[\w.-]+", text):  # the older form
                return ToolchainFile(text)
            table = tomllib.loads(text)["toolchain"]
            channel, components = table.get("channel"), table.get("components", [])
            if not all(isinstance(each, str) for each in [channel or "", *components]):
                raise TypeError("the channel and the components must be text")
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise FailedError(
                f"{file.relative_to(self.root)} cannot be read: {error}",
                "correct it with a patch, or set build.rust",
            ) from error
        return ToolchainFile(channel, tuple(components))


def read_cargo_project(root: Path, subdir: str, pyproject: Mapping[str, Any]) -> CargoProject:
    folder, named = Path(os.path.normpath(root / subdir)), []
    with suppress(KeyError, TypeError):
        named.append(pyproject["tool"]["maturin"]["manifest-path"])
    with suppress(KeyError, TypeError, AttributeError):
        table = pyproject["tool"]["setuptools-rust"]
        named += [
            each.get("path", MANIFEST) for kind in ("ext-modules", "bins") for each in table.get(kind, ())
        ]
    declared = (Path(os.path.normpath(folder / name)) for name in named if isinstance(name, str))
    return CargoProject(root, folder, tuple(dict.fromkeys(declared)))


def is_inside(file: Path, root: Path) -> bool:
    return file.is_relative_to(root) and file.is_file() and not leaves(file, root)


def upwards(start: Path, root: Path, *names: str) -> Iterator[Path]:
    """The files of these names in `start` and each folder above it, the nearest first."""
    files = (place / name for place in (start, *start.parents) for name in names)
    return (file for file in files if is_inside(file, root))


def files_named(name: str, root: Path) -> Iterator[Path]:
    found = sorted(Path(place, name) for place, _, names in walked(root) if name in names)
    return (file for file in found if not file.is_symlink() and file.is_file())


def read_table(file: Path) -> dict[str, Any]:
    """Test data may be broken on purpose. Of a file that matters, cargo says what is wrong."""
    with suppress(ValueError):
        return parse_toml(file.read_bytes())
    return {}


def workspace_of(manifest: Path, root: Path) -> Path | None:
    above = upwards(manifest.parent, root, MANIFEST)
    return next((file for file in above if "workspace" in read_table(file)), None)


@dataclass(frozen=True)
class CrateManifest:
    file: Path
    name: str
    version: str
    rust_version: Version | None


def read_manifest(file: Path, root: Path) -> CrateManifest | None:
    """None for a workspace that is no crate itself."""

    def value(key: str) -> str:
        if not isinstance(stated := package.get(key, ""), dict):
            return str(stated)
        with suppress(KeyError, TypeError):
            return str(read_table(workspace_of(file, root) or file)["workspace"]["package"][key])
        return ""

    package = read_table(file).get("package", {})
    if not package or not isinstance(package, dict):
        return None
    release = value("rust-version")
    least = Version(release) if _RELEASE.fullmatch(release) else None
    return CrateManifest(file, value("name"), value("version") or "0.0.0", least)


def manifests_in(root: Path) -> list[CrateManifest]:
    return [found for file in files_named(MANIFEST, root) if (found := read_manifest(file, root))]
