"""Porting one planned build for real: the loop, with the pipeline to build and the store to remember."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from builder.cache import key_of
from builder.dispatch.port.loop import Attempt, Lesson, PortingLoop, blames_the_machine
from builder.pipeline.build import fail_build, run_build
from builder.pipeline.events import EndedJobs, Message
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.results import sources_of
from builder.pipeline.run import Run
from builder.recipe.changes import RecipeChange, applied
from builder.record import Record
from builder.sources.tree import Sources
from builder.store.code import porting_code
from builder.store.entries import NoteEntry

# Imported late elsewhere too: a port that the store answers looks at nothing, and starts no engine.
if TYPE_CHECKING:
    from builder.dispatch.port.packages import PackageFinder
    from builder.dispatch.port.survey import Survey


@dataclass(frozen=True)
class Port:
    last: Attempt
    attempts: int


def port(run: Run, build: PlannedBuild) -> Port:
    """Only the attempt that counts is among the run's results. The others keep their logs and records."""
    with ExitStack() as stack:
        porter = _Porter(run, build, stack)
        try:
            last = porter.work()
        except BaseException:
            for result in porter.latest.results:
                run.ended.add(result)
            raise
    for result in last.results:
        run.ended.add(result)
    return Port(last, porter.loop.attempts)


class _Porter:
    def __init__(self, run: Run, build: PlannedBuild, stack: ExitStack) -> None:
        self.latest = EndedJobs()
        self.loop = PortingLoop(build.recipe, self._attempt, self._restore, self._lessons_of, self._tell)
        self._run = run
        self._build = build
        self._stack = stack

    def work(self) -> Attempt:
        try:
            return self._work()
        except Exception as error:
            self.latest = EndedJobs()
            failed = fail_build(replace(self._run, ended=self.latest), self._build, "port", error)
            return Attempt((), tuple(failed))

    def _work(self) -> Attempt:
        run, build, loop = self._run, self._build, self.loop
        if build.origin != "none":  # `rvwheels port` on a recipe that exists
            return self._explained(loop.until_it_passes(loop.attempt(())))

        known = run.store.get(NoteEntry.PORT, self._key, list[RecipeChange])
        if known is not None:
            self._tell("no recipe; using what porting learnt before")
            first = loop.attempt(known)
            if not first.failed:
                return first
        elif why_needless(run.workspace, build, run.options):
            return loop.attempt(())
        else:
            first = loop.start_with(self._first_lesson())
        best = loop.until_it_passes(first)
        if not best.failed:
            run.store.put(NoteEntry.PORT, self._key, best.changes)
        return self._explained(best)

    def _first_lesson(self) -> Lesson:
        from builder.dispatch.port.survey import first_changes, obstacle_in

        if self._build.recipe.build.driver != "pep517":
            return []  # a checkout, whose own settings say how it is built
        self._tell("no recipe, so it is ported")
        if obstacle := obstacle_in(self._survey):
            raise obstacle
        return first_changes(self._survey, self._finder, self._build)

    def _lessons_of(self, record: Record) -> Iterable[Lesson]:
        from builder.dispatch.port.lessons import lessons_of

        return lessons_of(record, self._survey, self._finder)

    def _attempt(self, changes: Sequence[RecipeChange]) -> Attempt:
        """A shell would stop the loop at each failure. It opens once, after the last."""
        return self._build_with(changes, replace(self._run, shell_on_failure=None))

    def _restore(self, earlier: Attempt) -> Attempt:
        from_the_store = replace(self._run.options, force=False, no_cache=False)
        return self._build_with(
            earlier.changes, replace(self._run, options=from_the_store, shell_on_failure=None)
        )

    def _build_with(self, changes: Sequence[RecipeChange], run: Run) -> Attempt:
        build = replace(self._build, recipe=applied(self._build.recipe, changes))
        if changes and build.origin == "none":
            build = replace(build, origin="port")
        self.latest = EndedJobs()
        results = run_build(replace(run, ended=self.latest), build)
        return Attempt(tuple(changes), tuple(results))

    def _explained(self, last: Attempt) -> Attempt:
        """If the package is at fault, its failures gain what was tried."""
        if (
            not last.failed
            or not last.failed.record.failure
            or blames_the_machine(last.failed.record.failure)
        ):
            return last
        from builder.dispatch.port.lessons import unprovided

        if self._run.shell_on_failure:
            last = self._build_with(last.changes, self._run)
        lines = [f"porting tried {self._described(change)}" for change in self.loop.tried.values()]
        if last.failed and last.failed.record.log:
            for name in unprovided(Path(last.failed.record.log), self._finder):
                lines.append(f"porting found no package that has {name}")
        lines.append(
            "a person must decide the rest: a patch, a pinned resource, the network or a feature less"
        )
        results = []
        for result in last.results:
            if result.exit_code:
                result = replace(result, explanation=(*result.explanation, *lines))
            results.append(result)
        return Attempt(last.changes, tuple(results))

    def _described(self, change: RecipeChange) -> str:
        """A library that is too old is the usual reason why a system package did not help."""
        is_debians = change.location == ("system-packages", "apt")
        if is_debians and (version := self._finder.debian.version_of(change.value)):
            return f"{change}, which is {version} in Debian"
        return str(change)

    def _tell(self, text: str) -> None:
        self._run.report(Message(f"{self._build.label}: {text}"))

    @cached_property
    def _sources(self) -> Sources:
        return sources_of(self._run, self._build)

    @cached_property
    def _key(self) -> str:
        build, sources = self._build, self._sources
        # `rvwheels port` adds the name and licence, and a checkout's version may be a guess.
        recipe = build.recipe.model_dump(mode="json", exclude={"name", "version", "license"})
        return key_of(recipe, sources.origin, sources.patches, build.reference, build.pythons, porting_code())

    @cached_property
    def _survey(self) -> "Survey":
        from builder.dispatch.port.survey import survey_of

        return survey_of(self._run.workspace, self._build, self._sources)

    @cached_property
    def _finder(self) -> "PackageFinder":
        from builder.dispatch.port.packages import PackageFinder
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
