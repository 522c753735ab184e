"""Debian packages of any suite and architecture, through the host's apt and without root."""

import functools
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import unquote

from builder.cache import folder_once, key_of, lock_for
from builder.disk import scratch_in
from builder.errors import InputError, NotReadyError
from builder.sources.debian_mirrors import (
    APT_HELPER,
    IMPATIENT,
    SECURITY_SUITE,
    SUITE,
    Mirrors,
    ask_mirrors,
    host_source,
)
from builder.sources.http import redacted

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
LIST_MAX_AGE = 6 * 3600
VERSION_NOTE = "debian-version-"

_DEBOOTSTRAP_FILES = (Path("/usr/sbin/debootstrap"), Path("/usr/share/debootstrap/functions"))
_UNKNOWN_NAME = re.compile(
    r"Unable to locate|no installation candidate|Unable to find|was not found|Can ?not find|No packages"
)
_BROKEN = re.compile(r"Unmet dependencies")
_CHECK_THE_NETWORK = "check the network, or set RVWHEELS_DEBIAN_MIRROR"
_OTHER_INDEXES = ("CNF", "Contents-deb", "DEP-11")
_HOST_HOOKS = ("APT::Update::Pre-Invoke", "APT::Update::Post-Invoke", "APT::Update::Post-Invoke-Success")
_ALLOW_DOWNGRADES = "Package: *\nPin: release c=main\nPin-Priority: 1001\n"


class BrokenPackagesError(NotReadyError):
    """The archive has answered, and the installed packages do not fit together."""


@functools.cache
def find_mirror() -> str | None:
    """RVWHEELS_DEBIAN_MIRROR, else the Debian mirror in apt's sources, else debootstrap's default."""
    if chosen := os.environ.get("RVWHEELS_DEBIAN_MIRROR") or host_source("Debian"):
        return chosen
    for file in filter(Path.is_file, _DEBOOTSTRAP_FILES):
        if match := re.search(r'^DEF_MIRROR="(http[^"]+)"', file.read_text(errors="replace"), re.MULTILINE):
            return match[1]
    return None


def current_mirrors() -> Mirrors:
    """What Debian's archives say today. A host without apt counts as one that cannot reach them."""
    mirror = find_mirror()
    if mirror is None or not shutil.which("apt-get") or not KEYRING.is_file():
        return Mirrors("", is_reachable=False, problem="the Debian archive cannot be reached from this host")
    return ask_mirrors(mirror)


def start_asking_mirrors() -> None:
    """So that `current_mirrors` has its answer by the time that the engine has started."""
    threading.Thread(target=current_mirrors, daemon=True).start()


@dataclass(frozen=True)
class DebianArchive:
    """One suite with its security updates, and one architecture. With `sources`, it has source packages."""

    cache: Path
    suite: str
    architecture: str
    sources: bool = False

    @property
    def _home(self) -> Path:
        return self.cache / "apt" / f"{self.suite}-{'source' if self.sources else self.architecture}"

    def paragraph(self, package: str) -> dict[str, str]:
        """The index's fields for a package; with `sources`, for the source package that builds it."""
        with self._apt() as apt, suppress(InputError):
            shown = apt.run("showsrc" if self.sources else "show", "--", package, program="apt-cache")
            return dict(HeaderParser().parsestr(shown).items())
        return {}

    def source_paragraphs(self, source: str | None = None) -> list[dict[str, str]]:
        """The index's fields for each version of a source package, or of all of them."""
        with self._apt():
            lists = [file.read_text(errors="replace") for file in self._home.glob("lists/*_Sources")]
        start = "Package: " + (f"{re.escape(source)}\n" if source else "")
        found = (text for listing in lists for text in re.findall(rf"(?s){start}.*?\n\n", f"{listing}\n"))
        return [dict(re.findall(r"(?m)^([\w-]+): ?(.*(?:\n .*)*)", text)) for text in found]

    def installed_with(self, packages: Sequence[str]) -> set[str]:
        """The names of these packages, and of all that they depend on."""
        with self._apt() as apt:
            uris = apt.run("install", "--print-uris", "--", *packages)
        return set(re.findall(r"^'\S+' ([^_\s]+)_", uris, re.MULTILINE))

    def remembered_version(self, package: str, generation: str, *, refresh: bool = False) -> str:
        """Empty if there is no such package. Asked once per `generation`, so later runs need no network."""
        key = key_of(self.suite, self.architecture, package, generation)
        entry = self.cache / "twins" / f"{VERSION_NOTE}{key[:16]}"

        def fill(folder: Path) -> None:
            (folder / "version").write_text(self.paragraph(package).get("Version", ""))

        if refresh:
            shutil.rmtree(entry, ignore_errors=True)
        return (folder_once(entry, fill) / "version").read_text()

    def contents(self, folder: Path) -> list[Path]:
        """Download the gzipped lists of every package's files.

        They are not checked against the archive's signature, since caching mirrors serve them out of step
        with it. They only suggest names: the packages that are then installed are checked.
        """
        files = [folder / f"Contents-{each}.gz" for each in (self.architecture, "all")]
        with self._apt() as apt:
            for file in files:
                url = f"{(find_mirror() or '').rstrip('/')}/dists/{self.suite}/main/{file.name}"
                apt.run("download-file", url, str(file), program=APT_HELPER)
        return files

    def newest_versions(self, packages: Sequence[str]) -> dict[str, str]:
        """Of those packages that the archive has."""
        with self._apt(needs_security=True) as apt:
            listed = apt.run("madison", "--", *packages, program="apt-cache")
        # Newest first: libssl3t64 | 3.5.10-1~deb13u1 | ADDRESS trixie-security/main riscv64 Packages
        return dict(reversed(re.findall(r"^ *(\S+) \| +(\S+) \|", listed, re.MULTILINE)))

    def with_dependencies(self, packages: Sequence[str], installed: str = "") -> list[Path]:
        """The .deb files needed to install `packages` on a system with this dpkg status text."""
        return self._debs("install", packages, installed) if packages else []

    def alone(self, packages: Sequence[str]) -> list[Path]:
        """The .deb files of exactly these packages."""
        return self._debs("download", packages) if packages else []

    def updates(self, installed: str) -> list[Path]:
        """The .deb files that bring a system with this dpkg status text up to date."""
        return self._debs("upgrade", (), installed)

    def _debs(self, action: str, packages: Sequence[str], installed: str = "") -> list[Path]:
        """The archive drops a file once it has a newer one. The second attempt has fresh lists."""
        needs_security = action == "upgrade"
        try:
            with self._apt(installed, needs_security=needs_security) as apt:
                return self._download(apt, action, packages)
        except NotReadyError:
            if not current_mirrors().is_reachable:
                raise
        with self._apt(installed, needs_security=needs_security) as apt:
            return self._download(apt, action, packages)

    def source_files(self, package: str, version: str | None, target: Path) -> list[Path]:
        """Download the files of a source package into `target`, verified by the archive's signature."""
        with self._apt() as apt:
            wanted = f"{package}={version}" if version else package
            try:
                apt.run("source", "--download-only", "--only-source", "--", wanted)
                files = sorted(apt.downloads.iterdir())
            except NotReadyError:
                # apt fetches all that it can. Upstream's signature is no part of the source, and may be gone.
                uris = apt.run("source", "--print-uris", "--only-source", "--", wanted)
                lacking = set(re.findall(r"^'\S+' (\S+) ", uris, re.MULTILINE))
                if not all(name.endswith(".asc") for name in lacking):
                    raise
                files = [file for file in sorted(apt.downloads.iterdir()) if ".asc" not in file.suffixes]
            target.mkdir(parents=True, exist_ok=True)
            return [Path(shutil.move(file, target / file.name)) for file in files]

    def _download(self, apt: "_Apt", action: str, packages: Sequence[str]) -> list[Path]:
        pool = self._home / "pool"
        pool.mkdir(exist_ok=True)
        # A -dev package needs its own version of the library, and a mirror may be behind the image.
        options = apt.allowing_downgrades() if action == "install" else []
        uris = apt.run(action, "--print-uris", *options, "--", *packages)
        listed = re.findall(r"^'\S+' (\S+) ", uris, re.MULTILINE)
        if missing := [name for name in listed if not (pool / name).is_file()]:
            apt.run("download", "--", *("=".join(name_and_version(name)) for name in missing))
            for file in apt.downloads.iterdir():
                file.replace(pool / file.name)
        return [pool / name for name in sorted(listed)]

    @contextmanager
    def _apt(self, installed: str = "", *, needs_security: bool = False) -> Iterator["_Apt"]:
        mirrors = current_mirrors()
        if not mirrors.main:
            raise NotReadyError(str(mirrors.problem), "run `rvwheels doctor`")
        (self._home / "lists/partial").mkdir(parents=True, exist_ok=True)
        with lock_for(self._home), scratch_in(self._home) as scratch:
            apt = _Apt(self, self._home, scratch, installed, is_patient=mirrors.is_reachable)
            if mirrors.is_reachable:
                self._update_lists(apt, mirrors, needs_security)
            elif not any((self._home / "lists").glob("*InRelease")):
                raise NotReadyError(str(mirrors.problem), _CHECK_THE_NETWORK)
            self._home.touch()  # `cache prune` goes by last use
            try:
                yield apt
            except NotReadyError:
                # The pool may have moved on since the lists were read.
                (self._home / "updated").unlink(missing_ok=True)
                raise

    def _update_lists(self, apt: "_Apt", mirrors: Mirrors, needs_security: bool) -> None:
        main = [(mirrors.main, self.suite)]
        has_security = mirrors.security is not None and self.suite == SUITE
        archives = [*main, (str(mirrors.security), SECURITY_SUITE)] if has_security else main
        stamp, state = self._home / "updated", key_of(archives, mirrors.state if self.suite == SUITE else "")
        is_recent = stamp.exists() and time.time() - stamp.stat().st_mtime < LIST_MAX_AGE
        if is_recent and stamp.read_text() == state:
            return
        stamp.unlink(missing_ok=True)
        try:
            apt.update(archives)
        except NotReadyError:
            # Only updates depend on the security archive. An old keyring may lack its key, for one.
            if needs_security or not has_security:
                raise
            apt.update(main)
        else:
            stamp.write_text(state)


class _Apt:
    """apt-get with all of its state in a private folder. Proxy and TLS settings stay the host's."""

    def __init__(
        self, archive: DebianArchive, home: Path, scratch: Path, installed: str, *, is_patient: bool
    ) -> None:
        self.downloads = scratch / "downloads"
        self._label = f"Debian {archive.suite} ({archive.architecture})"
        self._kind = "deb-src" if archive.sources else "deb"
        self._config = scratch / "apt.conf"
        self._source_list = home / "sources.list"
        for folder in (self.downloads, scratch / "empty", home / "cache/archives/partial"):
            folder.mkdir(parents=True, exist_ok=True)
        (scratch / "status").write_text(installed)
        settings = {
            "Dir::State::lists": home / "lists",
            "Dir::State::status": scratch / "status",
            "Dir::State::extended_states": scratch / "extended_states",
            "Dir::Cache": home / "cache",
            "Dir::Cache::pkgcache": "",
            "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
            "Dir::Log": scratch,
            "Dir::Etc::sourcelist": self._source_list,
            "Dir::Etc::sourceparts": scratch / "empty",
            "Dir::Etc::preferences": scratch / "none",
            "Dir::Etc::preferencesparts": scratch / "empty",
            "APT::Architecture": archive.architecture,
            "APT::Architectures::": archive.architecture,
            "APT::Default-Release": "",
            "APT::Get::Assume-Yes": "true",
            "APT::Get::Upgrade-Allow-New": "true",
            "APT::Install-Recommends": "false",
            "APT::Install-Suggests": "false",
            "APT::Sandbox::User": "root",
            "Acquire::GzipIndexes": "false",
            "Acquire::Languages": "none",
            **{f"Acquire::IndexTargets::deb::{name}::DefaultEnabled": "false" for name in _OTHER_INDEXES},
            **({"Acquire::Retries": "3"} if is_patient else IMPATIENT),
            "Debug::NoLocking": "true",
        }
        cleared = [f"#clear {name};" for name in (*_HOST_HOOKS, "APT::Architectures")]
        self._config.write_text(
            "\n".join([*cleared, *(f'{key} "{value}";' for key, value in settings.items())])
        )

    def update(self, archives: Sequence[tuple[str, str]]) -> None:
        """Read the lists of these archives, each an address and a suite."""
        # A mirror's copy of testing can be past its Valid-Until date; its signature is still checked.
        start = f"{self._kind} [check-valid-until=no signed-by={KEYRING}]"
        entries = "".join(f"{start} {address} {suite} main\n" for address, suite in archives)
        if not self._source_list.is_file() or self._source_list.read_text() != entries:
            self._source_list.touch(mode=0o600)
            self._source_list.write_text(entries)
        self.run("update", "--error-on=any")

    def allowing_downgrades(self) -> list[str]:
        """Options with which a dependency may be replaced by the archive's older version."""
        preferences = self._config.with_name("preferences")
        preferences.write_text(_ALLOW_DOWNGRADES)
        return ["--allow-downgrades", f"--option=Dir::Etc::preferences={preferences}"]

    def run(self, *arguments: str, program: str = "apt-get") -> str:
        done = subprocess.run(
            [program, "-c", str(self._config), "-q", *arguments],
            cwd=self.downloads,
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == 0:
            return done.stdout
        problem = redacted(
            "; ".join(re.findall(r"^E: (.*)", done.stderr, re.MULTILINE)) or done.stderr.strip()
        )
        if _UNKNOWN_NAME.search(problem):
            raise InputError(f"{self._label}: {problem}", "check the package's name and version")
        if _BROKEN.search(problem):
            raise BrokenPackagesError(
                f"{self._label}: {problem}", "repair the image's packages, or use another"
            )
        raise NotReadyError(f"{self._label}: {problem}", _CHECK_THE_NETWORK)


def name_and_version(deb: str) -> tuple[str, str]:
    """From the name that apt gives a package's file."""
    name, version, _ = unquote(deb).split("_")
    return name, version


def unpack(debs: Sequence[Path], root: Path) -> None:
    """Put the packages' files under `root`, running none of their scripts."""

    def extract(deb: Path) -> None:
        done = subprocess.run(
            ["dpkg-deb", "--extract", deb, root], capture_output=True, text=True, check=False
        )
        if done.returncode:
            deb.unlink()
            raise NotReadyError(f"cannot unpack {deb.name}: {done.stderr.strip()}", "run the command again")

    root.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(extract, debs))


def stage_debs(debs: Sequence[Path], folder: Path) -> None:
    """Copy them for dpkg, which would decompress them on one core."""
    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda deb: _store_uncompressed(deb, folder / deb.name), debs))


def _store_uncompressed(deb: Path, target: Path) -> None:
    members = {
        "debian-binary": b"2.0\n",
        "control.tar": _read(deb, "--ctrl-tarfile"),
        "data.tar": _read(deb, "--fsys-tarfile"),
    }
    with target.open("wb") as file:
        file.write(b"!<arch>\n")
        for name, content in members.items():
            file.write(f"{name:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n".encode())
            file.write(content)
            file.write(b"\n" * (len(content) % 2))


def _read(deb: Path, part: str) -> bytes:
    done = subprocess.run(["dpkg-deb", part, deb], capture_output=True, check=False)
    if done.returncode:
        deb.unlink()
        raise NotReadyError(f"{deb.name} was damaged in the cache", "run the command again")
    return done.stdout
