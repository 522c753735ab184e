"""Resolving requirements on the host for a riscv64 interpreter. It reads only wheels, and runs none."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import resolvelib
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder import record
from builder.errors import FailedError
from builder.pythons import minor_of
from builder.sources.download import download, filename_of
from builder.sources.http import redacted
from builder.sources.index.listing import Indexes, IndexFile, version_in
from builder.wheel.metadata import read_metadata, requires_dist

OLDEST_GLIBC = 17
MAX_ROUNDS = 2000


@dataclass(frozen=True)
class TargetPython:
    python: str
    """Such as cp313."""
    version: str
    """Such as 3.13.5."""
    glibc_minor: int

    @functools.cached_property
    def tag_ranks(self) -> dict[Tag, int]:
        """Every tag that the interpreter accepts; lower is better."""
        platforms = [
            f"manylinux_2_{minor}_riscv64" for minor in range(self.glibc_minor, OLDEST_GLIBC - 1, -1)
        ]
        platforms.append("linux_riscv64")
        version = (3, minor_of(self.python))
        tags = [
            *cpython_tags(version, [self.python], platforms),
            *compatible_tags(version, self.python.removesuffix("t"), platforms),
        ]
        return {tag: rank for rank, tag in reversed(list(enumerate(tags)))}

    @property
    def markers(self) -> dict[str, str]:
        return {
            "implementation_name": "cpython",
            "implementation_version": self.version,
            "os_name": "posix",
            "platform_machine": "riscv64",
            "platform_python_implementation": "CPython",
            # The kernel is the host's, and must not decide what a wheel is built with.
            "platform_release": "6.6.0",
            "platform_system": "Linux",
            "platform_version": "",
            "python_full_version": self.version,
            "python_version": f"3.{minor_of(self.python)}",
            "sys_platform": "linux",
        }


@dataclass(frozen=True)
class ResolvedWheel:
    pin: record.Requirement
    path: Path


class NoWheelError(FailedError):
    """A requirement can be met only by building it."""

    def __init__(self, name: str, specifier: SpecifierSet, python: str) -> None:
        super().__init__(f"{name}{specifier} has no riscv64 wheel for {python}")
        self.name = name
        self.specifier = specifier


@dataclass(frozen=True)
class _Candidate:
    name: str
    extra: str
    file: IndexFile


def applicable(texts: Sequence[str], target: TargetPython, extra: str = "") -> list[Requirement]:
    try:
        parsed = [Requirement(text) for text in texts]
    except InvalidRequirement as error:
        raise FailedError(f"not a valid requirement: {error}") from error
    return [
        item for item in parsed if not item.marker or item.marker.evaluate(target.markers | {"extra": extra})
    ]


def resolve(
    requirements: Sequence[str],
    target: TargetPython,
    indexes: Indexes,
    cache: Path,
    *,
    local: Sequence[Path] = (),
    fixed: Sequence[Path] = (),
) -> tuple[ResolvedWheel, ...]:
    """Choose and download wheels. `local` ones compete with the indexes; `fixed` ones have no rivals."""
    provider = _Provider(target, indexes, cache, local, fixed)
    roots = [part for item in applicable(requirements, target) for part in _split_extras(item)]
    try:
        result = resolvelib.Resolver(provider, resolvelib.BaseReporter()).resolve(roots, MAX_ROUNDS)
    except resolvelib.ResolutionImpossible as error:
        raise provider.explain(list(error.causes)) from None
    except resolvelib.ResolutionTooDeep:
        raise FailedError(f"no solution found for {', '.join(requirements)}", "narrow the versions") from None
    chosen = sorted((item for item in result.mapping.values() if not item.extra), key=lambda item: item.name)
    return tuple(provider.fetched(item) for item in chosen)


def _split_extras(requirement: Requirement) -> Iterator[Requirement]:
    """`a[x,y]>1` as `a>1`, `a[x]>1` and `a[y]>1`: each extra is resolved like a package of its own."""
    for extra in ("", *sorted(requirement.extras)):
        part = Requirement(str(requirement))
        part.extras = {canonicalize_name(extra)} if extra else set()
        yield part


class _Provider(resolvelib.AbstractProvider[Requirement, _Candidate, tuple[str, str]]):
    def __init__(
        self,
        target: TargetPython,
        indexes: Indexes,
        cache: Path,
        local: Sequence[Path],
        fixed: Sequence[Path],
    ) -> None:
        self._target = target
        self._indexes = indexes
        self._cache = cache
        self._local = local
        self._fixed = fixed
        self._own_urls = {path.absolute().as_uri() for path in (*local, *fixed)}
        self._paths: dict[str, Path] = {}

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> tuple[str, str]:
        item = requirement_or_candidate
        extra = item.extra if isinstance(item, _Candidate) else next(iter(item.extras), "")
        return canonicalize_name(item.name), extra

    def get_preference(self, identifier: tuple[str, str], *_: Any, **__: Any) -> Any:
        return identifier

    def find_matches(
        self,
        identifier: tuple[str, str],
        requirements: Mapping[tuple[str, str], Iterator[Requirement]],
        incompatibilities: Mapping[tuple[str, str], Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        name, extra = identifier
        refused = {candidate.file.version for candidate in incompatibilities[identifier]}
        files = [
            file
            for file in self._matching(name, list(requirements[identifier]))
            if file.version not in refused
        ]
        return lambda: (_Candidate(name, extra, file) for file in files)

    def is_satisfied_by(self, requirement: Requirement, candidate: _Candidate) -> bool:
        return requirement.specifier.contains(candidate.file.version, prereleases=True)

    def get_dependencies(self, candidate: _Candidate) -> list[Requirement]:
        declared = requires_dist(read_metadata(self._path(candidate.file)))
        needed = applicable(declared, self._target, candidate.extra)
        if candidate.extra:
            needed.append(Requirement(f"{candidate.name}=={candidate.file.version}"))
        return [part for item in needed for part in _split_extras(item)]

    def fetched(self, candidate: _Candidate) -> ResolvedWheel:
        file, path = candidate.file, self._path(candidate.file)
        pin = record.Requirement(
            name=candidate.name,
            version=str(file.version),
            filename=file.filename,
            sha256=path.parent.name,
            url=None if file.url in self._own_urls else redacted(file.url),
        )
        return ResolvedWheel(pin, path)

    def explain(self, causes: Sequence[Any]) -> FailedError:
        by_name: dict[str, list[Requirement]] = {}
        for cause in causes:
            by_name.setdefault(canonicalize_name(cause.requirement.name), []).append(cause.requirement)
        for name, wanted in by_name.items():
            specifier = _joined(wanted)
            is_free = not _listed(self._fixed, name) and not specifier.is_unsatisfiable()
            if is_free and not self._matching(name, wanted):
                return NoWheelError(name, specifier, self._target.python)
        demands = [
            f"{c.parent.file.filename if c.parent else 'the build'} needs {c.requirement}" for c in causes
        ]
        return FailedError(f"requirements conflict: {'; '.join(dict.fromkeys(demands))}")

    def _path(self, file: IndexFile) -> Path:
        if file.url not in self._paths:
            self._paths[file.url] = download(self._cache, file.url, file.sha256)
        return self._paths[file.url]

    def _matching(self, name: str, wanted: Sequence[Requirement]) -> list[IndexFile]:
        """The best wheel of each acceptable version, newest first."""
        files = _listed(self._fixed, name) or _direct(name, wanted)
        files = files or [*_listed(self._local, name), *self._indexes.files(name)]
        specifier = _joined(wanted)
        pinned = any(item.operator in ("==", "===") and "*" not in item.version for item in specifier)
        # Sdists count here: a pre-release wheel is no reason to pass over a final release.
        allowed = set(specifier.filter({file.version for file in files if pinned or not file.yanked}))
        best: dict[Version, tuple[Any, IndexFile]] = {}
        for file in files:
            if file.is_wheel and file.version in allowed and (pinned or not file.yanked):
                rank = self._rank(file)
                if rank is not None and (file.version not in best or rank > best[file.version][0]):
                    best[file.version] = (rank, file)
        return [best[version][1] for version in sorted(best, reverse=True)]

    def _rank(self, file: IndexFile) -> tuple[Any, ...] | None:
        if "riscv64" not in file.filename and not file.filename.endswith("-any.whl"):
            return None
        _, _, build, tags = parse_wheel_filename(file.filename)
        ranks = [self._target.tag_ranks[tag] for tag in tags if tag in self._target.tag_ranks]
        if not ranks or not supports(file, self._target):
            return None
        return -min(ranks), build


def supports(file: IndexFile, target: TargetPython) -> bool:
    try:
        return SpecifierSet(file.requires_python or "").contains(Version(target.version).base_version)
    except InvalidSpecifier:
        return True


def _joined(wanted: Sequence[Requirement]) -> SpecifierSet:
    return SpecifierSet(",".join(str(item.specifier) for item in wanted))


def _listed(wheels: Sequence[Path], name: str) -> list[IndexFile]:
    found = ((wheel, version_in(wheel.name, name)) for wheel in wheels)
    return [IndexFile(wheel.name, wheel.absolute().as_uri(), version) for wheel, version in found if version]


def _direct(name: str, wanted: Sequence[Requirement]) -> list[IndexFile]:
    for url in (item.url for item in wanted if item.url):
        # A project's own metadata must not make the host read its files.
        is_wheel = url.startswith(("https://", "http://")) and filename_of(url).endswith(".whl")
        if not is_wheel or not (version := version_in(filename_of(url), name)):
            raise FailedError(f"{name} @ {redacted(url)}: only a wheel's http(s) URL can be a requirement")
        return [IndexFile(filename_of(url), url, version, sha256=url.partition("#sha256=")[2] or None)]
    return []
