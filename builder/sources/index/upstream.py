"""One view of a release on the indexes: its sdist, its wheels, and what those say about the package."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.errors import NotReadyError
from builder.pythons import BuildKind, kind_of_tag, serves
from builder.record import LOST_FEATURES, WheelDifference
from builder.sources.download import cached_download, download
from builder.sources.index.listing import Indexes, IndexFile
from builder.wheel.comparison import Outline, compare, outline_of
from builder.wheel.metadata import read_metadata

_ARCHITECTURES = ("x86_64", "aarch64")
"""Those whose wheels show what a riscv64 wheel should hold, best first."""


@dataclass(frozen=True)
class UpstreamRelease:
    version: Version
    files: tuple[IndexFile, ...]
    """Yanked ones too. Empty if no index lists the release."""

    @property
    def offered(self) -> list[IndexFile]:
        """The files that are not yanked."""
        return [file for file in self.files if not file.yanked]

    @property
    def is_final(self) -> bool:
        """Whether an installer takes it without being told its version."""
        return bool(self.offered) and not self.version.is_prerelease

    @property
    def sdist(self) -> IndexFile | None:
        """One that is not yanked if possible, and a tarball before a zip."""
        sdists = [file for file in self.files if not file.is_wheel]
        return min(sdists, key=lambda file: (file.yanked, file.filename.endswith(".zip")), default=None)

    @property
    def has_native_wheels(self) -> bool:
        return any(file.is_wheel and not file.is_pure for file in self.files)

    @property
    def needs_no_build(self) -> bool:
        """Whether it offers wheels, and every one of them runs on any platform."""
        wheels = [file for file in self.offered if file.is_wheel]
        return bool(wheels) and all(file.is_pure for file in wheels)

    @property
    def riscv64_wheels(self) -> list[str]:
        """The names of its manylinux wheels for riscv64."""
        found = []
        for file in self.offered:
            if "riscv64" in file.filename and any(map(_is_manylinux_riscv64, file.platforms)):
                found.append(file.filename)
        return found

    @property
    def kind(self) -> BuildKind | None:
        """Whether one wheel serves several Pythons, going by its Linux wheels. None if it has none."""
        kinds = set()
        for _, tag in self._tags():
            # An abi3 package still has a wheel of its own for PyPy and for each free-threaded Python.
            if "linux" in tag.platform and _is_for_cpython(tag) and not tag.abi.endswith("t"):
                kinds.add(kind_of_tag(tag.interpreter, tag.abi))
        if len(kinds) > 1:
            return "per-python"
        return next(iter(kinds), None)

    def unsupported(self, pythons: Iterable[str]) -> tuple[str, ...]:
        """Those of `pythons` for which it has no native wheel on any platform."""
        native = [file.filename for file in self.files if file.is_wheel and not file.is_pure]
        return tuple(python for python in pythons if not any(serves(name, python) for name in native))

    def wheel_for(self, python: str, architecture: str = "") -> IndexFile | None:
        """The manylinux wheel that this Python would install, else that of the nearest CPython."""
        ranked = {}
        for file, tag in self._tags():
            if tag.platform.endswith(architecture) and (rank := _rank(tag, python)):
                ranked[file.yanked, rank, file.filename] = file
        return ranked[min(ranked)] if ranked else None

    def outline_for(self, cache: Path, python: str, architecture: str = "") -> Outline | None:
        file = self.wheel_for(python, architecture)
        if file is None:
            return None
        return outline_of(download(cache, file.url, file.sha256))

    def differences_of(
        self, ours: Outline, theirs: Outline, cache: Path, python: str
    ) -> tuple[WheelDifference, ...]:
        """What the aarch64 wheel lacks too is for x86 alone."""
        found = compare(ours, theirs)
        lacks_something = any(difference.kind in LOST_FEATURES for difference in found)
        if lacks_something and (other := self.outline_for(cache, python, "aarch64")):
            return compare(ours, theirs, other)
        return found

    def _tags(self) -> Iterable[tuple[IndexFile, Tag]]:
        for file in self.files:
            if file.is_wheel:
                for tag in parse_wheel_filename(file.filename)[3]:
                    yield file, tag


def release_of(indexes: Indexes, name: str, version: str | Version) -> UpstreamRelease:
    wanted = Version(str(version))
    return UpstreamRelease(wanted, tuple(file for file in indexes.files(name) if file.version == wanted))


def releases_of(indexes: Indexes, name: str) -> list[UpstreamRelease]:
    """Oldest first."""
    by_version = defaultdict(list)
    for file in indexes.files(name):
        by_version[file.version].append(file)
    return [UpstreamRelease(version, tuple(by_version[version])) for version in sorted(by_version)]


def riscv64_since(releases: list[UpstreamRelease]) -> str | None:
    """The release from which on every one has a riscv64 wheel. None if the newest has none."""
    since = None
    for release in reversed(releases):
        if not release.is_final:
            continue
        if not release.riscv64_wheels:
            break
        since = str(release.version)
    return since


def metadata_of(wheel: IndexFile, cache: Path) -> bytes:
    """A wheel's METADATA, without downloading the wheel where the index offers that (PEP 658)."""
    is_at_hand = wheel.sha256 and cached_download(cache, wheel.sha256)
    if wheel.has_metadata and not is_at_hand:
        url = urlsplit(wheel.url)
        address = urlunsplit(url._replace(path=f"{url.path}.metadata"))
        with suppress(NotReadyError):  # a mirror may repeat the index's offer without having the file
            return download(cache, address, wheel.metadata_sha256).read_bytes()
    return read_metadata(download(cache, wheel.url, wheel.sha256, wheel.filename))


def _is_manylinux_riscv64(platform: str) -> bool:
    return platform.startswith("manylinux") and platform.endswith("_riscv64")


def _is_for_cpython(tag: Tag) -> bool:
    return tag.interpreter.startswith(("cp3", "py"))


def _rank(tag: Tag, python: str) -> tuple[int, ...] | None:
    """Lower is better: by architecture, then whether `python` can install it, then by nearness to it."""
    if not tag.platform.startswith("manylinux") or not _is_for_cpython(tag):
        return None
    for place, architecture in enumerate(_ARCHITECTURES):
        if tag.platform.endswith(architecture):
            return place, *_nearness(tag, python)
    return None


def _nearness(tag: Tag, python: str) -> tuple[int, ...]:
    if tag.abi == python:
        return (0,)
    newer_by = _minor(tag.interpreter) - _minor(python)
    is_free_threaded = python.endswith("t")
    if tag.abi == "none" or (tag.abi == "abi3" and newer_by <= 0 and not is_free_threaded):
        return 1, -newer_by
    return 2, tag.abi.endswith("t") != is_free_threaded, abs(newer_by)


def _minor(tag: str) -> int:
    """13 for cp313, and 0 for py3."""
    found = re.match(r"[a-z]+3(\d+)", tag)
    return int(found[1]) if found else 0
