"""`build -r`: every wheel that an application needs on riscv64, found or built, in one folder."""

import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from packaging.utils import canonicalize_name

from builder.disk import replacing, sha256_of, write_atomically
from builder.errors import FailedError, InputError, RvwheelsError
from builder.pipeline.application import Application, PackageSet
from builder.pipeline.environment.supply import candidate_finder, plan_candidate
from builder.pipeline.events import Log
from builder.pipeline.plan import Options, PlannedBuild, plan_build
from builder.pipeline.run import Run
from builder.pipeline.stock import Stock, why_unfit
from builder.pythons import oldest_first, serves
from builder.recipe.model import PinnedRecipe
from builder.record import record_path
from builder.sources.index.candidates import Candidate, CandidateFinder
from builder.sources.index.listing import version_in
from builder.sources.index.lock_file import LockFile
from builder.sources.index.requirements_file import Demand, RequirementsFiles
from builder.sources.index.resolve import Choice, ConflictError, NoWheelError, choose
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import TargetPython, usual_target
from builder.sources.installers import using_settings
from builder.workspace import Workspace

if TYPE_CHECKING:
    from builder.containers.spec import ContainerSpec

Provenance = Literal["pure", "index", "wheelhouse", "build"]
_ASKER = "-r"
"""In the place of a package that needs these builds. No package can have this name."""
_EXPORTS = {
    "uv.lock": "uv export -o requirements.txt",
    "poetry.lock": "poetry export -o requirements.txt",
    "pdm.lock": "pdm export -o requirements.txt",
    "Pipfile.lock": "pipenv requirements --hash > requirements.txt",
}


@dataclass(frozen=True)
class TriedBuild:
    """The build of one version for one Python."""

    label: str
    python: str
    reason: str | None
    """Why its wheel in the folder was passed over. Only a new reason calls for another build."""


@dataclass(frozen=True)
class Resolution:
    """The packages for one Python."""

    python: str
    wanted: Demand
    choices: Sequence[Choice]
    finder: CandidateFinder
    problems: Sequence[RvwheelsError] = ()
    """One for each package that cannot be had. `choices` is the rest."""
    refused: Mapping[Path, str] = field(default_factory=dict)
    """The wheels in the folder that were passed over, each with the end of "it was …"."""

    @property
    def lacking(self) -> list[Candidate]:
        return [choice.candidate for choice in self.choices if not choice.candidate.wheel]

    def attempt_at(self, source: Candidate) -> TriedBuild:
        return TriedBuild(str(source), self.python, self.why_refused(source))

    def why_refused(self, source: Candidate) -> str | None:
        for wheel, reason in self.refused.items():
            if version_in(wheel.name, source.name) == source.version and serves(wheel.name, self.python):
                return reason
        return None


@dataclass(frozen=True)
class Install:
    python: str
    pins: Path
    flags: tuple[str, ...]
    log: Path
    error: RvwheelsError | None = None


@dataclass(frozen=True)
class Deployment:
    workspace: Workspace
    options: Options
    requirements: RequirementsFiles | LockFile

    @classmethod
    def read(
        cls, workspace: Workspace, options: Options, files: Sequence[str], more: Sequence[str]
    ) -> "Deployment":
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

    @property
    def platform(self) -> PlannedBuild:
        """The image and the Pythons, as a package without a recipe would get them."""
        return plan_build(self.workspace, PinnedRecipe(name="requirements", version="0"), self.options)

    def forecast(self) -> list[Resolution]:
        """Needs no engine."""
        targets = [usual_target(self.platform.image, python).portable for python in self.platform.pythons]
        return self.resolve(targets, is_first=True)

    def resolve(self, targets: Sequence[TargetPython], *, is_first: bool) -> list[Resolution]:
        """Whether a wheel in the folder fits depends on the versions, so one that does not costs a round."""
        workspace = self.workspace
        unfit: dict[Path, str] = {}
        is_forced = is_first and (self.options.force or self.options.no_cache)
        while True:
            stock = Stock(workspace, self.options, refused=dict(unfit))
            with using_settings(self.requirements.settings):
                indexes = configured_indexes(workspace.settings.extra_indexes)
                finder = candidate_finder(workspace, indexes, None if is_forced else stock)
                found = [_resolve(self.requirements.wanted_for(target), target, finder) for target in targets]
            if not (more := dict(_unfit_wheels(found, stock))):
                return [replace(resolution, refused=stock.refused) for resolution in found]
            unfit |= more

    def plan(
        self, resolutions: Sequence[Resolution], tried: Collection[TriedBuild] = ()
    ) -> list[PlannedBuild]:
        """One build for each version that lacks a wheel, unless this run has `tried` that already."""
        pythons: dict[Candidate, list[Resolution]] = {}
        for resolution in resolutions:
            for source in resolution.lacking:
                if resolution.attempt_at(source) not in tried:
                    pythons.setdefault(source, []).append(resolution)
        application = application_of(resolutions)
        with using_settings(self.requirements.settings):
            builds = [self._plan(source, needing) for source, needing in pythons.items()]
        return [replace(build, application=application) for build in builds]

    def _plan(self, source: Candidate, needing: Sequence[Resolution]) -> PlannedBuild:
        finder, rules = needing[0].finder, needing[0].wanted.rules
        pythons = oldest_first(resolution.python for resolution in needing)
        options = replace(self.options, pythons=pythons, image=self.platform.image)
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
        return replace(build, needed_by=(_ASKER,))


def application_of(resolutions: Sequence[Resolution]) -> Application:
    sets = {}
    for resolution in resolutions:
        versions = {choice.candidate.name: choice.candidate.version for choice in resolution.choices}
        sets[resolution.python] = PackageSet(versions, resolution.wanted.rules)
    return Application(sets)


def _unfit_wheels(resolutions: Sequence[Resolution], stock: Stock) -> Iterator[tuple[Path, str]]:
    """The chosen wheels that were built or tested with other versions than those that were chosen too."""
    application = application_of(resolutions)
    chosen = {choice.candidate for resolution in resolutions for choice in resolution.choices}
    for candidate in chosen:
        if candidate.wheel and candidate.wheel.is_in_wheelhouse:
            for wheel, record in stock.usable(candidate.name).items():
                if wheel.name == candidate.wheel.filename and (reason := why_unfit(record, application)):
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
    return Resolution(target.python, wanted, choices, finder, list(problems.values()))


def _lacks_hash(choice: Choice, wanted: Demand) -> InputError:
    listed = {canonicalize_name(item.name) for item, _ in wanted.requirements}
    if choice.candidate.name in listed:
        return InputError(f"--require-hashes is set, and {choice.candidate} has no hash")
    return InputError(
        f"{choice.needs[0]} on riscv64, but the file, which goes by hashes, does not list it",
        "add it with its hashes, or compile the file for all platforms, as `uv pip compile --universal` does",
    )


def require_solved(resolutions: Sequence[Resolution]) -> None:
    problems = {error.message: error.hint for resolution in resolutions for error in resolution.problems}
    if problems:
        raise InputError(
            "\n".join(problems), "; ".join(dict.fromkeys(filter(None, problems.values()))) or None
        )


def provenance(candidate: Candidate, new_wheels: frozenset[str] = frozenset()) -> Provenance:
    """`new_wheels` are the names of those that this run has made."""
    wheel = candidate.wheel
    if wheel is None or (wheel.is_in_wheelhouse and wheel.filename in new_wheels):
        return "build"
    return "wheelhouse" if wheel.is_in_wheelhouse else "pure" if wheel.is_pure else "index"


def remarks(resolution: Resolution) -> Iterator[str]:
    """What the user would not expect from the list alone."""
    yield from resolution.wanted.notes
    finder, rules = resolution.finder, resolution.wanted.rules
    for choice in resolution.choices:
        chosen = choice.candidate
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


def open_image(run: Run, platform: PlannedBuild) -> "ContainerSpec":
    from builder.containers.images.pythons import with_pythons
    from builder.containers.spec import ContainerSpec
    from builder.containers.twin.toolchain import get_toolchain

    base, engine = run.engine.image(platform.image, platform.reference), run.engine.open()
    image = with_pythons(engine, base, platform.pythons)
    return ContainerSpec(engine, image, get_toolchain(engine, base, run.accel), run.cores)


def build_lacking(
    deployment: Deployment, spec: "ContainerSpec", run_builds: Callable[[Sequence[PlannedBuild]], None]
) -> list[Resolution]:
    """Resolves again after each round, as only a wheel tells for sure what it needs."""
    targets = [spec.facts.target(python).portable for python in deployment.platform.pythons]
    tried: set[TriedBuild] = set()
    while True:
        resolutions = deployment.resolve(targets, is_first=not tried)
        require_solved(resolutions)
        if not (builds := deployment.plan(resolutions, tried)):
            return resolutions
        for resolution in resolutions:
            for attempt in map(resolution.attempt_at, resolution.lacking):
                # A build that fails may withdraw the old wheel, and the reason goes with that.
                tried |= {attempt, replace(attempt, reason=None)}
        with using_settings(deployment.requirements.settings):
            run_builds(builds)


def fill(run: Run, deployment: Deployment, spec: "ContainerSpec", resolution: Resolution) -> Install | None:
    """Put the wheels that there are in `run.out`. If that is all of them, list them and prove the list."""
    from builder.pipeline.steps.install import install_with_pip

    python, pins = resolution.python, run.out / f"riscv64-{resolution.python}.txt"
    with using_settings(deployment.requirements.settings):
        wheels = {
            choice: _put(resolution.finder.path_of(choice.candidate.wheel), run.out)
            for choice in resolution.choices
            if choice.candidate.wheel
        }
    if resolution.lacking:
        pins.unlink(missing_ok=True)
        return None
    write_atomically(pins, _pins_text(python, wheels))
    rules = resolution.wanted.rules
    flags = ("--no-deps",) if rules.locked or rules.left_out else ()
    install = Install(python, pins, flags, replace(run, is_check=True).folder / f"install-{python}.log")
    install.log.parent.mkdir(parents=True, exist_ok=True)
    with install.log.open("a+b", buffering=0) as file:
        log = Log(f"requirements {python}", (file,), run.report)
        try:
            _refuse_clashes(list(wheels.values()), log)
            if wheels:
                install_with_pip(spec, python, pins, list(wheels.values()), flags, log)
        except FailedError as error:
            pins.unlink()
            return replace(install, error=error)
    return install


def _refuse_clashes(wheels: Sequence[Path], log: Log) -> None:
    from builder.wheel.clashes import clashes_among

    if clashes := clashes_among([wheel for wheel in wheels if not wheel.name.endswith("-any.whl")]):
        for clash in clashes:
            log.line(str(clash))
        log.line("a process loads only the first, so give one another SONAME in its recipe, or leave one out")
        raise FailedError("the wheels cannot be used together")


def _put(wheel: Path, out: Path) -> Path:
    """`wheel` lies in the download cache, under its hash."""
    target = out / wheel.name
    if target.is_file() and sha256_of(target) == wheel.parent.name:
        return target
    if target.exists() and record_path(target).exists():
        raise InputError(
            f"{target} was built here, and another file of that name is needed", "give another --out"
        )
    with replacing(target) as partial:
        shutil.copyfile(wheel, partial)
    return target


def _pins_text(python: str, wheels: Mapping[Choice, Path]) -> str:
    """With the extras, so that pip checks for itself that nothing is missing."""
    lines = [f"# Written by rvwheels: the wheels in this folder for {python} on riscv64."]
    for choice, wheel in sorted(wheels.items(), key=lambda pair: pair[0].candidate.name):
        chosen, extras = choice.candidate, ",".join(sorted({need.extra for need in choice.needs} - {""}))
        lines.append(
            f"{chosen.name}{extras and f'[{extras}]'}=={chosen.version} --hash=sha256:{sha256_of(wheel)}"
        )
    return "\n".join(lines) + "\n"
