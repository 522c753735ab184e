"""The wheels that one job needs, to build with or to test with. It waits while the missing ones are built."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from builder.dispatch.building import build_or_port
from builder.dispatch.requirements.holding import Holding
from builder.dispatch.requirements.in_flight import InFlight, Work
from builder.dispatch.requirements.loop import Lacking, Resolution, resolve_and_build
from builder.dispatch.requirements.supply import candidate_finder, plan_candidate
from builder.dispatch.requirements.tool_pins import RECIPE, as_tool_pin, refuse_old_tool
from builder.errors import FailedError, NotReadyError
from builder.image_kinds import AUTO
from builder.pipeline.application import build_tools
from builder.pipeline.events import JobResult
from builder.pipeline.plan import Options, PlannedBuild
from builder.pipeline.run import JobNeeds, Run
from builder.pipeline.stock import Stock
from builder.pythons import is_free_threaded, oldest_first
from builder.sources.download import cached_download, download
from builder.sources.index.candidates import ALL, Candidate, Restrictions
from builder.sources.index.needs import ConflictError, parse_requirements
from builder.sources.index.requirements_file import Demand
from builder.sources.index.resolve import ResolvedWheel, fetch_wheel, fixed_to
from builder.sources.index.upstream import release_of

_SETBACKS_FOR_A_SUITE = 100
"""To rule a requirement out can mean trying thousands of releases, and a suite can do without it."""


def wheels_for_job(run: Run, needs: JobNeeds, in_flight: InFlight) -> tuple[ResolvedWheel, ...]:
    if needs.under_test:
        wanted = _parsed(needs, needs.requirements, "the test")
        demand = Demand(wanted, Restrictions(fixed=fixed_to([needs.under_test])))
        holding = Holding.of(needs.build, needs.python, but=demand.rules.fixed, firm_for=wanted[:1])
    else:
        demand = _demand_of_the_build(run, needs)
        holding = Holding.of(needs.build, needs.python, but=build_tools())
    rules = replace(demand.rules, prefer="riscv64" if run.options.build_deps else "wheels")
    (resolution,) = resolve_and_build(
        _JobCustomer(run, needs, replace(demand, rules=rules), holding, in_flight)
    )
    if resolution.lacking:
        source = resolution.lacking[0]
        raise FailedError(f"{source} was built, but its wheel does not fit {needs.python} in this image")
    if needs.optional:
        resolution = _with_optional(resolution, holding, needs)
    return _fetched(resolution, holding, needs)


def _with_optional(resolution: Resolution, holding: Holding, needs: JobNeeds) -> Resolution:
    demand, target = resolution.wanted, needs.spec.facts.target(needs.python)
    rules = replace(demand.rules, only_binary={ALL}, most_setbacks=_SETBACKS_FOR_A_SUITE)
    optional = _parsed(needs, needs.optional, "the suite")
    with suppress(FailedError):
        everything = [*demand.requirements, *optional]
        return replace(resolution, choices=holding.choose(everything, target, resolution.finder, rules))
    accepted = list(demand.requirements)
    for item in optional:
        with suppress(FailedError):
            choices = holding.choose([*accepted, item], target, resolution.finder, rules)
            resolution = replace(resolution, choices=choices)
            accepted.append(item)
    return resolution


def _demand_of_the_build(run: Run, needs: JobNeeds) -> Demand:
    recipe = needs.build.recipe.build
    of_the_project = [text for text in needs.requirements if text not in recipe.requires]
    of_the_recipe = [text for text in needs.requirements if text in recipe.requires]
    wanted = [*_parsed(needs, of_the_project, "the project"), *_parsed(needs, of_the_recipe, RECIPE)]

    overrides = [item for item, _ in _parsed(needs, recipe.overrides, RECIPE)]
    overridden = {canonicalize_name(item.name) for item in overrides}
    constraints = []
    for item, _ in _parsed(needs, needs.constraints, "the project"):
        if canonicalize_name(item.name) not in overridden:
            constraints.append(item)
    fixed = fixed_to(_pinned_wheels(run, needs))
    return Demand(wanted, Restrictions(constraints=constraints, overrides=overrides, fixed=fixed))


def _parsed(needs: JobNeeds, texts: Iterable[str], asked_by: str) -> list[tuple[Requirement, str]]:
    version = needs.build.recipe.version
    return parse_requirements([text.replace("{version}", version) for text in texts], asked_by)


def _pinned_wheels(run: Run, needs: JobNeeds) -> list[Path]:
    """For `verify`: the very files that the earlier job used."""
    cache, found = run.workspace.cache, []
    finder = candidate_finder(run.workspace, needs.indexes, Stock(run.workspace, run.options))
    for pin in run.options.pins:
        url = pin.url or (run.out / pin.filename).as_uri()
        if known := cached_download(cache, pin.sha256):
            url = known.as_uri()
        else:
            # A record's address lacks the credentials that an index's listing has.
            for file in finder.files(pin.name):
                if file.filename == pin.filename and file.sha256 in (None, pin.sha256):
                    url = file.url
                    break
        found.append(download(cache, url, pin.sha256, pin.filename))
    return found


def _fetched(resolution: Resolution, holding: Holding, needs: JobNeeds) -> tuple[ResolvedWheel, ...]:
    wheels = []
    for choice in sorted(resolution.choices, key=lambda choice: choice.candidate.name):
        chosen = choice.candidate
        assert chosen.wheel
        if choice.passed_over:
            needs.log.tell(f"using {chosen}: {choice.passed_over}")
        wheel = fetch_wheel(resolution.finder, chosen.name, chosen.wheel)
        if version := holding.versions.get(chosen.name):
            wheel = replace(wheel, pin=wheel.pin.model_copy(update={"wanted": str(version)}))
            if version != chosen.version:
                needs.log.tell(f"using {chosen}, as the application's {version} does not fit here")
        wheels.append(wheel)
    return tuple(wheels)


@dataclass(frozen=True)
class _JobCustomer:
    run: Run
    needs: JobNeeds
    demand: Demand
    holding: Holding
    in_flight: InFlight

    def resolve(self, *, is_first: bool) -> Sequence[Resolution]:
        run, needs, rules = self.run, self.needs, self.demand.rules
        target = needs.spec.facts.target(needs.python)
        stock = Stock(run.workspace, run.options, needs.build.application)
        finder = candidate_finder(run.workspace, needs.indexes, stock, run.options.local_wheels)
        try:
            choices = self.holding.choose(self.demand.requirements, target, finder, rules)
        except ConflictError as conflict:
            raise as_tool_pin(conflict) or conflict from None
        for choice in choices:
            if not choice.candidate.wheel and not needs.under_test:
                refuse_old_tool(choice, rules, finder, target)
        return [Resolution(needs.python, self.demand, choices, finder, refused=stock.refused)]

    def build(self, lacking: Lacking) -> Collection[Candidate]:
        """Only the first: its wheel may show that the others are not needed."""
        source, (resolution,) = next(iter(lacking.items()))
        needs, engine = self.needs, self.needs.spec.engine
        missing = self._require_buildable(source, resolution)
        run, build, work = self._planned(source, resolution)
        with self.in_flight.claimed(work, build.needed_by, engine.raise_if_stopped) as is_ours:
            if failure := self.in_flight.failure_of(work, needs.python):
                raise _not_built(build, failure)
            if not is_ours:
                needs.log.line(f"{missing}; another job has just built {build.label}")
                return ()
            for path, reason in resolution.refused.items():
                needs.log.tell(f"not using {path.name}: it was {reason}")
            needs.log.tell(f"{missing}; building {build.recipe.name} {build.recipe.version} first")
            results = build_or_port(run, build)
            engine.raise_if_stopped()
            supported: set[str] = set()
            for result in results:
                if result.wheels:
                    supported.update(result.pythons)
                elif result.exit_code:
                    self.in_flight.note_failure(work, result)
        if needs.python not in supported:
            raise _not_built(build, self.in_flight.failure_of(work, needs.python) or results[0])
        return [source]

    @property
    def _chain(self) -> tuple[str, ...]:
        return (*self.needs.build.needed_by, self.needs.build.recipe.canonical_name)

    def _require_buildable(self, source: Candidate, resolution: Resolution) -> str:
        """Returns a sentence on what is missing."""
        (choice,) = (choice for choice in resolution.choices if choice.candidate == source)
        missing = f"{source.name}{choice.specifier} has no riscv64 wheel for {self.needs.python}"
        if source.name in self._chain:
            cycle = " -> ".join([*self._chain[self._chain.index(source.name) :], source.name])
            raise FailedError(
                f"requirements form a cycle: {cycle}", "supply one of them through extra-indexes"
            )
        if not self.run.options.build_deps:
            raise FailedError(missing, f"build {source.name} first, or leave out --no-build-deps")
        return missing

    def _planned(self, source: Candidate, resolution: Resolution) -> tuple[Run, PlannedBuild, Work]:
        """It is a release of its own: no trial, `--force` or build tag of this job reaches it."""
        run, needs, outer = self.run, self.needs, self.needs.build
        options = Options(
            pythons=(needs.python,),
            image=AUTO if outer.is_auto and outer.image == run.workspace.auto_image else outer.image,
            accel=run.accel,
            out=run.out,
            cores=needs.spec.cores,
            test_machine=run.options.test_machine,
            tests=run.options.tests,
            port=run.options.port,
            release=run.options.release,
        )
        build = plan_candidate(run.workspace, resolution.finder, source, options, outer.recipe.extra_indexes)
        build = replace(build, needed_by=self._chain, application=outer.application)

        upstreams_kind = release_of(needs.indexes, source.name, source.version).kind
        is_shared = build.shares_wheel_on(needs.python) or upstreams_kind in ("abi3", "py3-none")
        if is_shared and not is_free_threaded(needs.python):
            # Whichever job comes first builds for all. A wheel built with cp314 would not support cp313.
            build = replace(build, pythons=self._pythons_lacking(source, resolution))
        # Without any word on its kind, the first wheel may well turn out to support the other Pythons too.
        is_per_python = upstreams_kind == "per-python" and not is_shared
        work = Work(
            source.name, str(source.version), build.reference, needs.python if is_per_python else "any"
        )
        return replace(run, options=options), build, work

    def _pythons_lacking(self, source: Candidate, resolution: Resolution) -> tuple[str, ...]:
        """This job's Python, and those of its build that could use the source and have no wheel of it."""
        facts, pinned = self.needs.spec.facts, SpecifierSet(f"=={source.version}")
        found = [self.needs.python]
        for python in self.needs.build.pythons:
            if python in facts.pythons and not is_free_threaded(python):
                fitting = resolution.finder.matching(
                    source.name, pinned, facts.target(python), self.demand.rules
                )
                best = next(fitting, None)
                if best and not best.wheel:
                    found.append(python)
        return oldest_first(found)


def _not_built(build: PlannedBuild, result: JobResult) -> FailedError | NotReadyError:
    record = result.record
    cause = record.failure.message if record.failure else record.reason
    kind = NotReadyError if result.exit_code == NotReadyError.exit_code else FailedError
    return kind(f"the requirement {build.label} was not built: {cause}", f"see {record.log}")
