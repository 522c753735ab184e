"""uv's settings for indexes, from its variables, a project's files and the user's files."""

import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from builder.errors import InputError
from builder.sources.index_rules import FIRST_INDEX, STRATEGIES, UvIndex

_INDEX_NAME = r"[\w.-]+"


@dataclass(frozen=True)
class IndexPin:
    """An entry of `[tool.uv.sources]` that names an index."""

    package: str
    index_name: str
    marker: str | None
    file: Path


@dataclass(frozen=True)
class UvSettings:
    indexes: tuple[UvIndex, ...] = ()
    """In the order in which uv asks them, except that the default comes last."""
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    strategy: str | None = None
    trusted_hosts: tuple[str, ...] = ()
    pins: tuple[IndexPin, ...] = ()
    no_sources: bool = False

    def over(self, other: "UvSettings") -> "UvSettings":
        """Single values of these win, and lists are joined. A name stands for the first index that has it."""
        taken = {index.name for index in self.indexes if index.name}
        pinned = {pin.package for pin in self.pins}
        return UvSettings(
            self.indexes + tuple(index for index in other.indexes if index.name not in taken),
            self.find_links + other.find_links,
            self.no_index or other.no_index,
            self.strategy or other.strategy,
            self.trusted_hosts + other.trusted_hosts,
            self.pins + tuple(pin for pin in other.pins if pin.package not in pinned),
            self.no_sources or other.no_sources,
        )

    @property
    def default(self) -> UvIndex | None:
        return next((index for index in self.indexes if index.is_default), None)

    def named(self, name: str) -> UvIndex | None:
        return next((index for index in self.indexes if index.name == name), None)


def is_on(text: str | None) -> bool:
    return (text or "").lower() in ("1", "true", "t", "yes", "y", "on")


def from_variables(files: UvSettings) -> UvSettings:
    """A variable may give just the name of an index that `files` define."""

    def indexes_in(variable: str, *, is_default: bool) -> Iterator[UvIndex]:
        for word in os.environ.get(variable, "").split():
            if defined := files.named(word):
                yield replace(defined, is_default=is_default, is_explicit=False)
            elif named := re.fullmatch(rf"({_INDEX_NAME})=(.+)", word):
                yield UvIndex(named[2], named[1], is_default)
            else:
                yield UvIndex(word, None, is_default)

    indexes = [
        *indexes_in("UV_DEFAULT_INDEX", is_default=True),
        *indexes_in("UV_INDEX", is_default=False),
        *indexes_in("UV_EXTRA_INDEX_URL", is_default=False),
        *indexes_in("UV_INDEX_URL", is_default=True),
    ]
    links = (link.strip() for link in os.environ.get("UV_FIND_LINKS", "").split(","))
    with _reading("UV_INDEX_STRATEGY"):
        strategy = _checked_strategy(os.environ.get("UV_INDEX_STRATEGY"))
    return UvSettings(
        tuple(indexes),
        tuple(filter(None, links)),
        strategy=strategy,
        trusted_hosts=tuple(os.environ.get("UV_INSECURE_HOST", "").split()),
        no_sources=is_on(os.environ.get("UV_NO_SOURCES")),
    )


def from_own_files(user: Path, system: Sequence[Path]) -> UvSettings:
    """The user's over the system's. The arguments are folders such as ~/.config and /etc."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return _first_settings([Path(chosen)])
    if is_on(os.environ.get("UV_NO_CONFIG")):
        return UvSettings()
    users = _first_settings([user / "uv/uv.toml"])
    return users.over(_first_settings([folder / "uv/uv.toml" for folder in system]))


def from_project(start: Path) -> UvSettings:
    """The settings of the project that this folder lies in, over those of its uv workspace."""
    folders = [start, *start.parents]
    project = next((folder for folder in folders if _is_readable(folder / "pyproject.toml")), None)
    roots = [folder for folder in project.parents if _has_member(folder, project)] if project else []
    found = UvSettings()
    if not (os.environ.get("UV_CONFIG_FILE") or is_on(os.environ.get("UV_NO_CONFIG"))):
        for searched in (folders, roots[:1]):
            files = [folder / name for folder in searched for name in ("uv.toml", "pyproject.toml")]
            found = found.over(_first_settings(files))
    # Pins belong to the project's metadata, so they hold even where its settings are not read.
    for folder in [project, *roots[:1]] if project else []:
        found = found.over(_pins_in(folder / "pyproject.toml"))
    # A project that someone else wrote must not turn off the checking of certificates.
    return replace(found, trusted_hosts=())


def with_login(index: UvIndex, own: UvSettings) -> UvIndex:
    """Add the login from `UV_INDEX_<NAME>_USERNAME` and `_PASSWORD`.

    If the user's `own` settings define that name, the login is for that server, and a project gets none
    by giving another server the same name.
    """
    if not index.name:
        return index
    prefix = _variable_prefix(index.name)
    servers = [_server(each.url) for each in own.indexes if _variable_prefix(each.name or "") == prefix]
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    if not any(login) or (servers and _server(index.url) not in servers):
        return index
    return replace(index, url=re.sub(r"^(https?://)([^/]*@)?", rf"\g<1>{':'.join(login)}@", index.url))


def _variable_prefix(index_name: str) -> str:
    return f"UV_INDEX_{re.sub(r'[^A-Za-z0-9]', '_', index_name).upper()}"


def _server(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2]


def _is_readable(file: Path) -> bool:
    return os.access(file, os.R_OK)


@contextmanager
def _reading(place: Path | str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{place}: uv's settings cannot be read: {error}") from error


def _table_of(file: Path) -> dict[str, Any] | None:
    if not _is_readable(file):
        return None
    text = file.read_text(encoding="utf-8-sig")
    if file.name != "pyproject.toml":
        return tomllib.loads(text)
    # A pyproject.toml that is broken, and says nothing to uv, is for someone else to complain of.
    if not re.search(r"\buv\b", text):
        return None
    table: dict[str, Any] | None = tomllib.loads(text).get("tool", {}).get("uv")
    return table


def _first_settings(files: Sequence[Path]) -> UvSettings:
    for file in files:
        with _reading(file):
            if (table := _table_of(file)) is not None:
                folder = file.absolute().parent
                return _joined_tables(_settings_in(table, folder), _settings_in(table.get("pip", {}), folder))
    return UvSettings()


def _joined_tables(general: UvSettings, for_pip: UvSettings) -> UvSettings:
    """`[pip]` has the last word on single values, and its further indexes come after the general ones."""
    defaults = tuple(index for index in for_pip.indexes if index.is_default)
    first = replace(
        general, indexes=defaults + general.indexes, strategy=for_pip.strategy or general.strategy
    )
    return first.over(for_pip)


def _settings_in(table: dict[str, Any], folder: Path) -> UvSettings:
    indexes = [_index_from(entry, folder) for entry in _listed(table, "index")]
    indexes += [UvIndex(_place(url, folder)) for url in _listed(table, "extra-index-url")]
    if main := table.get("index-url"):
        indexes.append(UvIndex(_place(main, folder), is_default=True))
    hosts = _listed(table, "allow-insecure-host") + _listed(table, "trusted-host")
    return UvSettings(
        tuple(indexes),
        tuple(_place(link, folder) for link in _listed(table, "find-links")),
        bool(table.get("no-index")),
        _checked_strategy(table.get("index-strategy")),
        tuple(map(str, hosts)),
        no_sources=bool(table.get("no-sources")),
    )


def _index_from(entry: dict[str, Any], folder: Path) -> UvIndex:
    return UvIndex(
        _place(entry["url"], folder),
        entry.get("name"),
        is_default=bool(entry.get("default")),
        is_explicit=bool(entry.get("explicit")),
        is_flat=entry.get("format") == "flat",
        ignored_statuses=tuple(map(int, _listed(entry, "ignore-error-codes"))),
    )


def _pins_in(file: Path) -> UvSettings:
    """With the indexes that they may name, as explicit ones."""
    with _reading(file):
        table = _table_of(file) or {}
        pins = []
        for package, sources in table.get("sources", {}).items():
            for source in sources if isinstance(sources, list) else [sources]:
                if "index" in source:
                    pins.append(IndexPin(package, source["index"], source.get("marker"), file))
        indexes = [_index_from(entry, file.parent) for entry in _listed(table, "index")]
    explicit = tuple(replace(index, is_default=False, is_explicit=True) for index in indexes if index.name)
    return UvSettings(explicit, pins=tuple(pins))


def _has_member(root: Path, project: Path) -> bool:
    with _reading(root / "pyproject.toml"):
        workspace = (_table_of(root / "pyproject.toml") or {}).get("workspace", {})

        def is_in(key: str) -> bool:
            return any(project in root.glob(pattern) for pattern in _listed(workspace, key) if pattern != ".")

        return is_in("members") and not is_in("exclude")


def _listed(table: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(values := table.get(key, []), list):
        raise TypeError(f'"{key}" must be a list')
    return values


def _place(text: str, folder: Path) -> str:
    return text if "://" in text else str(folder / text)


def _checked_strategy(name: str | None) -> str | None:
    if name and name not in STRATEGIES:
        raise ValueError(f'"{name}" is no index strategy, as "{FIRST_INDEX}" is')
    return name
