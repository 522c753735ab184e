"""pylock.toml (PEP 751): every package is named with its files. Only what it lacks is resolved."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from packaging.markers import Environment
from packaging.pylock import (
    Package,
    PackageArchive,
    PackageSdist,
    PackageWheel,
    Pylock,
    PylockSelectError,
    PylockValidationError,
)
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

from builder.disk import parse_toml
from builder.errors import InputError
from builder.sources.http import redacted
from builder.sources.index.candidates import Restrictions
from builder.sources.index.listing import IndexFile, file_at
from builder.sources.index.own_project import own_project
from builder.sources.index.requirements_file import NOT_A_RELEASE, Demand
from builder.sources.index.settings import default_index
from builder.sources.index.target import TargetPython
from builder.sources.installers import InstallerSettings, installer_settings


@dataclass(frozen=True)
class LockFile:
    path: Path
    lock: Pylock

    @classmethod
    def read(cls, path: Path) -> "LockFile":
        try:
            return cls(path, Pylock.from_dict(parse_toml(path.read_bytes())))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except (ValueError, PylockValidationError) as error:
            raise InputError(f"{path}: not a pylock.toml: {error}") from error

    @functools.cached_property
    def settings(self) -> InstallerSettings:
        """Ties each package of a private index to it, for those whose locked files are of no use."""
        known = installer_settings()
        urls = [known.index_url or "", *known.extra_indexes, *(index.url for index in known.uv_indexes)]
        with_login = {redacted(url).rstrip("/"): url for url in urls}
        pins = []
        for package in self.lock.packages:
            if package.index and package.index.rstrip("/") != default_index().rstrip("/"):
                pins.append((package.name, with_login.get(package.index.rstrip("/"), package.index)))
        return InstallerSettings(pins=tuple(pins))

    def wanted_for(self, target: TargetPython) -> Demand:
        requirements, notes = [], []
        fixed: dict[str, list[IndexFile]] = {}
        hashes: dict[str, set[str]] = {}
        left_out = set()
        for package in self._selected(target):
            if folder := package.directory:
                project = own_project(
                    Path(folder.path), self.path.parent, (), is_editable=bool(folder.editable)
                )
                if project:
                    notes.append(project.note(str(self.path)))
                    left_out.add(package.name)
                    continue
            entries = list(filter(None, [*(package.wheels or ()), package.sdist, package.archive]))
            files = [file for entry in entries if (file := self._file(package, entry))]
            if not files:
                raise InputError(f"{self.path}: {package.name} is not a wheel or an sdist", NOT_A_RELEASE)
            requirements.append((Requirement(f"{package.name}=={files[0].version}"), str(self.path)))
            if any(not file.is_wheel or target.rank_of(file.filename) for file in files):
                fixed[package.name] = files
                hashes[package.name] = {text for entry in entries for text in _hashes(entry)}
            else:
                notes.append(
                    f"{self.path} has no sdist or riscv64 wheel of {package.name}, so version "
                    f"{files[0].version} comes from the index, with no hash to check"
                )
        locked = {requirement.name for requirement, _ in requirements}
        rules = Restrictions(fixed=fixed, hashes=hashes, locked=locked, left_out=left_out)
        return Demand(requirements, rules, notes)

    def _selected(self, target: TargetPython) -> list[Package]:
        # With the lock's own tags, or a package that was locked for one other platform would be an error.
        wheels = (wheel for package in self.lock.packages for wheel in package.wheels or ())
        tags = {tag for wheel in wheels for tag in parse_wheel_filename(wheel.filename)[3]}
        try:
            selected = self.lock.select(environment=cast(Environment, target.markers), tags=list(tags))
            return [package for package, _ in selected]
        except (PylockSelectError, ValueError, KeyError) as error:
            raise InputError(f"{self.path} is not for {target.python} on riscv64: {error}") from error

    def _file(
        self, package: Package, entry: PackageWheel | PackageSdist | PackageArchive
    ) -> IndexFile | None:
        url = (self.path.parent / entry.path).absolute().as_uri() if entry.path else entry.url
        filename = None if isinstance(entry, PackageArchive) else entry.filename
        return file_at(f"{url}#sha256={entry.hashes.get('sha256', '')}", package.name, filename)


def _hashes(entry: PackageWheel | PackageSdist | PackageArchive) -> list[str]:
    known = ("sha256", "sha384", "sha512", "blake2b", "md5")
    return [f"{name}:{entry.hashes[name].lower()}" for name in known if name in entry.hashes][:1]
