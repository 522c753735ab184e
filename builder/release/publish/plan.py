"""Deciding what to publish, from the wheelhouse, the recipes and the ledger. No target is asked yet."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version
from pydantic import ValidationError

from builder.errors import InputError, RvwheelsError
from builder.recipe.loading import MAX_PROBLEMS_SHOWN, find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import Record, record_path
from builder.release.ledger import Release, read_ledger, unserved
from builder.release.publish.copyleft import owed_sources
from builder.release.publish.wheels import PassedWheel, check_wheel, select_wheels, superseded
from builder.release.targets.target import LocalFile, PublicFile, VersionFiles, refuse_other_bytes
from builder.spec import Spec
from builder.wheel.metadata import metadata_field
from builder.workspace import Workspace


@dataclass(frozen=True)
class PublishOptions:
    wheelhouse: Path
    specs: Sequence[Spec] = ()
    partial: bool = False
    skip_incomplete: bool = False
    without_sources: str | None = None


@dataclass(frozen=True)
class Publication:
    """One version, checked and ready."""

    name: str
    version: str
    wheels: tuple[LocalFile, ...]
    sources: tuple[LocalFile, ...]
    facts: Release
    """What the ledger learns apart from the files."""


@dataclass(frozen=True)
class PublishPlan:
    publications: tuple[Publication, ...]
    left_out: tuple[str, ...]


class IncompleteError(InputError):
    """A version lacks the wheel for a Python."""


def plan_publications(workspace: Workspace, options: PublishOptions) -> PublishPlan:
    paths = select_wheels(options.wheelhouse, options.specs)
    replaced = superseded(paths)
    left_out = [f"{old.name}: {new.name} replaces it" for old, new in replaced.items()]
    problems: list[RvwheelsError] = []
    groups: dict[tuple[str, Version], list[PassedWheel]] = defaultdict(list)
    for path in (path for path in paths if path not in replaced):
        try:
            wheel = check_wheel(path)
            groups[canonicalize_name(wheel.record.name), Version(wheel.record.version)].append(wheel)
        except InputError as error:
            problems.append(error)
    _refuse(problems)
    pins = {key: _pin_of(workspace, *key) for key in groups}
    publications = []
    for key, wheels in sorted(groups.items()):
        try:
            publications.append(_publication(workspace, options, wheels, pins[key]))
        except RvwheelsError as error:
            # A dependency that was built first must not hold up the package that it was built for.
            incidental = pins[key] is None and any(pins.values()) and not options.specs
            if incidental or (options.skip_incomplete and isinstance(error, IncompleteError)):
                left_out.append(error.message + (" (it has no recipe)" if incidental else ""))
            else:
                problems.append(error)
    _refuse(problems)
    return PublishPlan(tuple(publications), tuple(left_out))


def _refuse(problems: Sequence[RvwheelsError]) -> None:
    if problems:
        shown = problems[:MAX_PROBLEMS_SHOWN]
        hints = dict.fromkeys(problem.hint for problem in shown if problem.hint)
        message = "\n".join([*(problem.message for problem in shown), "nothing was published"])
        raise type(problems[0])(message, "; ".join(hints) or None)


def _pin_of(workspace: Workspace, name: str, version: Version) -> PinnedRecipe | None:
    recipe = find_recipe(workspace.recipes, name)
    pinned = [text for text in recipe.versions if Version(text) == version] if recipe else []
    return recipe.at(pinned[0]) if recipe and pinned else None


def _built_from(wheel: PassedWheel) -> PinnedRecipe:
    record = wheel.record
    try:
        return PinnedRecipe.model_validate(
            record.inputs.recipe | {"name": record.name, "version": record.version}
        )
    except ValidationError as error:
        raise InputError(
            f"{record_path(wheel.item.path)}: its recipe cannot be read: {error.errors()[0]['msg']}",
            "publish with the release of rvwheels that built it",
        ) from error


def _publication(
    workspace: Workspace, options: PublishOptions, wheels: Sequence[PassedWheel], pin: PinnedRecipe | None
) -> Publication:
    built = _built_from(wheels[0])
    name, records = built.canonical_name, [wheel.record for wheel in wheels]
    ledger = read_ledger(workspace, name)
    version = ledger.spelling_of((pin or built).version)
    release = ledger.release(version)
    yanked = {file.filename: file.yank_reason for file in release.files}
    items = tuple(replace(wheel.item, yank_reason=yanked.get(wheel.item.filename)) for wheel in wheels)
    if not options.partial:
        _refuse_missing_pythons(workspace, pin or built, records, [*yanked, *(i.filename for i in items)])
    owed = [source for record in records for source in record.copyleft_sources]
    sources = owed_sources(options.wheelhouse, owed, release, options.without_sources)
    listed = {f.filename: PublicFile(f.url, f.sha256) for f in release.files if f.sha256}
    listed |= {f.filename: PublicFile(f.url, f.sha256) for f in release.sources}
    refuse_other_bytes(VersionFiles(name, version, sources.items + items), listed, f"packages/{name}.yaml")
    facts = Release(
        license=built.license or metadata_field(items[0].metadata, "License-Expression"),
        # Where a recipe pins the version, the site reads these from it, so that they can be corrected.
        comment=None if pin else built.notes,
        warning=None if pin else built.warning,
        patches=tuple(sorted({Path(p.filename).name for record in records for p in record.inputs.patches})),
        sources_withheld=sources.withheld,
    )
    return Publication(name, version, items, sources.items, facts)


def _refuse_missing_pythons(
    workspace: Workspace, recipe: PinnedRecipe, records: Sequence[Record], filenames: Sequence[str]
) -> None:
    """The image that built the wheels decides: `build --image debian` is complete with that image's set."""
    image = workspace.image_for(recipe, records[0].image.name if records[0].image else None)
    if missing := unserved(workspace.pythons_for(recipe, image), filenames):
        raise IncompleteError(
            f"{recipe.name} {recipe.version} has no wheel for {', '.join(missing)}",
            "build what is missing, or publish what there is with --partial",
        )
