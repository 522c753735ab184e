"""pylock.toml (PEP 751): every package is named with its files, so nothing is left to resolve."""

import tomllib
from dataclasses import dataclass, field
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

from builder.errors import InputError
from builder.sources.index.candidates import Restrictions
from builder.sources.index.listing import IndexFile, file_at
from builder.sources.index.requirements_file import NOT_A_RELEASE, Demand
from builder.sources.index.target import TargetPython
from builder.sources.installers import InstallerSettings


@dataclass(frozen=True)
class LockFile:
    path: Path
    lock: Pylock
    settings: InstallerSettings = field(default_factory=InstallerSettings)

    @classmethod
    def read(cls, path: Path) -> "LockFile":
        try:
            return cls(path, Pylock.from_dict(tomllib.loads(path.read_text(encoding="utf-8-sig"))))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        except (ValueError, PylockValidationError) as error:
            raise InputError(f"{path}: not a pylock.toml: {error}") from error

    def wanted_for(self, target: TargetPython) -> Demand:
        requirements, notes = [], []
        fixed: dict[str, list[IndexFile]] = {}
        hashes: dict[str, set[str]] = {}
        for package in self._selected(target):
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
        return Demand(requirements, Restrictions(fixed=fixed, hashes=hashes, no_dependencies=True), notes)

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
