"""Who needs which package, and the errors for needs that cannot be met."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from builder.errors import FailedError
from builder.sources.download import filename_of
from builder.sources.http import without_secrets
from builder.sources.index.listing import IndexFile, file_at

OVERRIDE = "an override"
PYTHON = "Python"
"""Requires-Python is a need like any other, under a name that no package can have once it is canonical."""

Key = tuple[str, str]
"""A package, and one of its extras or none."""


@dataclass(frozen=True)
class Need:
    """A requirement with at most one extra: each extra is resolved like a package of its own."""

    name: str
    extra: str
    specifier: SpecifierSet
    url: str | None
    asked_by: str
    """A package with its version, or a place such as a file's line."""
    parent: str | None = None
    """The package that asks, if one does."""

    @property
    def key(self) -> Key:
        return self.name, self.extra

    @property
    def asker(self) -> str:
        return self.parent or self.asked_by

    @property
    def is_pin(self) -> bool:
        """`==1.2` is one, and `==1.*` is not."""
        exact = (item for item in self.specifier if item.operator in ("==", "==="))
        return bool(self.url) or any("*" not in item.version for item in exact)

    def __str__(self) -> str:
        what = f" @ {without_secrets(self.url)}" if self.url else self.specifier
        return f"{self.asked_by} needs {self.name}{what}"


class NoWheelError(FailedError):
    """Nothing on offer meets a requirement of the package `name`."""

    def __init__(self, name: str, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.name = name


class ConflictError(FailedError):
    def __init__(self, needs: Sequence[Need]) -> None:
        super().__init__(f"requirements conflict: {'; '.join(dict.fromkeys(map(str, needs)))}")
        self.needs = needs


def parse_requirements(texts: Iterable[str], asked_by: str) -> list[tuple[Requirement, str]]:
    try:
        return [(Requirement(text), asked_by) for text in texts]
    except InvalidRequirement as error:
        raise FailedError(f"{asked_by} has a requirement that is not valid: {error}") from error


def joined(needs: Iterable[Need]) -> SpecifierSet:
    return SpecifierSet([item for need in needs for item in need.specifier])


def wheel_at(url: str, name: str) -> IndexFile:
    # A project's own metadata must not make the host read its files.
    is_wheel = url.startswith(("https://", "http://")) and filename_of(url).endswith(".whl")
    if not is_wheel or not (file := file_at(url, name)):
        raise FailedError(f"{name} @ {without_secrets(url)}: only a wheel's http(s) URL can be a requirement")
    return file
