"""Finding wheels for a job's requirements, and building those that have none for riscv64."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from builder.containers.spec import ContainerSpec
from builder.errors import FailedError, NotReadyError
from builder.pipeline.application import build_tools
from builder.pipeline.environment.holding import Holding
from builder.pipeline.environment.supply import candidate_finder, plan_candidate
from builder.pipeline.events import Log
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.stock import Stock
from builder.sources.download import cached_download, download
from builder.sources.index.candidates import Candidate, CandidateFinder, Restrictions
from builder.sources.index.listing import Indexes
from builder.sources.index.resolve import (
    OVERRIDE,
    Choice,
    ConflictError,
    Need,
    ResolvedWheel,
    fetch_wheel,
    fixed_to,
    parse_requirements,
)
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import TargetPython

_RECIPE = "the recipe"


class ToolPinError(FailedError):
    """Upstream's pin of a build requirement is in the way, and `override` in `build.overrides` lifts it."""

    def __init__(self, message: str, name: str, override: str) -> None:
        super().__init__(message, f'add "{override}" to build.overrides')
        self.name = name
        self.override = override


@dataclass(frozen=True)
class WheelFinder:
    run: Run
    build: PlannedBuild
    spec: ContainerSpec
    log: Log
    constraints: Sequence[str] = ()
    """The project's own, for its build requirements."""

    @property
    def indexes(self) -> Indexes:
        settings = self.run.workspace.settings
        return configured_indexes((*self.build.recipe.extra_indexes, *settings.extra_indexes))

    def wheels_for(
        self, requirements: Sequence[str], python: str, fixed: Sequence[Path] = ()
    ) -> tuple[ResolvedWheel, ...]:
        """To test with. The first requirement is the wheel itself, and `fixed` wheels have no rivals."""
        wanted = self._parsed(requirements, "the test")
        rules = Restrictions(fixed=fixed_to(fixed))
        holding = Holding.of(self.build, python, but=rules.fixed, firm_for=wanted[:1])
        return self._supply(wanted, python, rules, holding, is_for_build=False)

    def build_wheels_for(self, requirements: Sequence[str], python: str) -> tuple[ResolvedWheel, ...]:
        asked = self.build.recipe.build
        wanted = [
            *self._parsed((text for text in requirements if text not in asked.requires), "the project"),
            *self._parsed((text for text in requirements if text in asked.requires), _RECIPE),
        ]
        overrides = [item for item, _ in self._parsed(asked.overrides, _RECIPE)]
        overridden = {canonicalize_name(item.name) for item in overrides}
        limits = (item for item, _ in self._parsed(self.constraints, "the project"))
        constraints = [item for item in limits if canonicalize_name(item.name) not in overridden]
        rules = Restrictions(
            constraints=constraints, overrides=overrides, fixed=fixed_to(self._pinned_wheels())
        )
        holding = Holding.of(self.build, python, but=build_tools())
        try:
            return self._supply(wanted, python, rules, holding, is_for_build=True)
        except ConflictError as conflict:
            own = [need for need in conflict.needs if need.asked_by == _RECIPE and need.specifier]
            if not own or not any(
                need.name == own[0].name and _is_upstreams(need) for need in conflict.needs
            ):
                raise
            raise ToolPinError(conflict.message, own[0].name, f"{own[0].name}{own[0].specifier}") from None

    def _parsed(self, texts: Iterable[str], asked_by: str) -> list[tuple[Requirement, str]]:
        return parse_requirements(
            (t.replace("{version}", self.build.recipe.version) for t in texts), asked_by
        )

    def _supply(
        self,
        wanted: Sequence[tuple[Requirement, str]],
        python: str,
        rules: Restrictions,
        holding: Holding,
        is_for_build: bool,
    ) -> tuple[ResolvedWheel, ...]:
        """Resolves again after each build, as only a wheel tells for sure what it needs."""
        run, target = self.run, self.spec.facts.target(python)
        rules = replace(rules, prefer="riscv64" if run.options.build_deps else "wheels")
        built: set[Candidate] = set()
        while True:
            stock = Stock(run.workspace, run.options, self.build.application)
            finder = candidate_finder(run.workspace, self.indexes, stock, run.options.local_wheels)
            choices = holding.choose(wanted, target, finder, rules)
            if not (lacking := [choice for choice in choices if not choice.candidate.wheel]):
                break
            for choice in lacking if is_for_build else ():
                _check_tool_pin(_with_constraints(choice, rules), finder, target)
            if (source := lacking[0].candidate) in built:
                raise FailedError(f"{source} was built, but its wheel does not fit {python} in this image")
            built.add(source)
            for path, reason in stock.refused.items():
                self.log.tell(f"not using {path.name}: it was {reason}")
            self._build(lacking[0], finder, python)
        for choice in choices:
            if choice.passed_over:
                self.log.tell(f"using {choice.candidate}: {choice.passed_over}")
        wheels = []
        for chosen in sorted((choice.candidate for choice in choices), key=lambda each: each.name):
            assert chosen.wheel
            wheel = fetch_wheel(finder, chosen.name, chosen.wheel)
            if version := holding.versions.get(chosen.name):
                wheel = replace(wheel, pin=wheel.pin.model_copy(update={"wanted": str(version)}))
                if version != chosen.version:
                    self.log.tell(f"using {chosen}, as the application's {version} does not fit here")
            wheels.append(wheel)
        return tuple(wheels)

    def _pinned_wheels(self) -> list[Path]:
        """For `verify`: the very files that the earlier job used."""
        run, found = self.run, []
        finder = candidate_finder(run.workspace, self.indexes, Stock(run.workspace, run.options))
        for pin in run.options.pins:
            if known := cached_download(run.workspace.cache, pin.sha256):
                url = known.as_uri()
            else:
                listed = (file for file in finder.files(pin.name) if file.filename == pin.filename)
                urls = (file.url for file in listed if file.sha256 in (None, pin.sha256))
                url = next(urls, pin.url or (run.out / pin.filename).as_uri())
            found.append(download(run.workspace.cache, url, pin.sha256, pin.filename))
        return found

    def _build(self, choice: Choice, finder: CandidateFinder, python: str) -> None:
        run, name = self.run, choice.candidate.name
        missing = f"{name}{choice.specifier} has no riscv64 wheel for {python}"
        chain = (*self.build.needed_by, self.build.recipe.canonical_name)
        if name in chain:
            cycle = " -> ".join([*chain[chain.index(name) :], name])
            raise FailedError(
                f"requirements form a cycle: {cycle}", "supply one of them through extra-indexes"
            )
        if not run.options.build_deps:
            raise FailedError(missing, f"build {name} first, or leave out --no-build-deps")
        options = Options((python,), self.build.image, run.accel, run.out, self.spec.cores)
        options = replace(
            options, port=run.options.port, test_machine=run.options.test_machine, release=run.options.release
        )
        indexes = self.build.recipe.extra_indexes
        build = plan_candidate(run.workspace, finder, choice.candidate, options, indexes)
        build = replace(build, needed_by=chain, application=self.build.application)
        self.log.tell(f"{missing}; building {build.recipe.name} {build.recipe.version} first")
        for result in run.build_requirement(replace(run, options=options), build):
            self.spec.engine.raise_if_stopped()
            if not result.wheels:
                cause = result.record.failure.message if result.record.failure else result.record.reason
                kind = NotReadyError if result.exit_code == NotReadyError.exit_code else FailedError
                raise kind(
                    f"the requirement {build.label} was not built: {cause}", f"see {result.record.log}"
                )


def _is_upstreams(need: Need) -> bool:
    return need.asked_by not in (_RECIPE, OVERRIDE) and bool(need.specifier)


def _with_constraints(choice: Choice, rules: Restrictions) -> Choice:
    name = choice.candidate.name
    own = [item for item in rules.constraints if canonicalize_name(item.name) == name]
    needs = [Need(name, "", item.specifier, None, "a constraint") for item in own]
    return replace(choice, needs=(*choice.needs, *needs))


def _check_tool_pin(choice: Choice, finder: CandidateFinder, target: TargetPython) -> None:
    """An old CMake, say, takes hours if it builds at all, and a newer one mostly serves as well."""
    name, version = choice.candidate.name, choice.candidate.version
    if version in map(Version, finder.recipe_versions(name)):
        return
    later = [
        file.version
        for file in finder.files(name)
        if file.version > version and not (file.yanked or file.version.is_prerelease)
        if file.is_program and target.rank_of(file.filename)
    ]
    own = [need.specifier for need in choice.needs if not _is_upstreams(need)]
    usable = [each for each in later if all(each in specifier for specifier in own)]
    if usable and (pins := [need for need in choice.needs if min(usable) not in need.specifier]):
        message = f"{pins[0]}, which excludes every riscv64 wheel of it; those start at {min(usable)}"
        raise ToolPinError(message, name, f"{name}>={min(usable)}")
