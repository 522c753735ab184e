"""What a requirement can be met with: each version's best wheel or else its source, and their metadata."""

import hashlib
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from builder.sources.archive import Archive
from builder.sources.download import download, hash_of_download
from builder.sources.index.listing import Indexes, IndexFile
from builder.sources.index.target import TargetPython
from builder.sources.index.upstream import metadata_of
from builder.wheel.metadata import DeclaredNeeds

ALL = ":all:"


@dataclass(frozen=True)
class Candidate:
    name: str
    version: Version
    file: IndexFile | None
    """A wheel or an sdist. None for a version that only a recipe has."""
    is_out_of_reach: bool = False
    """x86_64 would get this version, and riscv64 cannot. `file` is then None too."""

    @property
    def wheel(self) -> IndexFile | None:
        return self.file if self.file and self.file.is_wheel else None

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


@dataclass(frozen=True)
class Restrictions:
    """What narrows the choice besides the requirements. Names are canonical."""

    constraints: Sequence[Requirement] = ()
    overrides: Sequence[Requirement] = ()
    """Each replaces the versions that anything else asks of its package."""
    fixed: Mapping[str, Sequence[IndexFile]] = field(default_factory=dict)
    """The only files that these packages can come from."""
    hashes: Mapping[str, Collection[str]] = field(default_factory=dict)
    """As `sha256:…`. Here and in `fixed`, a wheel that was built from an sdist counts as that."""
    requires_hashes: bool = False
    prefer: Literal["newest", "riscv64", "wheels"] = "newest"
    """When a package's older wheels go before its newer source: never, if any is for riscv64, or always."""
    as_on_x86: bool = False
    """Take no older version than x86_64 gets, and no pure wheel where that gets a native one."""
    unbuildable: Collection[str] = ()
    """The packages whose pure wheel must do after all."""
    prereleases: bool = False
    all_releases: Collection[str] = ()
    only_final: Collection[str] = ()
    """pip's options of these names. `prereleases` is `--all-releases :all:`."""
    no_binary: Collection[str] = ()
    only_binary: Collection[str] = ()
    locked: Collection[str] = ()
    """The packages of a lock file. Which versions of them go together is the lock's decision."""
    left_out: Collection[str] = ()
    config_settings: Mapping[str, Mapping[str, tuple[str, ...]]] = field(default_factory=dict)
    """For the backend of each package, if it has to be built."""
    most_setbacks: int = 20_000
    """The conflicts after which the search gives up, though there may be a solution."""

    def allows_prereleases(self, name: str) -> bool | None:
        """None leaves it to the specifier. What names the package goes before what holds for all."""
        if name in self.all_releases or name in self.only_final:
            return name in self.all_releases
        if self.prereleases or ALL in self.all_releases:
            return True
        return False if ALL in self.only_final else None

    def allows_binary(self, name: str) -> bool:
        return name in self.only_binary or not {name, ALL} & set(self.no_binary)

    def allows_source(self, name: str) -> bool:
        return name in self.no_binary or not {name, ALL} & set(self.only_binary)


@dataclass(frozen=True)
class _Offer:
    """What a project's files hold for one interpreter, whichever version is asked for."""

    usable: dict[Version, list[Candidate]]
    not_yanked: dict[Version, list[Candidate]]
    with_source: set[Version]
    native_on_x86: set[Version]

    @classmethod
    def of(cls, name: str, files: Sequence[IndexFile], target: TargetPython, rules: Restrictions) -> "_Offer":
        usable: dict[Version, list[Candidate]] = {}
        not_yanked: dict[Version, list[Candidate]] = {}
        for file in files:
            if _is_usable(name, file, target, rules):
                candidate = Candidate(name, file.version, file)
                usable.setdefault(file.version, []).append(candidate)
                if not file.yanked:
                    not_yanked.setdefault(file.version, []).append(candidate)
        with_source = {file.version for file in files if not file.is_wheel}
        return cls(usable, not_yanked, with_source, _native_on_x86(files, target))


@dataclass(frozen=True)
class CandidateFinder:
    indexes: Indexes
    cache: Path
    built: Callable[[str], Sequence[IndexFile]] = lambda name: ()
    """Wheels that rvwheels has built of a package. They win a tie with the indexes."""
    recipe_versions: Callable[[str], Iterable[str]] = lambda name: ()
    """These can be built, and go before the sdists of other versions."""
    _files: dict[str, Sequence[IndexFile]] = field(default_factory=dict, init=False)
    _offers: dict[Hashable, _Offer] = field(default_factory=dict, init=False)
    _paths: dict[str, Path] = field(default_factory=dict, init=False)
    _needs: dict[Candidate, DeclaredNeeds] = field(default_factory=dict, init=False)

    def files(self, name: str) -> Sequence[IndexFile]:
        if name not in self._files:
            listed = self.indexes.files(name)
            built = [file for file in self.built(name) if not self._is_namesake(name, file, listed)]
            self._files[name] = (*built, *listed)
        return self._files[name]

    def _is_namesake(self, name: str, wheel: IndexFile, listed: Sequence[IndexFile]) -> bool:
        """Whether a wheel was built from another index's package of this name, under other settings."""
        if not wheel.built_from or not listed or wheel.version in map(Version, self.recipe_versions(name)):
            return False
        sdists = [file for file in listed if not file.is_wheel and file.version == wheel.version]
        return not any(sdist.sha256 in (None, wheel.built_from) for sdist in sdists)

    def path_of(self, file: IndexFile) -> Path:
        if file.url not in self._paths:
            self._paths[file.url] = download(self.cache, file.url, file.sha256, file.filename)
        return self._paths[file.url]

    def sha256_of(self, file: IndexFile) -> str:
        return file.sha256 or hash_of_download(self.path_of(file))

    def matching(
        self,
        name: str,
        specifier: SpecifierSet,
        target: TargetPython,
        rules: Restrictions,
        only: Sequence[IndexFile] = (),
    ) -> Iterator[Candidate]:
        """One for each version, best first."""
        listed, hashes = only or self.files(name), rules.hashes.get(name)
        if any(not file.is_wheel for file in only):
            listed = [*(file for file in self.built(name) if file.is_in_wheelhouse), *only]
        is_pinned = any(item.operator in ("==", "===") and "*" not in item.version for item in specifier)
        # Backtracking asks again and again, and a project can have ten thousand files.
        question = (name, tuple(only), target, rules.allows_source(name), rules.allows_binary(name))
        if question not in self._offers:
            self._offers[question] = _Offer.of(name, listed, target, rules)
        offer = self._offers[question]
        with_file = offer.usable if is_pinned else offer.not_yanked
        without_file: dict[Version, Candidate] = {}
        in_recipe = set() if only else set(map(Version, self.recipe_versions(name)))
        if rules.allows_source(name) and name not in rules.hashes:
            # Where the index has the sdist, it also knows whether that is yanked or for another Python.
            for version in in_recipe - offer.with_source:
                without_file[version] = Candidate(name, version, None)
        native_on_x86 = offer.native_on_x86 if rules.as_on_x86 and not only else set()
        if not hashes:
            for version in native_on_x86 - offer.with_source:
                if version not in with_file:
                    without_file.setdefault(version, Candidate(name, version, None, is_out_of_reach=True))
        allowed = set(specifier.filter([*with_file, *without_file], rules.allows_prereleases(name)))
        usable = [candidate for version in allowed for candidate in with_file.get(version, ())]
        usable += [candidate for version, candidate in without_file.items() if version in allowed]
        buildable = {each.version for each in usable if not each.wheel and name not in rules.unbuildable}
        for candidate in _best_first(usable, target, rules, in_recipe, native_on_x86 & buildable):
            file = candidate.file
            if candidate.version in allowed and (not file or self._is_named(file, listed, only, hashes)):
                allowed.remove(candidate.version)
                yield candidate

    def has_pure_wheel(self, source: Candidate) -> bool:
        return any(file.is_pure and file.version == source.version for file in self.files(source.name))

    def _is_named(
        self,
        file: IndexFile,
        listed: Sequence[IndexFile],
        only: Sequence[IndexFile],
        hashes: Collection[str] | None,
    ) -> bool:
        if (not only or file in only) and self._has_hash(file, hashes):
            return True
        sdists = (each for each in listed if not each.is_wheel and each.version == file.version)
        return file.is_in_wheelhouse and any(
            self._has_hash(sdist, hashes) and file.built_from == self.sha256_of(sdist) for sdist in sdists
        )

    def _has_hash(self, file: IndexFile, hashes: Collection[str] | None) -> bool:
        if not hashes or f"sha256:{file.sha256}" in hashes:
            return True
        for algorithm in {text.partition(":")[0] for text in hashes} - ({"sha256"} if file.sha256 else set()):
            with self.path_of(file).open("rb") as content:
                if f"{algorithm}:{hashlib.file_digest(content, algorithm).hexdigest()}" in hashes:
                    return True
        return False

    def needs_of(self, candidate: Candidate, rules: Restrictions) -> DeclaredNeeds:
        if candidate.is_out_of_reach:
            return DeclaredNeeds()
        if candidate in self._needs:
            return self._needs[candidate]
        if candidate.wheel:
            needs = self._wheel_needs(candidate.wheel)
        else:
            # An index's package of the same name says nothing about a file that was named by its address.
            files = rules.fixed.get(candidate.name) or self.files(candidate.name)
            needs = self._source_needs(candidate, files)
        self._needs[candidate] = needs
        return needs

    def _wheel_needs(self, wheel: IndexFile) -> DeclaredNeeds:
        return DeclaredNeeds.parse(metadata_of(wheel, self.cache))

    def _source_needs(self, candidate: Candidate, files: Sequence[IndexFile]) -> DeclaredNeeds:
        """A forecast, as no code may run: only the wheel that is built has the last word."""
        others = [file for file in files if file.version == candidate.version]
        nearest = min(
            (file for file in others if file.is_wheel),
            key=lambda file: (not file.has_metadata, "linux" not in file.filename, file.size or 0),
            default=None,
        )
        if candidate.file and not (nearest and nearest.has_metadata):
            sdist = Archive(self.path_of(candidate.file), candidate.file.filename)
            declared = DeclaredNeeds.parse(sdist.read("PKG-INFO") or b"", of_sdist=True)
            if declared.is_complete or not nearest:
                return declared
        return self._wheel_needs(nearest) if nearest else DeclaredNeeds(is_complete=False)


def _is_usable(name: str, file: IndexFile, target: TargetPython, rules: Restrictions) -> bool:
    if not file.is_wheel:
        return rules.allows_source(name) and target.satisfies(file.requires_python)
    is_allowed = rules.allows_binary(name) or file.is_in_wheelhouse or file.is_pure
    return is_allowed and bool(target.rank_of(file.filename)) and target.satisfies(file.requires_python)


def _native_on_x86(files: Sequence[IndexFile], target: TargetPython) -> set[Version]:
    versions = set()
    for file in files:
        if file.version in versions or file.is_pure or file.yanked:
            continue
        if target.on_x86.rank_of(file.filename) and target.satisfies(file.requires_python):
            versions.add(file.version)
    return versions


def _best_first(
    candidates: Sequence[Candidate],
    target: TargetPython,
    rules: Restrictions,
    in_recipe: Collection[Version],
    native: Collection[Version],
) -> list[Candidate]:
    """pip's order: yanked files last, and otherwise by version, then tags, then build number.

    In the versions that are `native`, a pure wheel is only a fallback, and comes after the source.
    """
    has_riscv64 = any(each.wheel and not each.wheel.is_pure for each in candidates)
    wheels_first = rules.prefer == "wheels" or (rules.prefer == "riscv64" and has_riscv64)
    has_recipe = any(each.version in in_recipe for each in candidates)

    def key(each: Candidate) -> tuple[object, ...]:
        standing = (not (each.file and each.file.yanked), -each.file.place if each.file else 0)
        is_fallback = each.wheel and each.wheel.is_pure and each.version in native and not wheels_first
        if each.wheel and not is_fallback:
            return standing, wheels_first, True, each.version, target.rank_of(each.wheel.filename)
        is_tarball = not (each.file and each.file.filename.endswith(".zip"))
        is_wanted = each.version in in_recipe or not has_recipe
        return standing, False, is_wanted, each.version, (), not is_fallback, is_tarball

    return sorted(candidates, key=key, reverse=True)
