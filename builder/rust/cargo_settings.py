"""Where the user's cargo settings say that a registry's crates come from."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from builder.errors import InputError
from builder.sources.http import without_secrets

DEFAULT_NAME = "crates-io"
DEFAULT_ID = "registry+https://github.com/rust-lang/crates.io-index"
"""How Cargo.lock names cargo's default registry, wherever its crates were fetched."""
DEFAULT_INDEX = "sparse+https://index.crates.io/"

CONFIG_NAMES = ("config", "config.toml")


@dataclass(frozen=True)
class CrateSource:
    kind: Literal["directory", "local-registry", "sparse"]
    place: str


@dataclass(frozen=True)
class CargoSettings:
    file: Path
    sources: Mapping[str, Mapping[str, str]]

    def source_for(self, source_id: str) -> CrateSource:
        """Follow `replace-with` from a registry as Cargo.lock names it."""
        index = source_id.removeprefix("registry+")
        entry: Mapping[str, str]
        if source_id == DEFAULT_ID:
            name, entry = DEFAULT_NAME, {"registry": DEFAULT_INDEX, **self.sources.get(DEFAULT_NAME, {})}
        else:
            same = [item for item in self.sources.items() if item[1].get("registry") == index]
            name, entry = same[0] if same else (index, {"registry": index})
        seen = {name}
        while name := entry.get("replace-with", ""):
            if name in seen or name not in self.sources:
                problem = "leads in a circle" if name in seen else "names no source or registry"
                raise InputError(f'{self.file}: replace-with = "{name}" {problem}')
            seen.add(name)
            entry = dict(self.sources[name])
        for kind in ("directory", "local-registry"):
            if kind in entry:
                # As in cargo, a path is relative to the parent of the folder that holds the file.
                folder = (self.file.parent.parent / entry[kind]).resolve()
                if not folder.is_dir():
                    raise InputError(f"{self.file}: the {kind} source {folder} is not a folder")
                return CrateSource(kind, str(folder))
        address = entry.get("registry") or entry.get("git", "")
        if not address.startswith("sparse+"):
            raise InputError(
                f'crates cannot be fetched from "{without_secrets(address)}": it is not a sparse registry',
                f"in {self.file}, replace it with a sparse registry or a directory",
            )
        return CrateSource("sparse", address.removeprefix("sparse+").rstrip("/"))


def user_settings() -> CargoSettings:
    """Only $CARGO_HOME counts. A project's own configuration never steers the host."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo").absolute()
    file = next((home / name for name in CONFIG_NAMES if (home / name).is_file()), home / "config.toml")
    try:
        config: dict[str, Any] = tomllib.loads(file.read_text()) if file.is_file() else {}
        indexes = {name: entry.get("index") for name, entry in config.get("registries", {}).items()}
        for variable, value in os.environ.items():
            if variable.startswith("CARGO_REGISTRIES_") and variable.endswith("_INDEX"):
                name = variable.removeprefix("CARGO_REGISTRIES_").removesuffix("_INDEX").lower()
                indexes |= dict.fromkeys((name, name.replace("_", "-")), value)
        sources = dict(config.get("source", {}))
        for name, index in indexes.items():
            if index and name != DEFAULT_NAME:
                sources.setdefault(name, {"registry": index})
        if not all(isinstance(value, str) for entry in sources.values() for value in entry.values()):
            raise ValueError("a source holds something other than text")
    except (OSError, ValueError, AttributeError, TypeError) as error:
        raise InputError(f"{file}: cargo's settings cannot be read: {error}") from error
    return CargoSettings(file, sources)
