"""Building a package again and again, each time with what the last attempt taught."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from builder.authoring.port.changes import RecipeChange, applied, only_new
from builder.cache import key_of, rvwheels_key
from builder.disk import write_atomically
from builder.pipeline.build import fail_build, run_build
from builder.pipeline.events import Event, JobResult, Message
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.record import Failure
from builder.sources.tree import Sources, fetch_sources

if TYPE_CHECKING:
    from builder.authoring.port.packages import PackageFinder
    from builder.authoring.port.survey import Survey

MAX_ATTEMPTS = 8

_SAVED = TypeAdapter(tuple[RecipeChange, ...])


@dataclass(frozen=True)
class Attempt:
    changes: tuple[RecipeChange, ...]
    results: tuple[JobResult, ...]

    @property
    def failed(self) -> JobResult | None:
        return next((each for each in self.results if each.exit_code), None)

    @property
    def passed(self) -> set[str]:
        """The Pythons that have a wheel."""
        return {python for each in self.results if each.wheels for python in each.pythons}

    def doubted(self, step: str) -> list[RecipeChange]:
        """The guesses that may have made this step fail. If any Python passed the step, no guess did."""
        for result in self.results:
            if result.wheels or any(each.name == step and each.ok for each in result.record.steps):
                return []
        return [change for change in self.changes if step in change.doubted_by]

    @property
    def lacking(self) -> int:
        """How many of upstream's modules, programs and libraries its wheels lack."""
        found = (each for result in self.results for each in result.record.differences)
        return sum(len(each.names) for each in found if each.kind in ("module", "program", "library"))


@dataclass(frozen=True)
class Port:
    last: Attempt
    attempts: int


def port(run: Run, build: PlannedBuild) -> Port:
    """Only the results of the attempt that counts are reported. The others keep their logs and records."""
    with ExitStack() as stack:
        porter = _Porter(run, build, stack)
        try:
            last = porter.work()
            porter.held[:] = last.results
            return Port(last, porter.attempts)
        finally:
            for result in porter.held:
                run.report(result)


class _Porter:
    def __init__(self, run: Run, build: PlannedBuild, stack: ExitStack) -> None:
        self.held: list[JobResult] = []
        self.attempts = 0
        self._outer = run
        self._run = replace(run, report=self._hold_back)
        self._build = build
        self._stack = stack
        self._tried: dict[str, RecipeChange] = {}

    def work(self) -> Attempt:
        try:
            if self._build.origin != "none":
                return self._explained(self._cured(self._attempt(())))
            if (known := self._remembered()) is not None:
                self._tell("no recipe; using what porting learnt before")
                if not (first := self._attempt(known)).failed:
                    return first
            elif why_needless(self._run.workspace, self._build, self._run.options):
                return self._attempt(())
            else:
                first = self._attempt(self._first_changes())
            return self._explained(self._finished(self._cured(first)))
        except Exception as error:
            return Attempt((), tuple(fail_build(self._run, self._build, "port", error)))

    def _first_changes(self) -> list[RecipeChange]:
        from builder.authoring.port.survey import first_changes, obstacle_in

        if self._build.recipe.build.driver != "pep517":
            return []  # a checkout, whose own settings say how it is built
        self._tell("no recipe, so it is ported")
        if obstacle := obstacle_in(self._survey):
            raise obstacle
        return self._adopted([first_changes(self._survey, self._finder, self._build)], ())

    def _cured(self, last: Attempt) -> Attempt:
        """The attempt in which the most Pythons passed, and the latest of those."""
        best = last
        while last.failed and (changes := self._next_changes(last)) is not None:
            last = self._attempt(changes)
            if len(last.passed) >= len(best.passed):
                best = last
        if best is last:
            return last
        self._tell("that cost a Python its wheel, so the attempt before it stands")
        return self._build_with(best.changes, self._finished_results)

    def _next_changes(self, last: Attempt) -> list[RecipeChange] | None:
        """What any Python's failure teaches, or else fewer guesses. None if nothing is left to try."""
        from builder.authoring.port.lessons import lessons_of_failure

        failures = [(each.record, each.record.failure) for each in last.results if each.record.failure]
        if self.attempts >= MAX_ATTEMPTS or any(_ends_porting(failure) for _, failure in failures):
            return None
        for record, failure in failures:
            lessons = lessons_of_failure(record, self._survey, self._finder)
            if more := self._adopted(
                lessons, last.changes, f"the {failure.step} step failed; trying again with"
            ):
                return [*last.changes, *more]
        for _, failure in failures:
            if doubted := last.doubted(failure.step):
                self._tell(f"the {failure.step} step failed; trying again without {_listed(doubted)}")
                return [each for each in last.changes if each not in doubted]
        return None

    def _finished(self, best: Attempt) -> Attempt:
        """Aim for all that upstream's wheel has, on the Pythons that pass, and remember how."""
        while best.passed and best.lacking and self.attempts < MAX_ATTEMPTS:
            from builder.authoring.port.lessons import lessons_of_differences

            record = next(each.record for each in best.results if each.record.differences)
            lessons = lessons_of_differences(record, self._survey, self._finder)
            if not (more := self._adopted(lessons, best.changes, "it lacks some of upstream's; trying with")):
                break
            last = self._attempt([*best.changes, *more])
            if last.passed >= best.passed and last.lacking < best.lacking:
                best = last
            else:
                self._tell("that gained nothing, so the wheel before it stands")
                self._build_with(best.changes, self._finished_results)  # back into the wheelhouse
        if not best.failed:
            write_atomically(self._memory, _SAVED.dump_json(best.changes))
        return best

    def _explained(self, last: Attempt) -> Attempt:
        """If the package is at fault, its failures gain what was tried."""
        failure = last.failed.record.failure if last.failed else None
        if failure is None or _blames_the_machine(failure):
            return last
        from builder.authoring.port.lessons import unprovided

        if self._run.shell_on_failure:
            last = self._build_with(last.changes, self._run)
        tried = [f"porting tried {each}{self._debians_version(each)}" for each in self._tried.values()]
        if (failed := last.failed) and failed.record.log:
            tried += [
                f"porting found no package that has {name}"
                for name in unprovided(Path(failed.record.log), self._finder)
            ]
        tried += ["a person must decide the rest: a patch, a pinned resource, the network or a feature less"]
        results = (
            replace(each, explanation=(*each.explanation, *tried)) if each.exit_code else each
            for each in last.results
        )
        return Attempt(last.changes, tuple(results))

    def _adopted(
        self,
        lessons: Iterable[Iterable[RecipeChange]],
        changes: Sequence[RecipeChange],
        why: str = "starting with",
    ) -> list[RecipeChange]:
        """The first lesson that says something new. What was once taken back is not tried again."""
        recipe = applied(self._build.recipe, changes)
        for lesson in lessons:
            if new := [each for each in only_new(recipe, lesson) if str(each) not in self._tried]:
                self._tried |= {str(each): each for each in new}
                self._tell(f"{why} {_listed(new)}")
                return new
        return []

    def _attempt(self, changes: Sequence[RecipeChange]) -> Attempt:
        self.attempts += 1
        return self._build_with(changes, replace(self._run, shell_on_failure=None))

    def _build_with(self, changes: Sequence[RecipeChange], run: Run) -> Attempt:
        build = self._build
        origin = "port" if changes and build.origin == "none" else build.origin
        self.held.clear()
        results = run_build(run, replace(build, recipe=applied(build.recipe, changes), origin=origin))
        return Attempt(tuple(changes), tuple(results))

    def _hold_back(self, event: Event) -> None:
        if isinstance(event, JobResult) and event.record.name == self._build.recipe.canonical_name:
            self.held.append(event)
        else:
            self._outer.report(event)

    def _tell(self, text: str) -> None:
        self._outer.report(Message(f"{self._build.label}: {text}"))

    def _debians_version(self, tried: RecipeChange) -> str:
        version = tried.location == ("system-packages", "apt") and self._finder.debian.version_of(tried.value)
        return f", which is {version} in Debian" if version else ""

    def _remembered(self) -> tuple[RecipeChange, ...] | None:
        if not (self._run.options.force or self._run.options.no_cache):
            with suppress(FileNotFoundError, ValueError):
                return _SAVED.validate_json(self._memory.read_bytes())
        return None

    @property
    def _finished_results(self) -> Run:
        return replace(self._run, options=replace(self._run.options, force=False, no_cache=False))

    @cached_property
    def _sources(self) -> Sources:
        return fetch_sources(self._build.recipe, self._run.workspace)

    @cached_property
    def _memory(self) -> Path:
        """Failures are not cached, so without this a second run would fail its way here again."""
        build, sources = self._build, self._sources
        given = build.recipe.model_dump(mode="json", exclude={"name", "license"})
        key = key_of(given, sources.origin, sources.patches, build.reference, build.pythons, rvwheels_key())
        return self._run.workspace.cache / "results" / f"port-{key[:32]}.json"

    @cached_property
    def _survey(self) -> "Survey":
        from builder.authoring.port.survey import survey_of

        return survey_of(self._run.workspace, self._build, self._sources)

    @cached_property
    def _finder(self) -> "PackageFinder":
        from builder.authoring.port.packages import PackageFinder
        from builder.sources.debian_index import DebianIndex
        from builder.sources.debian_mirrors import SUITE

        engine, build = self._run.engine, self._build
        disabled = build.recipe.system_packages.disable_repos
        return PackageFinder(
            image=engine.image(build.image, build.reference).without_repos(disabled),
            engine=engine.open(),
            project=build.recipe.canonical_name,
            dnf_names=self._survey.settings.dnf,
            stack=self._stack,
            debian=DebianIndex(self._run.workspace.cache, SUITE, self._tell),
        )


def _blames_the_machine(failure: Failure) -> bool:
    return failure.infrastructure and failure.cause != "compiler-crashed" and not failure.timed_out


def _ends_porting(failure: Failure) -> bool:
    return failure.timed_out or _blames_the_machine(failure)


def _listed(changes: Iterable[RecipeChange]) -> str:
    fields: dict[str, list[str]] = {}
    for change in changes:
        fields.setdefault(".".join(change.location), []).append(" ".join(change.value.split()))
    return "; ".join(f"{field}: {', '.join(values)}" for field, values in fields.items())
