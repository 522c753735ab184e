"""Which indexes to ask: the user's pip and uv settings, or those tools' default."""

import configparser
import os
import sys
import tomllib
from pathlib import Path
from typing import Any

from builder.errors import InputError
from builder.sources.index.listing import Indexes

_ETC = Path("/etc")


def configured_indexes(extra: tuple[str, ...] = ()) -> Indexes:
    """`extra` first, then the user's own. RVWHEELS_INDEX_URL stands in for all of pip's and uv's settings."""
    if only := os.environ.get("RVWHEELS_INDEX_URL"):
        return Indexes((*extra, *only.split()))
    settings = _uv_files() | _pip_files() | _variables()
    links = tuple(settings.get("find-links", "").split())
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        return Indexes(extra, links)
    main = settings.get("index-url") or _default_index()
    return Indexes(tuple(dict.fromkeys((*extra, main, *settings.get("extra-index-url", "").split()))), links)


def _default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def _variables() -> dict[str, str]:
    names = {
        "index-url": ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"),
        "extra-index-url": ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
        "find-links": ("PIP_FIND_LINKS", "UV_FIND_LINKS"),
        "no-index": ("PIP_NO_INDEX",),
    }
    found = {key: next(filter(None, map(os.environ.get, choices)), "") for key, choices in names.items()}
    return {key: value for key, value in found.items() if value}


def _config_folders() -> tuple[list[Path], Path]:
    system = [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    return system, Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_files() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    system, user = _config_folders()
    files = [*(folder / "pip/pip.conf" for folder in system), _ETC / "pip.conf"]
    files += [Path.home() / ".pip/pip.conf", user / "pip/pip.conf", Path(sys.prefix, "pip.conf")]
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read([*files, *([Path(chosen)] if chosen else [])], encoding="utf-8")
    except (configparser.Error, UnicodeError) as error:
        raise InputError(f"pip's settings cannot be read: {str(error).splitlines()[0]}") from error
    sections = [parser[name] for name in ("global", "install") if name in parser]
    return {key.replace("_", "-"): value for section in sections for key, value in section.items()}


def _uv_files() -> dict[str, str]:
    system, user = _config_folders()
    chosen = os.environ.get("UV_CONFIG_FILE")
    files = [Path(chosen)] if chosen else [folder / "uv/uv.toml" for folder in (_ETC, *system, user)]
    found: dict[str, str] = {}
    for file in filter(Path.is_file, files):
        try:
            found |= _uv_indexes(tomllib.loads(file.read_text(encoding="utf-8")))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{file}: uv's settings cannot be read: {error}") from error
    return found


def _uv_indexes(table: dict[str, Any]) -> dict[str, str]:
    table = table | table.get("pip", {})
    main, extra = table.get("index-url", ""), list(table.get("extra-index-url", []))
    for index in table.get("index", []):
        if index.get("default"):
            main = index["url"]
        elif not index.get("explicit"):
            extra.append(index["url"])
    return {key: value for key, value in (("index-url", main), ("extra-index-url", " ".join(extra))) if value}
