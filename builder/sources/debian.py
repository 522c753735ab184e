"""Debian packages of any suite and architecture, through the host's apt and without root."""

import functools
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock

from builder.cache import folder_once, key_of
from builder.disk import scratch_in
from builder.errors import InputError, NotReadyError
from builder.sources.http import redacted

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
LIST_MAX_AGE = 6 * 3600
VERSION_NOTE = "debian-version-"

_HOST_LISTS = Path("/var/lib/apt/lists")
_DEBOOTSTRAP_FILES = (Path("/usr/sbin/debootstrap"), Path("/usr/share/debootstrap/functions"))
_UNKNOWN_NAME = re.compile(
    r"Unable to locate|no installation candidate|Unable to find|was not found|Can ?not find|No packages"
)
_OTHER_INDEXES = ("CNF", "Contents-deb", "DEP-11")
_HOST_HOOKS = ("APT::Update::Pre-Invoke", "APT::Update::Post-Invoke", "APT::Update::Post-Invoke-Success")


@functools.cache
def find_mirror() -> str | None:
    """RVWHEELS_DEBIAN_MIRROR, else the Debian mirror in apt's sources, else debootstrap's default."""
    if chosen := os.environ.get("RVWHEELS_DEBIAN_MIRROR"):
        return chosen
    if shutil.which("apt-get"):
        # apt could also say each source's label, but takes seconds to build its package cache for that.
        listed = subprocess.run(
            ["apt-get", "update", "--print-uris"], capture_output=True, text=True, check=False
        )
        for address, name in re.findall(r"^'(\S+/)dists/\S+/InRelease' (\S+)", listed.stdout, re.MULTILINE):
            if (release := _HOST_LISTS / name).is_file() and b"\nLabel: Debian\n" in release.read_bytes():
                return str(address)
    for file in filter(Path.is_file, _DEBOOTSTRAP_FILES):
        if match := re.search(r'^DEF_MIRROR="(http[^"]+)"', file.read_text(errors="replace"), re.MULTILINE):
            return match[1]
    return None


@dataclass(frozen=True)
class DebianArchive:
    """One suite and architecture. With `sources`, it lists source packages instead."""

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
                apt.run("download-file", url, str(file), program="/usr/lib/apt/apt-helper")
        return files

    def with_dependencies(self, packages: Sequence[str], installed: str = "") -> list[Path]:
        """The .deb files needed to install `packages` on a system with this dpkg status text."""
        return self._debs("install", packages, installed)

    def alone(self, packages: Sequence[str]) -> list[Path]:
        """The .deb files of exactly these packages."""
        return self._debs("download", packages)

    def _debs(self, action: str, packages: Sequence[str], installed: str = "") -> list[Path]:
        """The archive drops a file once it has a newer one. The second attempt has fresh lists."""
        if not packages:
            return []
        with suppress(NotReadyError), self._apt(installed) as apt:
            return self._download(apt, action, packages)
        with self._apt(installed) as apt:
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
        listed = re.findall(r"^'\S+' (\S+) ", apt.run(action, "--print-uris", "--", *packages), re.MULTILINE)
        if missing := [name for name in listed if not (pool / name).is_file()]:
            apt.run("download", "--", *("=".join(name_and_version(name)) for name in missing))
            for file in apt.downloads.iterdir():
                file.replace(pool / file.name)
        return [pool / name for name in sorted(listed)]

    @contextmanager
    def _apt(self, installed: str = "") -> Iterator["_Apt"]:
        mirror = find_mirror()
        if mirror is None or not shutil.which("apt-get") or not KEYRING.is_file():
            raise NotReadyError(
                "the Debian archive cannot be reached from this host", "run `rvwheels doctor`"
            )
        (self._home / "lists/partial").mkdir(parents=True, exist_ok=True)
        with FileLock(self._home / "lock"), scratch_in(self._home) as scratch:
            apt = _Apt(self, self._home, scratch, mirror, installed)
            stamp = self._home / "updated"
            if not stamp.exists() or time.time() - stamp.stat().st_mtime > LIST_MAX_AGE:
                apt.run("update", "--error-on=any")
                stamp.touch()
            self._home.touch()  # `cache prune` goes by last use
            try:
                yield apt
            except NotReadyError:
                stamp.unlink(missing_ok=True)  # the pool may have moved on since the lists were read
                raise


class _Apt:
    """apt-get with all of its state in a private folder. Proxy and TLS settings stay the host's."""

    def __init__(
        self, archive: DebianArchive, home: Path, scratch: Path, mirror: str, installed: str
    ) -> None:
        self.downloads = scratch / "downloads"
        self._label = f"Debian {archive.suite} ({archive.architecture})"
        self._config = scratch / "apt.conf"
        for folder in (self.downloads, scratch / "empty", home / "cache/archives/partial"):
            folder.mkdir(parents=True, exist_ok=True)
        (scratch / "status").write_text(installed)
        # A mirror's copy of testing can be past its Valid-Until date; its signature is still checked.
        line = f"{'deb-src' if archive.sources else 'deb'} [check-valid-until=no signed-by={KEYRING}]"
        source_list, entry = home / "sources.list", f"{line} {mirror} {archive.suite} main\n"
        if not source_list.is_file() or source_list.read_text() != entry:
            source_list.touch(mode=0o600)
            source_list.write_text(entry)
            (home / "updated").unlink(missing_ok=True)
        settings = {
            "Dir::State::lists": home / "lists",
            "Dir::State::status": scratch / "status",
            "Dir::State::extended_states": scratch / "extended_states",
            "Dir::Cache": home / "cache",
            "Dir::Cache::pkgcache": "",
            "Dir::Cache::srcpkgcache": "srcpkgcache.bin",
            "Dir::Log": scratch,
            "Dir::Etc::sourcelist": source_list,
            "Dir::Etc::sourceparts": scratch / "empty",
            "Dir::Etc::preferences": scratch / "none",
            "Dir::Etc::preferencesparts": scratch / "empty",
            "APT::Architecture": archive.architecture,
            "APT::Architectures::": archive.architecture,
            "APT::Default-Release": "",
            "APT::Get::Assume-Yes": "true",
            "APT::Install-Recommends": "false",
            "APT::Install-Suggests": "false",
            "APT::Sandbox::User": "root",
            "Acquire::GzipIndexes": "false",
            "Acquire::Languages": "none",
            **{f"Acquire::IndexTargets::deb::{name}::DefaultEnabled": "false" for name in _OTHER_INDEXES},
            "Acquire::Retries": "3",
            "Debug::NoLocking": "true",
        }
        cleared = [f"#clear {name};" for name in (*_HOST_HOOKS, "APT::Architectures")]
        self._config.write_text(
            "\n".join([*cleared, *(f'{key} "{value}";' for key, value in settings.items())])
        )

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
        raise NotReadyError(f"{self._label}: {problem}", "check the network, or set RVWHEELS_DEBIAN_MIRROR")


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
