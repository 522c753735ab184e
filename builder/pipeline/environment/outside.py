"""What a build seeks outside its source: it gets its pinned downloads, and what it lacks is noted."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from builder.containers.engine.client import ENGINE_ERRORS
from builder.containers.engine.container import GUEST, HOME, Container, Mount
from builder.containers.job_folder import INBOX, JOB, JobFolder
from builder.errors import RvwheelsError
from builder.pipeline.environment.variables import RESOURCES_DIR
from builder.pipeline.events import Log, Sought
from builder.recipe.model import Resource
from builder.sources.build_scripts import build_scripts
from builder.sources.downloads import FetchedDownload
from builder.sources.http import without_secrets

_PORT = 3128
_PROXYS_HOME = "/dev/shm/downloads"
_UNPINNED = "unpinned-downloads"
_TRUSTING = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("PIP_CERT", "CARGO_HTTP_CAINFO", "NODE_EXTRA_CA_CERTS"),
)
# In memory, since a disk may be mounted without times of access.
_PROGRAMS = "/dev/shm/programs"
_WATCH = ("sh", f"{GUEST.target}/building/watch-programs.sh")
_MAY_BE_A_PROGRAM = re.compile(r"[a-z][\w+-]{0,30}(?:\.\d+)?", re.ASCII)
_MOST_PROGRAMS = 20_000
_MOST_ADDRESSES = 100


@dataclass(frozen=True)
class Outside:
    folder: JobFolder
    log: Log
    python: str
    """An interpreter of the container, for the proxy."""
    downloads: Sequence[FetchedDownload] = ()
    has_network: bool = False
    watched: Path | None = None
    """The source tree, if the build is watched. Any word of its scripts may be the name of a program."""
    on_sought: Callable[[Sought], None] = lambda _: None

    @property
    def mounts(self) -> list[Mount]:
        return [Mount(each.path, f"{HOME}/downloads/{number}") for number, each in enumerate(self.downloads)]

    def variables(self, path: str) -> dict[str, str]:
        variables = {"PATH": f"{path}:{_PROGRAMS}"} if self.watched else {}
        if self._has_proxy:
            variables |= dict.fromkeys(_TRUSTING, f"{_PROXYS_HOME}/authority.pem")
            variables["WGETRC"] = f"{_PROXYS_HOME}/wgetrc"
            proxy = f"http://127.0.0.1:{_PORT}"
            for name, value in (("http", proxy), ("https", proxy), ("no", "localhost,127.0.0.1,::1")):
                variables[f"{name}_proxy"] = variables[f"{name.upper()}_PROXY"] = value
        return variables

    @contextmanager
    def serving(self, container: Container) -> Iterator[None]:
        if self._has_proxy:
            self._start_proxy(container)
        if self.watched:
            self._watch_programs(container, self.watched)
        try:
            yield
        finally:
            with suppress(RvwheelsError, *ENGINE_ERRORS):  # the container may have been stopped
                self._report(container)

    @property
    def _has_proxy(self) -> bool:
        return not self.has_network and bool(self.downloads or self.watched)

    def _start_proxy(self, container: Container) -> None:
        paths: dict[str, dict[str, str]] = {"files": {}, "repositories": {}}
        for download, mount in zip(self.downloads, self.mounts, strict=True):
            paths["repositories" if download.commit else "files"][download.address] = mount.target
        plan = {**paths, "port": _PORT, "home": _PROXYS_HOME, "unpinned": f"{JOB}/{_UNPINNED}"}
        script = f"{GUEST.target}/building/download_proxy.py"
        container.output([self.python, "-IS", script, json.dumps(plan)], "start the download proxy")

    def _watch_programs(self, container: Container, source: Path) -> None:
        words = (word for text in build_scripts(source).values() for word in _MAY_BE_A_PROGRAM.findall(text))
        names = list(dict.fromkeys(words))[:_MOST_PROGRAMS]
        (self.folder.inbox / "programs").write_text("".join(f"{name}\n" for name in names))
        container.output([*_WATCH, "start", _PROGRAMS, f"{INBOX}/programs"], "watch for programs")

    def _report(self, container: Container) -> None:
        addresses, programs = [], []
        if self._has_proxy and _UNPINNED in self.folder.names("."):
            asked = self.folder.read(_UNPINNED).decode(errors="replace").split()
            addresses = [each for each in dict.fromkeys(asked) if each.isprintable()][:_MOST_ADDRESSES]
        for address in addresses:
            shown = without_secrets(address.removeprefix("git+"))
            self.log.line(f"rvwheels: the build asked for {shown}, which is not among its downloads")
        if self.watched:
            listed = container.output([*_WATCH, "report", _PROGRAMS], "list the missing programs").split()
            programs = list(filter(_MAY_BE_A_PROGRAM.fullmatch, listed))
        self.on_sought(Sought(tuple(addresses), tuple(programs)))


def replacing_fetch_content(resources: Mapping[str, Resource], folder: JobFolder) -> dict[str, str]:
    """The variable with which every run of CMake takes these resources in place of its downloads."""
    lines = [
        f'set(FETCHCONTENT_SOURCE_DIR_{resource.replaces.upper()} "{RESOURCES_DIR}/{key}" CACHE PATH "")\n'
        for key, resource in resources.items()
        if resource.replaces
    ]
    if not lines:
        return {}
    (folder.inbox / "resources.cmake").write_text("".join(lines))
    return {"CMAKE_TOOLCHAIN_FILE": f"{INBOX}/resources.cmake"}
