"""What `build -r` has resolved. Its builds use these versions, and so must any wheel that it reuses."""

import functools
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from builder.record import Record, Requirement
from builder.sources.index.candidates import Restrictions


@functools.cache
def build_tools() -> frozenset[str]:
    return frozenset(tomllib.loads(Path(__file__).with_name("build_tools.toml").read_text())["tools"])


@dataclass(frozen=True)
class PackageSet:
    """An application's packages on one Python, by canonical name."""

    versions: Mapping[str, Version] = field(default_factory=dict)
    rules: Restrictions = field(default_factory=Restrictions)
    """The requirements file's hashes, addresses and options."""

    def config_settings(self, name: str, version: str) -> dict[str, tuple[str, ...]]:
        if self.versions.get(name) != Version(version):
            return {}
        return dict(self.rules.config_settings.get(name, {}))

    def differs_from(self, pin: Requirement) -> bool:
        """A job that was asked for the application's version, and could not use it, does not differ."""
        if pin.name not in self.versions:
            return False
        return self.versions[pin.name] not in (Version(pin.version), Version(pin.wanted or pin.version))


@dataclass(frozen=True)
class ApplicationVersions:
    """Empty for a build that is for no application."""

    sets: Mapping[str, PackageSet] = field(default_factory=dict)
    """By Python."""

    @classmethod
    def of(cls, record: Record) -> "ApplicationVersions":
        """The versions and settings that a job had from its application, to build or test its wheel again."""
        settings = {record.name: record.inputs.config_settings}
        sets = {}
        for test in record.tested:
            pins = [*record.requirements, *test.requirements]
            versions = {pin.name: Version(pin.wanted) for pin in pins if pin.wanted}
            if versions or record.inputs.config_settings:
                versions[record.name] = Version(record.version)
                sets[test.python] = PackageSet(versions, Restrictions(config_settings=settings))
        return cls(sets)

    def on(self, python: str) -> PackageSet:
        """One wheel may serve more Pythons than the application asks for. The first stands for those."""
        return self.sets.get(python) or next(iter(self.sets.values()), PackageSet())

    def objection(self, record: Record) -> str | None:
        """Why a job does not hold for these versions, as the end of "it was …". None if it does."""
        packages = self.on(record.python)
        if packages.config_settings(record.name, record.version) != record.inputs.config_settings:
            return "built with other config settings"
        for pin in record.requirements:
            if pin.name not in build_tools() and packages.differs_from(pin):
                return f"built with {pin.name} {pin.version}, not {packages.versions[pin.name]}"
            if pin.wanted and pin.name not in packages.versions:
                return f"built with {pin.name} {pin.version} for another application"
        asked_for = [test for test in record.tested if test.python in self.sets]
        for test in asked_for or record.tested:
            packages = self.on(test.python)
            for pin in test.requirements:
                if packages.differs_from(pin):
                    return f"tested with {pin.name} {pin.version}, not {packages.versions[pin.name]}"
        return None
