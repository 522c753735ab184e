"""What the user has told pip and uv: which indexes to ask, and which certificates and hosts to trust."""

import configparser
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from builder.errors import InputError
from builder.sources import uv_settings
from builder.sources.index_rules import UvIndex
from builder.sources.uv_settings import IndexPin, UvSettings, is_on

_ETC = Path("/etc")
_MINORS = range(9, 20)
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
    """pip's. They compete with the main index."""
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    trusted_hosts: tuple[str, ...] = ()
    cert: str | None = None
    client_cert: str | None = None
    uv_indexes: tuple[UvIndex, ...] = ()
    """In uv's order."""
    strategy: str | None = None
    pins: tuple[tuple[str, str], ...] = ()
    """A package's canonical name, and the address of an index that it must come from."""
    is_main_the_projects: bool = False
    wheel_indexes: tuple[str, ...] = ()
    """pip's extra indexes, where a project's own default has put pip's settings aside."""
    outranked: tuple[str, ...] = ()
    """A main index that one tool would ask, where the other tool's was taken."""
    known_as: str | None = None
    """For a worker: the fingerprint of the coordinator's settings."""

    def over(self, other: "InstallerSettings") -> "InstallerSettings":
        """Single values of these win, and lists are joined. As in pip, a main index drops the extra ones."""
        if self.index_url:
            other = other.without_main()
        return InstallerSettings(
            self.index_url or other.index_url,
            tuple(dict.fromkeys(self.extra_indexes + other.extra_indexes)),
            tuple(dict.fromkeys(self.find_links + other.find_links)),
            self.no_index or other.no_index,
            tuple(dict.fromkeys(self.trusted_hosts + other.trusted_hosts)),
            self.cert or other.cert,
            self.client_cert or other.client_cert,
            tuple(dict.fromkeys(self.uv_indexes + other.uv_indexes)),
            self.strategy or other.strategy,
            tuple(dict.fromkeys(self.pins + other.pins)),
            self.is_main_the_projects or other.is_main_the_projects,
            tuple(dict.fromkeys(self.wheel_indexes + other.wheel_indexes)),
            tuple(dict.fromkeys(self.outranked + other.outranked)),
            self.known_as,
        )

    def without_main(self) -> "InstallerSettings":
        """uv keeps a project's default whatever a requirements file says, so that one counts as outranked."""
        outranked = (self.index_url,) if self.index_url and self.is_main_the_projects else ()
        return replace(self, index_url=None, extra_indexes=(), outranked=outranked)


_from_files: list[InstallerSettings] = []
_project_folders: list[Path] = []


@contextmanager
def using_settings(settings: InstallerSettings) -> Iterator[None]:
    """A requirements file's options. As in pip, they hold for the whole process, its builds included."""
    _from_files.append(settings)
    try:
        yield
    finally:
        _from_files.pop()


def use_projects(folders: Sequence[Path]) -> None:
    """Read the uv settings of the projects in these folders, ahead of those of the current folder."""
    _project_folders[:] = [folder.resolve() for folder in folders]


def installer_settings(*, with_project: bool = True) -> InstallerSettings:
    """Both tools' together, each with the meaning that it has for its own tool."""
    found = _both_tools([*_project_folders, Path.cwd()] if with_project else [])
    if only := os.environ.get("RVWHEELS_INDEX_URL", "").split():
        found = InstallerSettings(
            only[0],
            tuple(only[1:]),
            trusted_hosts=found.trusted_hosts,
            cert=found.cert,
            client_cert=found.client_cert,
        )
    for settings in _from_files if with_project else ():
        found = settings.over(found)
    return found


def _both_tools(project_folders: Sequence[Path]) -> InstallerSettings:
    system, user = _config_folders()
    own_files = uv_settings.from_own_files(user, [*system, _ETC])
    project = UvSettings()
    for folder in dict.fromkeys(project_folders):
        project = project.over(uv_settings.from_project(folder))
    variables = uv_settings.from_variables(project.over(own_files))
    uv = variables.over(project).over(own_files)
    own = uv_settings.from_variables(own_files).over(own_files)
    uv = replace(uv, indexes=tuple(uv_settings.with_login(index, own) for index in uv.indexes))

    pip = _pip_settings()
    if project.default and uv.default:
        pip = replace(pip, index_url=uv.default.url, extra_indexes=(), wheel_indexes=pip.extra_indexes)
    elif uv.default:
        pip = _with_one_main(pip, uv.default, from_variable=bool(variables.default))
    return replace(
        pip,
        find_links=tuple(dict.fromkeys(pip.find_links + uv.find_links)),
        no_index=pip.no_index or uv.no_index,
        trusted_hosts=tuple(dict.fromkeys(pip.trusted_hosts + uv.trusted_hosts)),
        client_cert=pip.client_cert or os.environ.get("SSL_CLIENT_CERT"),
        uv_indexes=uv.indexes,
        strategy=uv.strategy,
        pins=() if uv.no_sources else tuple(_pinned(uv)),
        is_main_the_projects=bool(project.default),
    )


def _with_one_main(pip: InstallerSettings, default: UvIndex, *, from_variable: bool) -> InstallerSettings:
    """A variable beats a file, and otherwise pip's index beats uv's."""
    if not pip.index_url:
        return replace(pip, index_url=default.url)
    if from_variable and not os.environ.get("PIP_INDEX_URL"):
        return replace(pip, index_url=default.url, outranked=(pip.index_url,))
    return replace(pip, outranked=(default.url,))


def _pinned(uv: UvSettings) -> Iterator[tuple[str, str]]:
    for pin in filter(_holds_on_riscv64, uv.pins):
        if (index := uv.named(pin.index_name)) is None:
            raise InputError(
                f'{pin.file}: [tool.uv.sources] ties {pin.package} to the index "{pin.index_name}", '
                "which is not defined"
            )
        yield canonicalize_name(pin.package), index.url


def _holds_on_riscv64(pin: IndexPin) -> bool:
    """With any Python, since one list of indexes serves them all."""
    if not pin.marker:
        return True
    machine = {"platform_machine": "riscv64", "sys_platform": "linux", "platform_system": "Linux"}
    pythons = [{"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0"} for minor in _MINORS]
    try:
        return any(Marker(pin.marker).evaluate(machine | python) for python in pythons)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{pin.file}: the marker of {pin.package}'s source: {error}") from error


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
        is_on(found.get("no-index")),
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
