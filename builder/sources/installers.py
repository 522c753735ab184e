"""What the user has told pip and uv: which indexes to ask, and which certificates and hosts to trust."""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from builder.errors import InputError

_ETC = Path("/etc")
_PIP_VARIABLES = {
    "index-url": "PIP_INDEX_URL",
    "extra-index-url": "PIP_EXTRA_INDEX_URL",
    "find-links": "PIP_FIND_LINKS",
    "no-index": "PIP_NO_INDEX",
    "trusted-host": "PIP_TRUSTED_HOST",
    "cert": "PIP_CERT",
    "client-cert": "PIP_CLIENT_CERT",
}


@dataclass(frozen=True)
class InstallerSettings:
    index_url: str | None = None
    extra_indexes: tuple[str, ...] = ()
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None

    def over(self, other: "InstallerSettings") -> "InstallerSettings":
        """Single values of these win, and lists are joined."""
        return InstallerSettings(
            self.index_url or other.index_url,
            tuple(dict.fromkeys(self.extra_indexes + other.extra_indexes)),
            tuple(dict.fromkeys(self.find_links + other.find_links)),
            self.no_index or other.no_index,
            tuple(dict.fromkeys(self.trusted_hosts + other.trusted_hosts)),
            self.cert or other.cert,
            self.client_cert or other.client_cert,
        )


_from_files: list[InstallerSettings] = []


@contextmanager
def using_settings(settings: InstallerSettings) -> Iterator[None]:
    """A requirements file's options. As in pip, they hold for the whole process, its builds included."""
    _from_files.append(settings)
    try:
        yield
    finally:
        _from_files.pop()


def installer_settings(*, with_project: bool = True) -> InstallerSettings:
    """Both tools' together. Where they disagree, variables beat pip's files, which beat uv's."""
    uv_variables = _uv_variables()
    found = _pip_settings().over(uv_variables).over(_uv_files(with_project))
    if not os.environ.get("PIP_INDEX_URL"):
        found = replace(found, index_url=uv_variables.index_url or found.index_url)
    if only := os.environ.get("RVWHEELS_INDEX_URL", "").split():
        found = replace(
            found, index_url=only[0], extra_indexes=tuple(only[1:]), find_links=(), no_index=False
        )
    for settings in _from_files if with_project else ():
        # In a requirements file, --index-url replaces the extra indexes too.
        found = settings.over(replace(found, extra_indexes=()) if settings.index_url else found)
    return found


def _is_on(text: str | None) -> bool:
    return (text or "").lower() in ("1", "true", "t", "yes", "y", "on")


def _config_folders() -> tuple[list[Path], Path]:
    system = [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    return system, Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def _pip_settings() -> InstallerSettings:
    variables = {key: os.environ.get(name) for key, name in _PIP_VARIABLES.items()}
    found = _pip_files() | {key: value for key, value in variables.items() if value}
    return InstallerSettings(
        found.get("index-url"),
        tuple(found.get("extra-index-url", "").split()),
        tuple(found.get("find-links", "").split()),
        _is_on(found.get("no-index")),
        tuple(found.get("trusted-host", "").split()),
        found.get("cert"),
        found.get("client-cert"),
    )


def _pip_files() -> dict[str, str]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return {}
    system, user = _config_folders()
    files = [*(folder / "pip/pip.conf" for folder in system), _ETC / "pip.conf"]
    if not (chosen and Path(chosen).exists()):
        files += [Path.home() / ".pip/pip.conf", user / "pip/pip.conf"]
    files += [Path(sys.prefix, "pip.conf"), *([Path(chosen)] if chosen else [])]
    parser = configparser.RawConfigParser(strict=False)
    for file in files:
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            raise InputError(
                f"{file}: pip's settings cannot be read: {str(error).splitlines()[0]}"
            ) from error
    sections = [parser[name] for name in ("global", "install") if name in parser]
    return {key.replace("_", "-"): value for section in sections for key, value in section.items()}


def _uv_variables() -> InstallerSettings:
    def words(*names: str) -> list[str]:
        return [word for name in names for word in os.environ.get(name, "").split()]

    def address(text: str) -> str:
        named = re.fullmatch(r"([\w.-]+)=(.+)", text)
        return _with_login(named[2], named[1]) if named else text

    links = (link.strip() for link in os.environ.get("UV_FIND_LINKS", "").split(","))
    return InstallerSettings(
        next(map(address, words("UV_DEFAULT_INDEX", "UV_INDEX_URL")), None),
        tuple(map(address, words("UV_INDEX", "UV_EXTRA_INDEX_URL"))),
        tuple(filter(None, links)),
        trusted_hosts=tuple(words("UV_INSECURE_HOST")),
        client_cert=os.environ.get("SSL_CLIENT_CERT"),
    )


def _with_login(url: str, index_name: str) -> str:
    prefix = f"UV_INDEX_{re.sub(r'[^A-Za-z0-9]', '_', index_name).upper()}"
    login = [quote(os.environ.get(f"{prefix}_{part}", ""), safe="") for part in ("USERNAME", "PASSWORD")]
    return re.sub(r"^(https?://)([^/]*@)?", rf"\g<1>{':'.join(login)}@", url) if any(login) else url


def _uv_files(with_project: bool) -> InstallerSettings:
    """The nearest project's settings, over the user's, over the system's."""
    system, user = _config_folders()
    found = InstallerSettings()
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        groups = [[Path(chosen)]]
    elif _is_on(os.environ.get("UV_NO_CONFIG")):
        groups = []
    else:
        folders = [Path.cwd(), *Path.cwd().parents]
        project = [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")]
        # A project that someone else wrote must not turn off the checking of certificates.
        found = replace(_first_uv_file(project if with_project else []), trusted_hosts=())
        groups = [[user / "uv/uv.toml"], [folder / "uv/uv.toml" for folder in (*system, _ETC)]]
    for files in groups:
        found = found.over(_first_uv_file(files))
    return found


def _first_uv_file(files: list[Path]) -> InstallerSettings:
    return next(filter(None, map(_uv_file, files)), InstallerSettings())


def _uv_file(file: Path) -> InstallerSettings | None:
    if not os.access(file, os.R_OK):
        return None
    try:
        text = file.read_text(encoding="utf-8-sig")
        if file.name != "pyproject.toml":
            table = tomllib.loads(text)
        elif "tool.uv" not in text or (table := tomllib.loads(text).get("tool", {}).get("uv")) is None:
            return None
        return _uv_table(table | table.get("pip", {}), file.absolute().parent)
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: uv's settings cannot be read: {error}") from error


def _uv_table(table: dict[str, Any], folder: Path) -> InstallerSettings:
    def place(text: str) -> str:
        return text if "://" in text else str(folder / text)

    def listed(key: str) -> list[Any]:
        if not isinstance(values := table.get(key, []), list):
            raise TypeError(f'"{key}" must be a list')
        return values

    main, extra = table.get("index-url"), list(listed("extra-index-url"))
    links, no_index = list(listed("find-links")), bool(table.get("no-index"))
    for index in listed("index"):
        url = _with_login(index["url"], index.get("name", ""))
        if index.get("format") == "flat":
            links += [] if index.get("explicit") else [url]
            no_index |= bool(index.get("default"))
        elif index.get("default"):
            main = url
        elif not index.get("explicit"):
            extra.append(url)
    hosts = listed("allow-insecure-host") + listed("trusted-host")
    return InstallerSettings(
        main and place(main),
        tuple(map(place, extra)),
        tuple(map(place, links)),
        no_index,
        tuple(map(str, hosts)),
    )
