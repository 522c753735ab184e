"""Porting one planned build for real: the loop, with the pipeline to build and the store to remember."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from builder.cache import key_of
from builder.dispatch.port.loop import Attempt, Lesson, PortingLoop, blames_the_machine
from builder.image_kinds import DEBIAN
from builder.pipeline.build import fail_build, run_build
from builder.pipeline.events import EndedJobs, Message, Sought
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.results import sources_of
from builder.pipeline.run import Run
from builder.recipe.changes import RecipeChange, applied, written_libraries
from builder.recipe.model import PinnedRecipe
from builder.record import Record
from builder.sources.libraries import NamedLibrary
from builder.sources.tree import Sources
from builder.store.code import porting_code
from builder.store.entries import NoteEntry

# Imported late elsewhere too: a port that the store answers looks at nothing, and starts no engine.
if TYPE_CHECKING:
    from builder.dispatch.port.libraries import LibraryChooser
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
        self._attempts: dict[str, Attempt] = {}  # by the ids of their jobs
        self._surveys: dict[str | None, Survey] = {}  # by commit, should the tag replace the sdist
        self._sought: dict[str, Sought] = {}
        self._remarks: dict[str, None] = {}
        self._choosers: dict[str, LibraryChooser] = {}  # by image, should the built-in one take over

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
        from builder.dispatch.port.first_changes import first_changes
        from builder.dispatch.port.survey import obstacle_in

        if self._build.recipe.build.driver != "pep517":
            return []  # a checkout, whose own settings say how it is built
        self._tell("no recipe, so it is ported")
        if obstacle := obstacle_in(self._survey):
            raise obstacle
        return first_changes(self._survey, self._chooser_for(()), self._build)

    def _lessons_of(self, record: Record) -> Iterable[Lesson]:
        from builder.dispatch.port.clues import Clues
        from builder.dispatch.port.first_changes import for_the_suite
        from builder.dispatch.port.lessons import lessons_of, on_the_built_in_image

        changes = self._attempts[record.id].changes
        recipe = applied(self._build.recipe, changes)
        chooser = self._chooser_for(changes)
        clues = Clues(record, recipe, changes, self._survey_of(recipe), chooser, lambda: self._watch(record))
        for lesson in map(list, lessons_of(clues)):
            # The tag often has tests that the sdist lacks.
            if any(change.location == ("source", "git") for change in lesson):
                self._tell(f"{lesson[0].reason}, so the version's tag is built")
                lesson += for_the_suite(self._survey_of(applied(recipe, lesson)), chooser.finder)
            yield lesson
        if self._with(changes).can_move:
            yield on_the_built_in_image(clues)

    def _watch(self, record: Record) -> Sought:
        """Watching costs time and shows in a build's variables, so it starts only when a lesson asks."""
        if record.id not in self._sought:
            self._tell("building once more, to see which addresses and programs the build looks for")
            self._build = replace(self._build, is_watched=True)
            build = replace(self._with(self._attempts[record.id].changes), pythons=(record.python,))
            options = replace(self._run.options, force=True)
            run = replace(self._run, options=options, ended=EndedJobs(), shell_on_failure=None)
            self._sought[record.id] = run_build(run, build)[0].sought or Sought()
        return self._sought[record.id]

    def _attempt(self, changes: Sequence[RecipeChange]) -> Attempt:
        """A shell would stop the loop at each failure. It opens once, after the last."""
        return self._build_with(changes, replace(self._run, shell_on_failure=None))

    def _restore(self, earlier: Attempt) -> Attempt:
        from_the_store = replace(self._run.options, force=False, no_cache=False)
        return self._build_with(
            earlier.changes, replace(self._run, options=from_the_store, shell_on_failure=None)
        )

    def _build_with(self, changes: Sequence[RecipeChange], run: Run) -> Attempt:
        self.latest = EndedJobs()
        results = run_build(replace(run, ended=self.latest), self._with(changes))
        attempt = Attempt(tuple(changes), tuple(results))
        for result in results:
            self._attempts[result.record.id] = attempt
            if result.sought:
                self._sought[result.record.id] = result.sought
        return attempt

    def _with(self, changes: Sequence[RecipeChange]) -> PlannedBuild:
        libraries = tuple(NamedLibrary(recipe, "port") for recipe in written_libraries(changes))
        build = replace(self._build, recipe=applied(self._build.recipe, changes), own_libraries=libraries)
        if build.can_move and build.recipe.image == DEBIAN.name:
            build = build.moved(self._run.workspace)
        return replace(build, origin="port") if changes and build.origin == "none" else build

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
        finder = self._chooser_for(last.changes).finder
        tried = [change for change in self.loop.tried.values() if change.reason]
        lines = [*(f"porting tried {_described(change, finder)}" for change in tried), *self._remarks]
        if last.failed and last.failed.record.log:
            for name in unprovided(Path(last.failed.record.log), finder):
                lines.append(f"porting found no package that has {name}")
        lines.append("a person must decide the rest: a patch, a pinned resource or a feature less")
        results = []
        for result in last.results:
            if result.exit_code:
                result = replace(result, explanation=(*result.explanation, *lines))
            results.append(result)
        return Attempt(last.changes, tuple(results))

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

    @property
    def _survey(self) -> "Survey":
        return self._survey_of(self._build.recipe)

    def _survey_of(self, recipe: PinnedRecipe) -> "Survey":
        from builder.dispatch.port.survey import survey_of

        if recipe.commit not in self._surveys:
            build, scratch = (
                replace(self._build, recipe=recipe),
                self._stack.enter_context(TemporaryDirectory()),
            )
            sources = self._sources if recipe == self._build.recipe else sources_of(self._run, build)
            self._surveys[recipe.commit] = survey_of(self._run.workspace, build, sources, Path(scratch))
        return self._surveys[recipe.commit]

    def _chooser_for(self, changes: Sequence[RecipeChange]) -> "LibraryChooser":
        from builder.dispatch.port.libraries import LibraryChooser

        build = self._with(changes)
        if build.image not in self._choosers:
            self._choosers[build.image] = LibraryChooser(
                self._finder_on(build), self._run.workspace, self._survey.upstream, self._remarks.setdefault
            )
        return self._choosers[build.image]

    def _finder_on(self, build: PlannedBuild) -> "PackageFinder":
        from builder.dispatch.port.packages import PackageFinder
        from builder.sources.debian_index import DebianIndex
        from builder.sources.debian_mirrors import SUITE

        engine, disabled = self._run.engine, build.recipe.system_packages.disable_repos
        return PackageFinder(
            image=engine.image(build.image, build.reference).without_repos(disabled),
            engine=engine.open(),
            project=build.recipe.canonical_name,
            dnf_names=self._survey.settings.dnf,
            stack=self._stack,
            debian=DebianIndex(self._run.workspace.cache, SUITE, self._tell),
        )


def _described(change: RecipeChange, finder: "PackageFinder") -> str:
    """A library that is too old is the usual reason why a system package did not help."""
    is_debians = change.location == ("system-packages", "apt")
    if is_debians and (version := finder.debian.version_of(change.value)):
        return f"{change}, which is {version} in Debian"
    return str(change)
