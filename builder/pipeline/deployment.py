"""`build -r`: every wheel that an application needs on riscv64, found or built, in one folder."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from packaging.utils import canonicalize_name

from builder.disk import replacing, sha256_of, write_atomically
from builder.errors import InputError, RvwheelsError
from builder.pipeline.environment.supply import candidate_finder, plan_candidate
from builder.pipeline.events import Log
from builder.pipeline.plan import Options, PlannedBuild, plan_build
from builder.pipeline.run import Run
from builder.pythons import oldest_first
from builder.recipe.model import PinnedRecipe
from builder.record import record_path
from builder.sources.index.candidates import Candidate, CandidateFinder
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


@dataclass(frozen=True)
class Resolution:
    """The packages for one Python."""

    python: str
    wanted: Demand
    choices: Sequence[Choice]
    finder: CandidateFinder
    problems: Sequence[RvwheelsError] = ()
    """One for each package that cannot be had. `choices` is the rest."""

    @property
    def lacking(self) -> list[Candidate]:
        return [choice.candidate for choice in self.choices if not choice.candidate.wheel]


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
        options, workspace = self.options, self.workspace
        out = (
            None if is_first and (options.force or options.no_cache) else options.out or workspace.wheelhouse
        )
        with using_settings(self.requirements.settings):
            finder = candidate_finder(workspace, configured_indexes(workspace.settings.extra_indexes), out)
            return [_resolve(self.requirements.wanted_for(target), target, finder) for target in targets]

    def plan(
        self, resolutions: Sequence[Resolution], tried: frozenset[tuple[str, str]] = frozenset()
    ) -> list[PlannedBuild]:
        """One build for each version that lacks a wheel. `tried` holds labels and Pythons to leave out."""
        pythons: dict[Candidate, list[Resolution]] = {}
        for resolution in resolutions:
            for source in resolution.lacking:
                if (str(source), resolution.python) not in tried:
                    pythons.setdefault(source, []).append(resolution)
        with using_settings(self.requirements.settings):
            return [self._plan(source, needing) for source, needing in pythons.items()]

    def _plan(self, source: Candidate, needing: Sequence[Resolution]) -> PlannedBuild:
        finder, rules = needing[0].finder, needing[0].wanted.rules
        pythons = oldest_first(resolution.python for resolution in needing)
        options = replace(self.options, pythons=pythons, image=self.platform.image)
        build = plan_candidate(self.workspace, finder, source, options)
        if source.file and (source.name in rules.fixed or source.name in rules.hashes):
            recipe, named = build.recipe, finder.sha256_of(source.file)
            if recipe.sha256 != named:
                raise InputError(
                    f"the requirements name another {source.file.filename} than the recipe of {source} pins\n"
                    f"  requirements {named}\n  recipe       {recipe.sha256}"
                )
        return replace(build, needed_by=(_ASKER,))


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
    tried: frozenset[tuple[str, str]] = frozenset()
    while True:
        resolutions = deployment.resolve(targets, is_first=not tried)
        require_solved(resolutions)
        if not (builds := deployment.plan(resolutions, tried)):
            return resolutions
        tried |= {(str(source), each.python) for each in resolutions for source in each.lacking}
        with using_settings(deployment.requirements.settings):
            run_builds(builds)


def fill(run: Run, deployment: Deployment, spec: "ContainerSpec", resolution: Resolution) -> Install | None:
    """Put the wheels that there are in `run.out`. If that is all of them, list them and prove the list."""
    from builder.containers.engine.container import CommandError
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
    flags = ("--no-deps",) if rules.locked or rules.left_out or rules.no_dependencies else ()
    install = Install(python, pins, flags, replace(run, is_check=True).folder / f"install-{python}.log")
    install.log.parent.mkdir(parents=True, exist_ok=True)
    with install.log.open("a+b", buffering=0) as file:
        log = Log(f"requirements {python}", (file,), run.report)
        try:
            if wheels:
                install_with_pip(spec, python, pins, list(wheels.values()), flags, log)
        except CommandError as error:
            pins.unlink()
            return replace(install, error=error)
    return install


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
