"""An application's requirements: reading them, choosing their versions, and planning what lacks a wheel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import InvalidName, canonicalize_name

from builder.containers.images.names import reference_of
from builder.dispatch.requirements.loop import Lacking, Resolution, lacking_in
from builder.dispatch.requirements.supply import candidate_finder, plan_candidate
from builder.errors import FailedError, InputError, RvwheelsError
from builder.image_kinds import kind_of
from builder.pipeline.application import ApplicationVersions, PackageSet
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.stock import Stock, why_unfit
from builder.pythons import oldest_first
from builder.sources.http import without_secrets
from builder.sources.index.candidates import Candidate, CandidateFinder
from builder.sources.index.lock_file import LockFile
from builder.sources.index.needs import ConflictError, NoWheelError, parse_requirements
from builder.sources.index.requirements_file import Demand, RequirementsFiles
from builder.sources.index.resolve import Choice, choose
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import TargetPython, usual_target
from builder.sources.installers import using_settings
from builder.workspace import Workspace

Provenance = Literal["pure", "index", "wheelhouse", "build"]
_EXPORTS = {
    "uv.lock": "uv export -o requirements.txt",
    "poetry.lock": "poetry export -o requirements.txt",
    "pdm.lock": "pdm export -o requirements.txt",
    "Pipfile.lock": "pipenv requirements --hash > requirements.txt",
}


@dataclass(frozen=True)
class Application:
    workspace: Workspace
    options: Options
    requirements: RequirementsFiles | LockFile
    excluded: frozenset[str] = frozenset()
    overrides: tuple[Requirement, ...] = ()
    unbuildable: frozenset[tuple[str, str]] = frozenset()
    """The packages, each with a Python, whose build has failed and whose pure wheel is taken."""

    @classmethod
    def read(
        cls, workspace: Workspace, options: Options, files: Sequence[str], more: Sequence[str]
    ) -> "Application":
        """`more` holds requirements from the command line."""
        for file in files:
            if command := _EXPORTS.get(Path(file).name):
                raise InputError(f"{file}: only its own tool reads this format", f"export it: {command}")
        if locks := [file for file in files if file.lower().endswith(".toml")]:
            if len(files) + len(more) > 1:
                raise InputError(f"{locks[0]}: a lock file cannot be combined with other requirements")
            return cls(workspace, options, LockFile.read(Path(locks[0])))
        requirements = RequirementsFiles(workspace.cache)
        for file in files:
            requirements.add_file(file)
        for text in more:
            requirements.add(text)
        return cls(workspace, options, requirements)

    def steered(self, excluded: Sequence[str], overrides: Sequence[str]) -> "Application":
        names = set()
        for text in excluded:
            try:
                names.add(canonicalize_name(text, validate=True))
            except InvalidName as error:
                raise InputError(f'--exclude: "{without_secrets(text)}" is not a package\'s name') from error
        try:
            replacements = tuple(item for item, _ in parse_requirements(overrides, "--override"))
        except FailedError as error:
            raise InputError(without_secrets(error.message)) from error
        return replace(self, excluded=frozenset(names), overrides=replacements)

    @property
    def has_default_pythons(self) -> bool:
        return not self.workspace.named_pythons(None, self.options.pythons)

    @property
    def image(self) -> str:
        """One for all its packages, whatever their recipes name."""
        return self.workspace.image_for(None, self.options.image)

    @property
    def reference(self) -> str:
        return reference_of(self.image, self.workspace.settings)

    @property
    def pythons(self) -> tuple[str, ...]:
        kind = kind_of(self.image)
        pythons = oldest_first(
            self.workspace.named_pythons(None, self.options.pythons) or kind.default_pythons
        )
        for python in pythons:
            if problem := kind.python_problem(python):
                where = "--python" if self.options.pythons else 'the setting "pythons"'
                raise InputError(f"{where}: {problem}")
        return pythons

    def forecast(self) -> list[Resolution]:
        """Needs no engine."""
        targets = [usual_target(self.image, python).portable for python in self.pythons]
        return self.resolve(targets, is_first=True)

    def resolve(self, targets: Sequence[TargetPython], *, is_first: bool) -> list[Resolution]:
        """Whether a delivered wheel fits depends on the versions, so one that does not costs a round."""
        workspace = self.workspace
        # After the first round, the delivered wheels include those that `--force` has just built.
        ignores_delivered = is_first and not self.options.reuses_results
        unfit: dict[Path, str] = {}
        while True:
            stock = Stock(workspace, self.options, refused=dict(unfit))
            with using_settings(self.requirements.settings):
                indexes = configured_indexes(workspace.settings.extra_indexes)
                finder = candidate_finder(workspace, indexes, None if ignores_delivered else stock)
                found = [_resolve(self._wanted_for(target), target, finder) for target in targets]
            newly_unfit = dict(_unfit_wheels(found, stock))
            if not newly_unfit:
                found = [replace(resolution, refused=stock.refused) for resolution in found]
                return _without_unsolved(found) if self.has_default_pythons else found
            unfit |= newly_unfit

    def _wanted_for(self, target: TargetPython) -> Demand:
        demand = self.requirements.wanted_for(target)
        own = demand.rules
        # What pins the files of an overridden package would rule out every other version.
        replaced = {canonicalize_name(item.name) for item in self.overrides if target.needs(item)}
        rules = replace(
            own,
            as_on_x86=True,
            unbuildable={name for name, python in self.unbuildable if python == target.python},
            left_out={*own.left_out, *self.excluded},
            overrides=self.overrides,
            fixed={name: files for name, files in own.fixed.items() if name not in replaced},
            hashes={name: hashes for name, hashes in own.hashes.items() if name not in replaced},
        )
        return replace(demand, rules=rules)

    def plan(self, resolutions: Sequence[Resolution], lacking: Lacking | None = None) -> list[PlannedBuild]:
        """One build for each source of `lacking`, which by default is all that the resolutions lack."""
        versions, builds = _versions_of(resolutions), []
        with using_settings(self.requirements.settings):
            for source, needing in (lacking or lacking_in(resolutions)).items():
                build = self._plan(source, needing)
                builds.append(
                    replace(build, application=versions, has_default_pythons=self.has_default_pythons)
                )
        return builds

    def _plan(self, source: Candidate, needing: Sequence[Resolution]) -> PlannedBuild:
        finder, rules = needing[0].finder, needing[0].wanted.rules
        pythons = oldest_first(resolution.python for resolution in needing)
        options = replace(
            self.options, pythons=pythons, image=self.options.image or self.workspace.settings.image
        )
        is_named = source.name in rules.fixed or source.name in rules.hashes
        build = plan_candidate(self.workspace, finder, source, options, only_its_sdist=is_named)
        if source.file and is_named:
            recipe, named = build.recipe, finder.sha256_of(source.file)
            if recipe.sha256 != named:
                raise InputError(
                    f"the requirements name another {source.file.filename} than the recipe of {source} pins\n"
                    f"  requirements {named}\n  recipe       {recipe.sha256 or 'another source'}",
                    "remove that package's hash or address, or the recipe",
                )
        if source.name in rules.config_settings and build.recipe.build.driver == "script":
            raise InputError(f"--config-settings for {source}: its recipe runs a script, which takes none")
        return build


def _without_unsolved(resolutions: Sequence[Resolution]) -> list[Resolution]:
    """Packages take a while to support a new Python, and an application need not wait for that."""
    if all(resolution.problems for resolution in resolutions):
        return list(resolutions)
    return [
        replace(each, choices=(), problems=(), skipped=each.problems[0].message) if each.problems else each
        for each in resolutions
    ]


def _versions_of(resolutions: Sequence[Resolution]) -> ApplicationVersions:
    sets = {}
    for resolution in (each for each in resolutions if not each.skipped):
        versions = {choice.candidate.name: choice.candidate.version for choice in resolution.choices}
        sets[resolution.python] = PackageSet(versions, resolution.wanted.rules)
    return ApplicationVersions(sets)


def _unfit_wheels(resolutions: Sequence[Resolution], stock: Stock) -> Iterator[tuple[Path, str]]:
    """The chosen wheels that were built or tested with other versions than those that were chosen too."""
    versions = _versions_of(resolutions)
    chosen: set[Candidate] = set()
    for resolution in resolutions:
        chosen.update(choice.candidate for choice in resolution.choices)
    for candidate in chosen:
        if candidate.wheel and candidate.wheel.is_in_wheelhouse:
            for wheel, record in stock.usable(candidate.name).items():
                if wheel.name == candidate.wheel.filename and (reason := why_unfit(record, versions)):
                    yield wheel, reason


def _resolve(wanted: Demand, target: TargetPython, finder: CandidateFinder) -> Resolution:
    """Goes on without a package that cannot be had, so that one run names them all."""
    problems: dict[str, RvwheelsError] = {}
    while True:
        try:
            rules = replace(wanted.rules, left_out={*wanted.rules.left_out, *problems})
            choices = choose(wanted.requirements, target, finder, rules)
        except NoWheelError as error:
            problems[error.name] = error
        except ConflictError as error:
            problems[error.needs[0].name] = error
        else:
            break
    for choice in choices:
        if rules.requires_hashes and choice.candidate.name not in rules.hashes:
            problems[choice.candidate.name] = _lacks_hash(choice, wanted)
    places = {str(canonicalize_name(item.name)): place for place, (item, _) in enumerate(wanted.requirements)}
    in_order = sorted(problems, key=lambda name: places.get(name, len(places)))
    return Resolution(target.python, wanted, choices, finder, [problems[name] for name in in_order])


def _lacks_hash(choice: Choice, wanted: Demand) -> InputError:
    listed = {canonicalize_name(item.name) for item, _ in wanted.requirements}
    if choice.candidate.name in listed:
        return InputError(f"--require-hashes is set, and {choice.candidate} has no hash")
    return InputError(
        f"{choice.needs[0]} on riscv64, but the file, which goes by hashes, does not list it",
        "add it with its hashes, or compile the file for all platforms, as `uv pip compile --universal` does",
    )


def require_solved(resolutions: Sequence[Resolution]) -> None:
    """Raise one error for all problems. Most are the same for every Python."""
    problems = {}
    for resolution in resolutions:
        for error in resolution.problems:
            problems[error.message] = error.hint
    if problems:
        hints = dict.fromkeys(hint for hint in problems.values() if hint)
        raise InputError("\n".join(problems), "; ".join(hints) or None)


def provenance(candidate: Candidate, new_wheels: frozenset[str] = frozenset()) -> Provenance:
    """`new_wheels` are the names of those that this run has made."""
    wheel = candidate.wheel
    if wheel is None:
        return "build"
    if wheel.is_in_wheelhouse:
        return "build" if wheel.filename in new_wheels else "wheelhouse"
    return "pure" if wheel.is_pure else "index"


def is_fallback(candidate: Candidate, resolution: Resolution) -> bool:
    return candidate.name in resolution.wanted.rules.unbuildable


def remarks(resolution: Resolution) -> Iterator[str]:
    """What the user would not expect from the list alone."""
    yield from resolution.wanted.notes
    if resolution.skipped:
        yield f"{resolution.python} is skipped: {resolution.skipped}"
    finder, rules = resolution.finder, resolution.wanted.rules
    for choice in resolution.choices:
        chosen = choice.candidate
        if chosen.wheel and is_fallback(chosen, resolution):
            yield f"{chosen} could not be built for {resolution.python}, so its pure wheel is taken"
        elif not chosen.wheel and chosen.name not in rules.fixed and finder.has_pure_wheel(chosen):
            yield f"{chosen} is built, as it is native on x86_64; --prefer-binary takes its pure wheel"
        if choice.passed_over:
            yield f"using {chosen}: {choice.passed_over}"
        if not chosen.wheel and (reason := resolution.why_refused(chosen)):
            yield f"{chosen} is built again: its wheel in the folder was {reason}"
        if chosen.wheel and chosen.name in rules.config_settings and not chosen.wheel.is_in_wheelhouse:
            yield f"{chosen} has a wheel, so its --config-settings are not used; --no-binary builds it"
        if chosen.file and chosen.file.yanked:
            yield f"{chosen} is yanked: {chosen.file.yank_reason or 'no reason is given'}"
        if rules.locked and chosen.name not in rules.locked:
            yield (
                f"{choice.needs[0]} on riscv64, which the lock lacks, "
                f"so version {chosen.version} comes from the index, with no hash to check"
            )
        if not (chosen.wheel or finder.needs_of(chosen, rules).is_complete):
            yield f"{chosen} may need further packages, which only its build will tell"
