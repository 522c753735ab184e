"""Debian's source packages as sources: finding a version in the archive, and unpacking it with its patches.

A recipe pins upstream's archive. Debian's revision of it is always the newest, so that its fixes arrive.
"""

import gzip
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version
from pydantic import TypeAdapter
from pydantic_core import to_json

from builder.cache import folder_once, key_of
from builder.disk import scratch_in
from builder.errors import InputError
from builder.record import Origin
from builder.sources.archive import Archive
from builder.sources.debian import DebianArchive, current_mirrors
from builder.sources.debian_mirrors import SUITE
from builder.sources.download import cached_download, download
from builder.sources.layout import leaves
from builder.sources.patches import Patch, apply_patch
from builder.store.libraries import DEBIAN_NOTE, libraries_folder

SUITES = (SUITE, f"{SUITE}-backports", "testing")
"""In the order of preference."""

_COMPONENT = re.compile(r"\.orig-([\w-]+)\.tar\.")


class LeftTheArchiveError(InputError):
    """Debian keeps only the current version of each suite."""


@dataclass(frozen=True)
class DebianSource:
    name: str
    release: str
    """Debian's whole version, such as 1:2.1.5+ds-4."""
    suite: str
    files: dict[str, str]
    """The sha256 of each, by name."""
    build_depends: tuple[str, ...] = ()
    homepage: str = ""

    @property
    def version(self) -> str:
        return upstream_version(self.release)

    @property
    def main_archive(self) -> str:
        """Upstream's files. A package that Debian wrote itself has no other archive."""
        archives = [name for name in self.files if ".tar." in name and ".debian.tar." not in name]
        return next(name for name in archives if not _COMPONENT.search(name))

    @property
    def sha256(self) -> str:
        return self.files[self.main_archive]

    @property
    def origin(self) -> Origin:
        return Origin(kind="debian", sha256=self.sha256, debian=f"{self.name}={self.release}")


def upstream_version(release: str) -> str:
    """1.5.5 for 1:1.5.5+ds-1, and 2.3 for 3.0+really2.3-1. A release without a number is 0."""
    named = re.sub(r"^\d+:|.*really", "", release)
    number = re.match(r"\d+(?:\.\d+)*", named)
    return number[0] if number else "0"


def sources_in(cache: Path, suite: str, name: str | None = None) -> list[DebianSource]:
    """The versions of one source package, or of all. Newest first."""
    found = []
    for fields in DebianArchive(cache, suite, "riscv64", sources=True).source_paragraphs(name):
        # Those are only kept because another package was once built with them.
        if "Version" in fields and fields.get("Extra-Source-Only") != "yes":
            files = re.findall(r"(\w{64}) \d+ (\S+)", fields.get("Checksums-Sha256", ""))
            depends = ",".join(fields.get(key, "") for key in ("Build-Depends", "Build-Depends-Arch"))
            source = DebianSource(
                name=fields["Package"],
                release=fields["Version"],
                suite=suite,
                files={file: sha256 for sha256, file in files if not file.endswith(".asc")},
                build_depends=tuple(re.findall(r"(?:^|,)\s*([\w.+-]+)", depends)),
                homepage=fields.get("Homepage", ""),
            )
            found.append(source)
    return sorted(found, key=lambda source: _order_of(source.release), reverse=True)


def _order_of(release: str) -> tuple[Version, list[int]]:
    """Within one suite, a later revision only ever raises or adds a number."""
    return Version(upstream_version(release)), list(map(int, re.findall(r"\d+", release.rpartition("-")[2])))


def all_versions(cache: Path, name: str) -> Iterator[DebianSource]:
    """The stable release's come first. A suite is read only when its turn has come."""
    for suite in SUITES:
        yield from sources_in(cache, suite, name)


def pinned_source(cache: Path, name: str, version: str, sha256: str) -> DebianSource:
    """The answer is kept until the archive changes, and serves for as long as that cannot be reached."""
    note = libraries_folder(cache) / f"{DEBIAN_NOTE}{key_of(name, version, sha256)[:16]}"
    mirrors, reader = current_mirrors(), TypeAdapter(tuple[str, DebianSource])
    with suppress(OSError, ValueError):
        state, known = reader.validate_json((note / "source.json").read_bytes())
        if state == mirrors.state or mirrors.problem:
            note.touch()  # `cache prune` goes by last use
            return known
    found = _look_up(cache, name, version, sha256)
    shutil.rmtree(note, ignore_errors=True)

    def fill(folder: Path) -> None:
        (folder / "source.json").write_bytes(to_json((mirrors.state, found)))

    folder_once(note, fill)
    return found


def _look_up(cache: Path, name: str, version: str, sha256: str) -> DebianSource:
    offered = []
    for source in all_versions(cache, name):
        if sha256 in source.files.values():
            return source
        offered.append(source)
    if not offered:
        raise InputError(
            f'Debian has no source package "{name}"', "a library's package may be named otherwise"
        )
    for source in offered:
        if Version(source.version) == Version(version):
            raise InputError(
                f"Debian's {source.main_archive} does not have the pinned sha256\n"
                f"  expected {sha256}\n  got      {source.sha256}",
                "if the new file is trustworthy, pin its hash",
            )
    versions = " and ".join(dict.fromkeys(source.version for source in offered))
    raise LeftTheArchiveError(
        f"{name} {version} is no longer in Debian's archive, which now has {versions}",
        "`rvwheels outdated --write` pins the current version",
    )


@dataclass(frozen=True)
class DebianTree:
    """The files of a source package, verified by the archive's signature."""

    source: DebianSource
    archives: dict[str, Archive]

    @classmethod
    def fetched(cls, cache: Path, source: DebianSource) -> "DebianTree":
        paths = {name: cached_download(cache, sha256) for name, sha256 in source.files.items()}
        if not all(paths.values()):
            with scratch_in(cache) as scratch:
                archive = DebianArchive(cache, source.suite, "riscv64", sources=True)
                archive.source_files(source.name, source.release, scratch)
                for name, sha256 in source.files.items():
                    paths[name] = download(cache, (scratch / name).as_uri(), sha256)
        archives = {
            name: Archive(path, name, drops_outside_links=True) for name, path in paths.items() if path
        }
        return cls(source, archives)

    @property
    def main_archive(self) -> Archive:
        return self.archives[self.source.main_archive]

    def unpack(self, target: Path) -> None:
        self.main_archive.unpack(target)
        # As new as the newest file, so that make generates nothing again only because of a patch.
        time = int(target.stat().st_mtime)
        for name, archive in self.archives.items():
            component = _COMPONENT.search(name)
            if component or ".debian.tar." in name:
                _unpack_over(archive, target / (component[1] if component else "debian"))
            elif name.endswith(".diff.gz"):  # the oldest format
                apply_patch(self._patch(name, gzip.decompress(archive.path.read_bytes())), target, time)
        for name in _series(target):
            apply_patch(self._patch(name, (target / "debian/patches" / name).read_bytes()), target, time)

    def _patch(self, name: str, content: bytes) -> Patch:
        label = f"the patch {name} of Debian's {self.source.name}"
        return Patch(label, content, remedy="take the source from upstream, with url or git", strip=1)


def _unpack_over(archive: Archive, folder: Path) -> None:
    if folder.is_symlink() or folder.is_file():
        folder.unlink()
    shutil.rmtree(folder, ignore_errors=True)
    archive.unpack(folder)


def _series(root: Path) -> list[str]:
    """Debian's patches, in their order. An empty one changes nothing."""
    folder = root / "debian/patches"
    if not (folder / "series").is_file():
        return []
    names = re.findall(r"(?m)^\s*([^#\s]\S*)", (folder / "series").read_text(errors="replace"))
    return [name for name in names if not leaves(folder / name, root) and (folder / name).stat().st_size]
