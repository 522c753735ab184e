"""`--image auto`: finding out when the built-in image must stand in for the official one."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from builder.cache import key_of
from builder.containers.images.names import reference_of
from builder.errors import CannotPullError, LackingPackagesError, RvwheelsError
from builder.image_kinds import DEBIAN, MANYLINUX
from builder.pipeline.events import Log, Message
from builder.pipeline.forecast import why_needless
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.sources.libraries import system_packages_of
from builder.store.entries import NoteEntry

_TRUSTED_SECONDS = 3600
_QUICK_REFUSAL_SECONDS = 15
"""A registry that says no at once is asked by every run. One that keeps silent would hold each of them up."""

Rehearsal = Callable[[Run], bool]
"""Plans the run's work, and tells whether any of it needs the image that `auto` means."""


@dataclass(frozen=True)
class _Pull:
    at: float
    problem: str | None = None


def with_reachable_image(run: Run, is_needed: Rehearsal) -> Run:
    """The run, with `auto` meaning the built-in image if the official one cannot be pulled.

    The two have other Pythons, so this comes before the real planning.
    """
    workspace = run.workspace
    is_named_for_all = run.options.image or "image" in workspace.overridden
    if is_named_for_all and not workspace.is_auto(None, run.options.image):
        return run
    if problem := _why_unreachable(run, is_needed):
        run.report(Message(f"using the debian image: {problem}"))
        return replace(run, workspace=replace(workspace, auto_image=DEBIAN.name))
    return run


def needs_auto_image(run: Run, builds: Iterable[PlannedBuild]) -> bool:
    return any(build.is_auto and not why_needless(run.workspace, build, run.options) for build in builds)


def _why_unreachable(run: Run, is_needed: Rehearsal) -> str | None:
    reference = reference_of(MANYLINUX.name, run.workspace.settings)
    earlier = run.store.get(NoteEntry.PULL, reference, _Pull)
    is_answered = earlier is not None and time.time() - earlier.at < _TRUSTED_SECONDS
    known_problem = earlier.problem if earlier and is_answered else None
    if (is_answered or run.options.is_dry_run) and not known_problem:
        return None
    with suppress(RvwheelsError):  # the real planning or the build meets it again, and reports it
        if is_needed(replace(run, report=lambda _: None)):
            return known_problem or _try_to_pull(run, reference)
    return None


def _try_to_pull(run: Run, reference: str) -> str | None:
    """Returns why it failed."""
    start, problem = time.time(), None
    try:
        run.engine.image(MANYLINUX.name, reference)
    except CannotPullError as error:
        problem = error.message
    if problem is None or time.time() - start > _QUICK_REFUSAL_SECONDS:
        run.store.put(NoteEntry.PULL, reference, _Pull(time.time(), problem))
    return problem


def with_its_packages(run: Run, build: PlannedBuild) -> PlannedBuild:
    """The build, moved to the built-in image if only that can install its system packages."""
    if build.can_move and (lacking := _lacking_packages(run, build)):
        reason = f"{MANYLINUX.name} has no package {', '.join(lacking)}"
        run.report(Message(f"{build.label}: using the debian image: {reason}"))
        return build.moved(run.workspace)
    return build


def _lacking_packages(run: Run, build: PlannedBuild) -> tuple[str, ...]:
    sections = [
        system_packages_of(build.recipe, build.libraries(run.workspace)),
        build.recipe.test.system_packages,
    ]
    wanted = [section for section in sections if section.dnf]
    if not wanted or not all(section.apt for section in wanted):
        return ()
    key = key_of(build.reference, wanted)
    lacking = run.store.get(NoteEntry.LACKING, key, tuple[str, ...])
    if lacking is None:
        with suppress(RvwheelsError):  # the build meets it again, and has it in its log
            lacking = _try_to_install(run, build)
            run.store.put(NoteEntry.LACKING, key, lacking)
    return lacking or ()


def _try_to_install(run: Run, build: PlannedBuild) -> tuple[str, ...]:
    """The build then finds the layers made."""
    from builder.pipeline.steps.prepare import get_images

    try:
        get_images(run, build, Log(build.label, (), run.report))
    except LackingPackagesError as error:
        return error.names
    return ()
