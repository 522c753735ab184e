"""From the flags, or from the records, to the images and commits that are to be searched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from builder.bisect.registry import Registry, names_a_registry, repository_of
from builder.bisect.timeline import (
    SOURCE,
    Commits,
    Timeline,
    pinned_commits,
    repositories_of,
    resolve_end,
    timeline_between,
)
from builder.containers.images.names import reference_of
from builder.errors import InputError
from builder.history.indexing import open_history
from builder.history.queries import Breakage, find_breakage
from builder.image_kinds import kind_of
from builder.pipeline.events import Message
from builder.pipeline.plan import Options, plan_build
from builder.pipeline.run import Run
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe, Recipe
from builder.record import ImageUsed, Record
from builder.sources.http import without_secrets
from builder.spec import Spec
from builder.workspace import Workspace

_GIVE_ENDS = "give --good REF and --bad REF, or --images A,B,…"


@dataclass(frozen=True)
class Question:
    """The flags of `bisect`."""

    spec: Spec
    good: tuple[str, ...] = ()
    bad: tuple[str, ...] = ()
    images: tuple[str, ...] | None = None
    registry: str | None = None
    since: date | None = None
    until: date | None = None
    image: str | None = None
    python: str | None = None
    test: str | None = None
    repeat: int = 1
    reproduce: bool = False

    def __post_init__(self) -> None:
        if self.images is not None and self.asks_registry:
            raise InputError("--images excludes --registry, --since and --until", "give only one series")
        if self.image and (self.images is not None or self.registry):
            raise InputError("--image excludes --images and --registry", "give one image, or a series")
        if self.images is not None and not 2 <= len(set(self.images)) == len(self.images):
            raise InputError("--images needs two or more images, each once", "list them oldest first")
        if self.since and self.until and self.since > self.until:
            raise InputError(f"--since {self.since} is after --until {self.until}")
        if self.test is not None and not self.test.strip():
            raise InputError("--test is empty", "give a command, or leave it out for the recipe's tests")
        if self.reproduce and (self.good or self.images or self.asks_registry):
            raise InputError("--reproduce builds one point", "name it with --bad and --image alone")

    @property
    def asks_registry(self) -> bool:
        return bool(self.registry or self.since or self.until)


@dataclass(frozen=True)
class Case:
    recipe: PinnedRecipe
    python: str
    images: tuple[str, ...]
    """Oldest first. A single one leaves no images to search."""
    timeline: Timeline

    @property
    def bad(self) -> Commits:
        return self.timeline.state(len(self.timeline.changes))


def case_of(run: Run, question: Question) -> Case:
    recipe = find_recipe(run.workspace.recipes, question.spec.name)
    if recipe is None:
        name = question.spec.name
        raise InputError(
            f"{name} has no recipe in {run.workspace.recipes}", f"`rvwheels new {name}` writes one"
        )
    versions = question.spec.select(recipe.versions)
    if question.good or question.bad or question.images or question.asks_registry or question.reproduce:
        case = _from_flags(run.workspace, question, recipe.at(versions[-1]))
    else:
        case = _from_records(run, question, recipe, versions)
    for image in case.images:
        plan_build(run.workspace, case.recipe, Options((case.python,), image))
    if question.test is None:
        return case
    test = case.recipe.test.model_copy(update={"run": question.test})
    return replace(case, recipe=case.recipe.model_copy(update={"test": test}))


def check_skips(case: Case, skips: Sequence[str]) -> None:
    ids = [change.commit.id for change in case.timeline.changes]
    for text in skips:
        if text not in case.images and (len(text) < 7 or not any(commit.startswith(text) for commit in ids)):
            raise InputError(
                f'--skip "{text}" is none of the images or commits to search',
                "give an image's whole reference, or seven or more digits of a commit's id",
            )


def _from_flags(workspace: Workspace, question: Question, recipe: PinnedRecipe) -> Case:
    image = workspace.image_for(recipe, question.image)
    images = question.images or (image,)
    if question.asks_registry:
        registry = Registry(reference_of(question.registry or image, workspace.settings))
        images = tuple(registry.images(question.since, question.until))
        if len(images) < 2:
            raise InputError(
                f"{registry.repository} has {'only one dated tag' if images else 'no dated tag'} to search",
                "widen --since and --until, or list the images with --images",
            )
    bad = resolve_end(workspace, recipe, "--bad", question.bad)
    good = bad if question.reproduce else resolve_end(workspace, recipe, "--good", question.good)
    if good == bad and len(images) == 1 and not question.reproduce:
        raise InputError(
            "the good and the bad end are the same commits", "an end that is not given is the recipe's pin"
        )
    python = (
        question.python or workspace.pythons_for(recipe, image if question.asks_registry else images[-1])[0]
    )
    return Case(recipe, python, images, timeline_between(workspace, recipe, good, bad))


def _from_records(run: Run, question: Question, recipe: Recipe, versions: list[str]) -> Case:
    breakage = _breakage(run.workspace, question, versions)
    passing, failing = breakage.last_passing, breakage.first_failing
    run.report(
        Message(
            f"{failing.name} on {failing.python} last passed in run {passing.run} ({passing.version}), "
            f"and first failed in run {failing.run} ({failing.version})"
        )
    )
    pinned = recipe.at(failing.version)
    bad = {**pinned_commits(pinned), **_commits_of(failing, pinned)}
    good = {**bad, **_commits_of(passing, pinned)}
    images = (question.image,) if question.image else _images_of(run, pinned, passing.image, failing.image)
    if good == bad and len(images) == 1:
        raise InputError(
            f"there are no images or commits to search between those runs; {_differences(breakage)}",
            _GIVE_ENDS,
        )
    return Case(pinned, failing.python, images, timeline_between(run.workspace, pinned, good, bad))


def _breakage(workspace: Workspace, question: Question, versions: list[str]) -> Breakage:
    # Across versions first: a new version that has never passed broke somewhere after the one before it.
    with open_history(workspace) as history:
        for version in (None, *reversed(versions)):
            found = find_breakage(history, question.spec.name, version, question.python)
            if found and found.first_failing.version in versions:
                return found
    raise InputError(f"no record shows that {question.spec} passed once and fails now", _GIVE_ENDS)


def _commits_of(record: Record, recipe: PinnedRecipe) -> Commits:
    origins = {SOURCE: record.inputs.source, **record.inputs.resources}
    return {
        key: origin.commit
        for key, url in repositories_of(recipe).items()
        if (origin := origins.get(key)) and origin.commit and origin.url == without_secrets(url)
    }


def _images_of(
    run: Run, recipe: PinnedRecipe, old: ImageUsed | None, new: ImageUsed | None
) -> tuple[str, ...]:
    if new is None:
        return (run.workspace.image_for(recipe),)
    if old is None or not (old.digest and new.digest) or old.digest == new.digest:
        is_current = (
            kind_of(new.name).is_built_in or reference_of(new.name, run.workspace.settings) == new.reference
        )
        return (new.name if is_current else new.reference or new.name,)
    oldest, newest = _findable(run, old), _findable(run, new)
    if oldest is None or newest is None:
        run.report(Message("the image changed between those runs, but the engine no longer has both"))
        return (newest or oldest or new.name,)
    between = []
    if names_a_registry(old.reference) and repository_of(old.reference) == repository_of(new.reference):
        between = Registry(new.reference).images_between(old.digest, new.digest)
    return tuple(dict.fromkeys([oldest, *between, newest]))


def _findable(run: Run, used: ImageUsed) -> str | None:
    """A name for the very image of a record, though its tag may have moved since."""
    if "@" in used.reference or names_a_registry(used.reference):
        return f"{repository_of(used.reference)}@{used.digest}"
    engine = run.engine.open()
    image_id = engine.image_id(used.digest)
    is_current = image_id and image_id == engine.image_id(reference_of(used.name, run.workspace.settings))
    return used.name if is_current else image_id


def _differences(breakage: Breakage) -> str:
    old, new = breakage.last_passing, breakage.first_failing
    parts = ("source", "resources", "patches", "recipe", "rvwheels")
    changed = [part for part in parts if getattr(old.inputs, part) != getattr(new.inputs, part)]
    changed += ["image"] if old.image != new.image else []
    before = {pin.name: pin.version for pin in old.requirements}
    changed += [
        f"{pin.name} {before[pin.name]} -> {pin.version}"
        for pin in new.requirements
        if before.get(pin.name, pin.version) != pin.version
    ]
    return f"what changed: {', '.join(changed)}" if changed else "they record the same inputs"
