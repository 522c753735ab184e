"""Libraries in a cluster's queue: one worker builds each, and the others get it with their builds."""

from collections.abc import Sequence
from dataclasses import replace

from builder.dispatch.order import QueuedBuild
from builder.errors import RvwheelsError
from builder.pipeline.library_plan import PlannedLibrary
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.results import planned_libraries
from builder.pipeline.run import Run
from builder.store.libraries import entries_of


def libraries_if_known(run: Run, build: PlannedBuild) -> tuple[PlannedLibrary, ...]:
    """A worker may reach what this machine cannot, and otherwise reports it."""
    try:
        return planned_libraries(run, build)
    except RvwheelsError:
        return ()


def with_libraries_ahead(run: Run, ordered: Sequence[QueuedBuild]) -> list[QueuedBuild]:
    """An entry for each library that this machine does not hold, before the builds that wait for it."""
    ahead: dict[str, QueuedBuild] = {}
    builds = []
    for queued in ordered:
        libraries = [] if run.options.no_cache else _lacking(run, queued.build)
        for library in libraries:
            after = tuple(each.label for each in library.needs if each in libraries)
            own = QueuedBuild(replace(queued.build, only_library=library.label), after=after)
            earlier = ahead.get(library.label, own)
            ahead[library.label] = replace(earlier, urgency=max(earlier.urgency, queued.urgency))
        builds.append(replace(queued, after=(*queued.after, *(library.label for library in libraries))))
    return [*ahead.values(), *builds]


def _lacking(run: Run, build: PlannedBuild) -> list[PlannedLibrary]:
    return [
        each for each in libraries_if_known(run, build) if not entries_of(run.workspace.cache, [each.inputs])
    ]
