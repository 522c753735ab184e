"""Resolving requirements on the host for a riscv64 interpreter. It reads metadata, and runs no code."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import resolvelib
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder import record
from builder.errors import FailedError
from builder.sources.download import filename_of, hash_of_download
from builder.sources.http import without_secrets
from builder.sources.index.candidates import ALL, Candidate, CandidateFinder, Restrictions
from builder.sources.index.listing import Indexes, IndexFile, file_at, local_wheels
from builder.sources.index.target import TargetPython as TargetPython

MAX_ROUNDS = 20_000
OVERRIDE = "an override"
_READERS = 8
_PYTHON = "Python"
"""Requires-Python is a need like any other, under a name that no package can have once it is canonical."""

_Key = tuple[str, str]


@dataclass(frozen=True)
class ResolvedWheel:
    pin: record.Requirement
    path: Path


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
    def asker(self) -> str:
        return self.parent or self.asked_by

    def __str__(self) -> str:
        what = f" @ {without_secrets(self.url)}" if self.url else self.specifier
        return f"{self.asked_by} needs {self.name}{what}"


@dataclass(frozen=True)
class Choice:
    candidate: Candidate
    needs: tuple[Need, ...]
    """Everything that asks for the package."""
    passed_over: str | None = None
    """Why a newer version that those allow was not taken."""

    @property
    def specifier(self) -> SpecifierSet:
        return _joined(self.needs)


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


def choose(
    requirements: Sequence[tuple[Requirement, str]],
    target: TargetPython,
    finder: CandidateFinder,
    rules: Restrictions,
) -> list[Choice]:
    """A wheel or a source for each package, after those that it needs. Requirements come with who asks."""
    provider = _Provider(target, finder, rules)
    roots = provider.start(requirements)
    reporter = _Rejections()
    try:
        result = resolvelib.Resolver(provider, reporter).resolve(roots, MAX_ROUNDS)
    except resolvelib.ResolutionImpossible as error:
        raise provider.explain([cause.requirement for cause in error.causes]) from None
    except resolvelib.ResolutionTooDeep:
        raise FailedError(f"no solution found in {MAX_ROUNDS} rounds", "narrow the versions") from None
    needs_of: dict[str, list[Need]] = {}
    for key, pick in result.mapping.items():
        asked = result.criteria[key].iter_requirement()
        needs_of.setdefault(key[0], []).extend(need for need in asked if need.asked_by != str(pick.candidate))
    choices = []
    for name, extra in _needed_first(result.graph):
        if not extra:
            chosen, needs = result.mapping[name, extra].candidate, needs_of[name]
            if chosen.is_out_of_reach:
                raise provider.explain_out_of_reach(chosen, needs)
            choices.append(
                Choice(chosen, tuple(needs), provider.why_not_newer(chosen, needs, reporter.causes))
            )
    return choices


def fetch_wheel(finder: CandidateFinder, name: str, wheel: IndexFile) -> ResolvedWheel:
    path = finder.path_of(wheel)
    pin = record.Requirement(
        name=name,
        version=str(wheel.version),
        filename=wheel.filename,
        sha256=hash_of_download(path),
        url=None if wheel.is_in_wheelhouse else without_secrets(wheel.url),
    )
    return ResolvedWheel(pin, path)


def fixed_to(wheels: Iterable[Path]) -> dict[str, list[IndexFile]]:
    names = {canonicalize_name(wheel.name.partition("-")[0]): wheel for wheel in wheels}
    return {name: local_wheels([wheel], name) for name, wheel in names.items()}


def resolve(
    requirements: Sequence[str], target: TargetPython, indexes: Indexes, cache: Path
) -> tuple[ResolvedWheel, ...]:
    """Choose and download wheels, for a caller that can build none."""
    finder, wanted = CandidateFinder(indexes, cache), parse_requirements(requirements, "rvwheels")
    choices = choose(wanted, target, finder, Restrictions(only_binary={ALL}))
    chosen = sorted((choice.candidate for choice in choices), key=lambda each: each.name)
    return tuple(fetch_wheel(finder, each.name, each.wheel) for each in chosen if each.wheel)


@dataclass(frozen=True)
class _Pick:
    candidate: Candidate
    extra: str


@dataclass
class _Rejections(resolvelib.BaseReporter[Need, _Pick, _Key]):
    causes: dict[Candidate, list[Need]] = field(default_factory=dict)

    def rejecting_candidate(self, criterion: Any, candidate: _Pick) -> None:
        self.causes.setdefault(candidate.candidate, list(criterion.iter_requirement()))

    def resolving_conflicts(self, causes: Any) -> None:
        for cause in causes:
            if cause.parent:
                self.causes.setdefault(cause.parent.candidate, [each.requirement for each in causes])


class _Provider(resolvelib.AbstractProvider[Need, _Pick, _Key]):
    def __init__(self, target: TargetPython, finder: CandidateFinder, rules: Restrictions) -> None:
        self._target = target
        self._finder = finder
        self._rules = rules
        self._overrides = _by_name(filter(target.needs, rules.overrides))
        self._roots: dict[str, list[Need]] = {}
        self._places: dict[str, int] = {}

    def start(self, requirements: Sequence[tuple[Requirement, str]]) -> list[Need]:
        roots = [need for item, asked_by in requirements for need in self._needs(item, asked_by)]
        for need in roots:
            self._roots.setdefault(need.name, []).append(need)
        listed = [
            name
            for name, needs in self._roots.items()
            if name not in self._rules.fixed and not any(need.url for need in needs)
        ]
        with ThreadPoolExecutor(_READERS) as pool:
            list(pool.map(self._finder.files, listed))
        for item in filter(self._target.needs, self._rules.constraints):
            need = Need(canonicalize_name(item.name), "", item.specifier, item.url, "a constraint")
            self._roots.setdefault(need.name, []).append(need)
        self._places = {name: place for place, name in enumerate(self._roots)}
        return roots

    def _needs(self, item: Requirement, asked_by: str, extra: str = "") -> Iterator[Need]:
        name = canonicalize_name(item.name)
        if name not in self._rules.left_out and self._target.needs(item, extra):
            for used in self._overrides.get(name, [item]):
                for each in ("", *sorted(map(canonicalize_name, item.extras | used.extras))):
                    yield Need(name, each, used.specifier, used.url, asked_by if used is item else OVERRIDE)

    def identify(self, requirement_or_candidate: Need | _Pick) -> _Key:
        item = requirement_or_candidate
        return item.candidate.name if isinstance(item, _Pick) else item.name, item.extra

    def get_preference(
        self, identifier: _Key, resolutions: Any, candidates: Any, information: Any, backtrack_causes: Any
    ) -> Any:
        """As pip: what is in conflict first, then what has little choice, then in the order asked for."""
        causes = {self.identify(cause.requirement) for cause in backtrack_causes}
        causes |= {self.identify(cause.parent) for cause in backtrack_causes if cause.parent}
        needs = [each.requirement for each in information[identifier]]
        operators = {item.operator for item in _joined(needs)}
        return (
            identifier not in causes,
            not any(need.url for need in needs),
            not operators & {"==", "==="},
            not operators & {"<", "<=", "~="},
            self._places.get(identifier[0], len(self._places)),
            identifier,
        )

    def find_matches(
        self,
        identifier: _Key,
        requirements: Mapping[_Key, Iterator[Need]],
        incompatibilities: Mapping[_Key, Iterator[_Pick]],
    ) -> Callable[[], Iterator[_Pick]]:
        name, extra = identifier
        refused = {pick.candidate.version for pick in incompatibilities[identifier]}
        needs = [*requirements[identifier], *(requirements.get((name, ""), ()) if extra else ())]
        return lambda: (
            _Pick(each, extra) for each in self.matching(name, needs) if each.version not in refused
        )

    def matching(self, name: str, needs: Sequence[Need]) -> Iterator[Candidate]:
        needs = [*needs, *self._roots.get(name, ())]
        urls = {need.url for need in needs if need.url}
        if name == _PYTHON or len(urls) > 1:
            return iter(())
        only = self._rules.fixed.get(name) or [_wheel_at(url, name) for url in urls]
        return self._finder.matching(name, _joined(needs), self._target, self._rules, only)

    def is_satisfied_by(self, requirement: Need, candidate: _Pick) -> bool:
        chosen = candidate.candidate
        if requirement.url and chosen.name not in self._rules.fixed:
            return chosen.file == _wheel_at(requirement.url, chosen.name)
        return requirement.specifier.contains(chosen.version, prereleases=True)

    def get_dependencies(self, candidate: _Pick) -> list[Need]:
        chosen, extra = candidate.candidate, candidate.extra
        itself = (
            [Need(chosen.name, "", SpecifierSet(f"=={chosen.version}"), None, str(chosen))] if extra else []
        )
        declared = self._finder.needs_of(chosen, self._rules)
        if not self._target.satisfies(declared.python):
            return [Need(_PYTHON, "", SpecifierSet(declared.python or ""), None, str(chosen))]
        needs = itself
        for item, asked_by in parse_requirements(declared.packages, str(chosen)):
            if self._is_settled_by_lock(chosen, item):
                item.specifier, item.url = SpecifierSet(), None
            needs += (replace(need, parent=chosen.name) for need in self._needs(item, asked_by, extra))
        return needs

    def _is_settled_by_lock(self, asker: Candidate, item: Requirement) -> bool:
        """A lock may override a range on purpose. One made on x86 never saw a range that is for riscv64."""
        locked = self._rules.locked
        if asker.name not in locked or canonicalize_name(item.name) not in locked:
            return False
        return "platform_machine" not in str(item.marker)

    def why_not_newer(
        self, chosen: Candidate, needs: Sequence[Need], rejected: Mapping[Candidate, Sequence[Need]]
    ) -> str | None:
        newest = max(self.matching(chosen.name, needs), key=lambda each: each.version, default=chosen)
        if newest.version <= chosen.version:
            return self._newer_for_another_python(chosen, needs) if self._rules.as_on_x86 else None
        if newest in rejected:
            return f"{newest.version} cannot be used, as {self.explain(rejected[newest]).message}"
        if newest.wheel:
            return None
        return f"{newest.version} has no riscv64 wheel" + (
            "" if chosen.wheel else ", and is not in the recipe"
        )

    def _newer_for_another_python(self, chosen: Candidate, needs: Sequence[Need]) -> str | None:
        if chosen.name in self._rules.fixed or any(need.url for need in needs):
            return None
        specifier = _joined([*needs, *self._roots.get(chosen.name, ())])
        newer = [file for file in self._finder.files(chosen.name) if file.version > chosen.version]
        for file in sorted(newer, key=lambda file: file.version, reverse=True):
            is_allowed = not file.yanked and specifier.contains(file.version, prereleases=False)
            if is_allowed and not self._target.satisfies(file.requires_python):
                return f"{file.version} needs Python {file.requires_python}"
        return None

    def explain_out_of_reach(self, chosen: Candidate, needs: Sequence[Need]) -> NoWheelError:
        name, python = chosen.name, self._target.python
        files = [file.filename for file in self._finder.files(name) if file.version == chosen.version]
        problem = (
            f"{'; '.join(dict.fromkeys(map(str, needs)))}, which has no riscv64 wheel for {python}, and no "
            f"recipe or usable sdist to build it from, in the version that x86_64 gets: {chosen.version}"
        )
        ways = ["add a recipe or an index that has it", f"--exclude {name}"]
        everything = self._finder.matching(name, SpecifierSet(), self._target, self._rules)
        if other := next((each for each in everything if not each.is_out_of_reach), None):
            ways.append(f"--override {name}=={other.version}")
        return NoWheelError(name, problem + self._target.remark_on_platforms(files), ", or give ".join(ways))

    def explain(self, causes: Sequence[Need]) -> FailedError:
        """A need that nothing meets even by itself says more than the conflict that it ends in."""
        names = {need.name for need in causes}
        needs = [*causes, *(need for name in names for need in self._roots.get(name, ()))]
        python = self._target.python
        for need in causes:
            if need.name == _PYTHON:
                name = need.asked_by.partition(" ")[0]
                return NoWheelError(
                    name, f"{need}, which rules out {python}", "choose another version or --python"
                )
            if need.name not in self._rules.fixed and not need.url and (lack := self._lack(need)):
                return NoWheelError(need.name, f"{need}, {lack[0]}", lack[1])
        for name in sorted(names):
            own = [need for need in needs if need.name == name]
            only = self._rules.fixed.get(name) or [_wheel_at(need.url, name) for need in own if need.url]
            if only and not any(self._finder.matching(name, SpecifierSet(), self._target, self._rules, only)):
                problem = f"{only[0].filename} is not for {python} on riscv64, or has another hash"
                remark = self._target.remark_on_platforms(file.filename for file in only)
                return NoWheelError(name, problem + remark)
            needs += [
                Need(name, "", SpecifierSet(f"=={file.version}"), None, file.filename) for file in only[:1]
            ]
        return ConflictError(needs)

    def _lack(self, need: Need) -> tuple[str, str] | None:
        """What is missing, and what to do about it."""
        finder, name, python = self._finder, need.name, self._target.python

        def is_met(rules: Restrictions) -> bool:
            return any(finder.matching(name, need.specifier, self._target, rules))

        if is_met(self._rules):
            return None
        if is_met(replace(self._rules, only_final=())):
            return "which only a pre-release meets", "--only-final rules that out"
        if is_met(Restrictions(hashes=self._rules.hashes)):
            return f"which has no riscv64 wheel for {python}", "only wheels are allowed here; build it first"
        if is_met(Restrictions()):
            return (
                f"but no sdist, and no riscv64 wheel for {python}, has one of its hashes",
                "if the files are trustworthy, list the hashes of all of them",
            )
        versions = sorted({file.version for file in finder.files(name)})
        if not versions:
            return (
                f"but there is no such package on {finder.indexes.asked_for(name)}",
                "check its name, or add a recipe",
            )
        if not any(need.specifier.filter(versions, prereleases=True)):
            return "which matches no version", f"{name} has: {', '.join(map(str, versions[-20:]))}"
        allowed = [file for file in finder.files(name) if need.specifier.contains(file.version, True)]
        return (
            f"which has no riscv64 wheel for {python}, and no recipe or usable sdist to build it from"
            + self._target.remark_on_platforms(file.filename for file in allowed),
            "add a recipe, or choose another version or --python",
        )


def _needed_first(graph: Any) -> list[_Key]:
    """Depth first, without recursion: a chain of requirements may be thousands long."""
    ordered: list[_Key] = []
    seen: set[_Key] = set()
    stack: list[tuple[_Key | None, Iterator[_Key]]] = [(None, iter(sorted(graph.iter_children(None))))]
    while stack:
        key, children = stack[-1]
        if child := next((each for each in children if each not in seen), None):
            seen.add(child)
            stack.append((child, iter(sorted(graph.iter_children(child)))))
        else:
            stack.pop()
            if key:
                ordered.append(key)
    return ordered


def _by_name(requirements: Iterable[Requirement]) -> dict[str, list[Requirement]]:
    found: dict[str, list[Requirement]] = {}
    for item in requirements:
        found.setdefault(canonicalize_name(item.name), []).append(item)
    return found


def _joined(needs: Iterable[Need]) -> SpecifierSet:
    return SpecifierSet([item for need in needs for item in need.specifier])


def _wheel_at(url: str, name: str) -> IndexFile:
    # A project's own metadata must not make the host read its files.
    is_wheel = url.startswith(("https://", "http://")) and filename_of(url).endswith(".whl")
    if not is_wheel or not (file := file_at(url, name)):
        raise FailedError(f"{name} @ {without_secrets(url)}: only a wheel's http(s) URL can be a requirement")
    return file
