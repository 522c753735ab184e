"""Deciding what to publish, from the wheelhouse, the recipes and the ledger. No target is asked yet."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from packaging.utils import canonicalize_version
from packaging.version import Version
from pydantic import ValidationError

from builder.errors import FailedError, InputError, NotReadyError, RvwheelsError
from builder.recipe.loading import MAX_PROBLEMS_SHOWN, find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import Comparison, Record, record_path
from builder.release.currency import current_recipe, difference_from
from builder.release.ledger import BuildFacts, Release, read_ledger, unserved
from builder.release.publish.build_facts import build_facts
from builder.release.publish.copyleft import owed_sources
from builder.release.publish.wheels import (
    PassedWheel,
    builder_of,
    check_wheel,
    select_wheels,
    subject_of,
    superseded,
)
from builder.release.rivals import are_rivals, made_alike, pythons_served
from builder.release.targets.target import LocalFile, PublicFile, VersionFiles, refuse_other_bytes
from builder.spec import Spec
from builder.wheel.project_facts import project_links, stated_license
from builder.workspace import Workspace


@dataclass(frozen=True)
class PublishOptions:
    wheelhouse: Path
    specs: Sequence[Spec] = ()
    partial: bool = False
    skip_incomplete: bool = False
    without_sources: str | None = None
    keep_going: bool = False
    wheels_required: bool = True


@dataclass(frozen=True)
class Publication:
    """One version, checked and ready."""

    name: str
    version: str
    wheels: tuple[LocalFile, ...]
    sources: tuple[LocalFile, ...]
    facts: Release
    """What the ledger learns apart from the files."""
    builds: Mapping[str, BuildFacts]
    """By the wheel's file name."""
    built_by: tuple[str, str]
    """The recipe and its version."""


@dataclass(frozen=True)
class Refusal:
    name: str
    version: str | None
    error: RvwheelsError
    is_final: bool
    """The same files would be refused again."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @classmethod
    def of(
        cls, name: str, version: str | None, error: RvwheelsError | OSError, checked: bool = False
    ) -> Self:
        """`checked` says that it passed every check, and failed on its way to the target."""
        if isinstance(error, OSError):
            error = NotReadyError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return cls(name, version, error, not checked and not isinstance(error, NotReadyError))


@dataclass(frozen=True)
class PublishPlan:
    publications: tuple[Publication, ...]
    left_out: tuple[str, ...]
    refused: tuple[Refusal, ...]
    """Empty without `keep_going`, where they are raised."""


class IncompleteError(InputError):
    """A version lacks the wheel for a Python."""


def plan_publications(workspace: Workspace, options: PublishOptions) -> PublishPlan:
    """All that one version's recipe has built is published together, or refused together."""
    groups: dict[tuple[str, Version | None], list[Path]] = defaultdict(list)
    for path in select_wheels(options.wheelhouse, options.specs, required=options.wheels_required):
        name, text = builder_of(path)
        groups[name, Version(text) if text else None].append(path)
    left_out: list[str] = []
    refused: list[Refusal] = []
    ready: dict[tuple[str, Version], tuple[list[list[PassedWheel]], PinnedRecipe | None]] = {}
    for (name, version), paths in groups.items():
        try:
            parts = []
            for own in _by_distribution(paths, name):
                replaced = superseded(own)
                left_out += [f"{old.name}: {new.name} replaces it" for old, new in replaced.items()]
                parts.append([check_wheel(path) for path in own if path not in replaced])
            assert version is not None  # or `check_wheel` had refused the file's name
            ready[name, version] = parts, _pin_of(workspace, name, version)
        except (RvwheelsError, OSError) as error:
            refused.append(Refusal.of(name, str(version) if version else None, error))
    some_have_recipes = any(pin for _parts, pin in ready.values())
    publications = []
    for (name, version), (parts, pin) in sorted(ready.items()):
        try:
            built_by = name, str(version)
            publications += [_publication(workspace, options, wheels, pin, built_by) for wheels in parts]
        except (RvwheelsError, OSError) as error:
            refusal = Refusal.of(name, str(version), error)
            # A dependency that was built first must not hold up the package that it was built for.
            incidental = pin is None and some_have_recipes and not options.specs and refusal.is_final
            if incidental or (options.skip_incomplete and isinstance(error, IncompleteError)):
                left_out.append(refusal.error.message + (" (it has no recipe)" if incidental else ""))
            else:
                refused.append(refusal)
    if not options.keep_going:
        _raise_refusals(refused)
    return PublishPlan(tuple(publications), tuple(left_out), tuple(refused))


def _by_distribution(paths: Sequence[Path], builder: str) -> list[list[Path]]:
    """The recipe's own comes last: once that is in the ledger, the version counts as released."""
    parts: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for path in paths:
        name, version = subject_of(path)
        parts[name, canonicalize_version(version or "")].append(path)
    return [parts[key] for key in sorted(parts, key=lambda key: (key[0] == builder, key))]


def _raise_refusals(refused: Sequence[Refusal]) -> None:
    if shown := [refusal.error for refusal in refused[:MAX_PROBLEMS_SHOWN]]:
        hints = dict.fromkeys(error.hint for error in shown if error.hint)
        message = "\n".join([*(error.message for error in shown), "nothing was published"])
        kind = next((k for k in (InputError, NotReadyError) if isinstance(shown[0], k)), FailedError)
        raise kind(message, "; ".join(hints) or None)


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
    workspace: Workspace,
    options: PublishOptions,
    wheels: Sequence[PassedWheel],
    pin: PinnedRecipe | None,
    built_by: tuple[str, str],
) -> Publication:
    built = _built_from(wheels[0])
    name, records = built.canonical_name, [wheel.record for wheel in wheels]
    ledger = read_ledger(workspace, name)
    version = ledger.spelling_of((pin if pin and name == built_by[0] else built).version)
    release = ledger.release(version)
    yanked = {file.filename: file.yank_reason for file in release.files}
    items = tuple(replace(wheel.item, yank_reason=yanked.get(wheel.item.filename)) for wheel in wheels)
    _refuse_rivals(wheels)
    for wheel in wheels:
        if wheel.item.filename not in yanked:
            _refuse_stale(workspace, wheel, built_by)
    if not options.partial:
        _refuse_missing_pythons(workspace, pin or built, records, [*yanked, *(i.filename for i in items)])
    owed = [source for record in records for source in record.copyleft_sources]
    reasons = (pin or built).licenses.withheld_sources
    sources = owed_sources(options.wheelhouse, owed, release, reasons, options.without_sources)
    listed = {f.filename: PublicFile(f.url, f.sha256) for f in release.files if f.sha256}
    listed |= {f.filename: PublicFile(f.url, f.sha256) for f in release.sources}
    refuse_other_bytes(VersionFiles(name, version, sources.items + items), listed, f"packages/{name}.yaml")
    facts = Release(
        license=built.license or stated_license(items[0].metadata),
        links=project_links(items[0].metadata),
        # Where a recipe pins the version, the site reads these from it, so that they can be corrected.
        comment=None if pin else built.notes,
        warning=None if pin else built.warning,
        patches=tuple(sorted({Path(p.filename).name for record in records for p in record.inputs.patches})),
        sources_withheld=sources.withheld,
    )
    builds = {wheel.item.filename: build_facts(wheel.record, wheel.item.metadata) for wheel in wheels}
    return Publication(name, version, items, sources.items, facts, builds, built_by)


def _refuse_rivals(wheels: Sequence[PassedWheel]) -> None:
    """Those that `superseded` leaves: of one age, or with an older one that serves more Pythons."""
    for one, other in itertools.combinations(wheels, 2):
        names = one.item.filename, other.item.filename
        is_alike = made_alike(one.record, other.record)
        if are_rivals(*names) and (not is_alike or pythons_served(names[0]) == pythons_served(names[1])):
            raise InputError(
                f"{one.item.path} and {names[1]} serve the same Python", "remove the one that is out of date"
            )


def _refuse_stale(workspace: Workspace, wheel: PassedWheel, built_by: tuple[str, str]) -> None:
    """A build that failed, or was never run, leaves the wheel of an earlier one in the wheelhouse."""
    built = _built_from(wheel).model_copy(update={"name": built_by[0], "version": built_by[1]})
    # With no recipe to compare, as in another workspace, the record is all that is known.
    today = current_recipe(workspace, wheel.record, built)
    if today and (difference := difference_from(workspace, wheel.record, built, today)):
        raise InputError(f"{wheel.item.path} was built {difference}", "build it again")


def _refuse_missing_pythons(
    workspace: Workspace, recipe: PinnedRecipe, records: Sequence[Record], filenames: Sequence[str]
) -> None:
    """The image that built the wheels decides: `build --image debian` is complete with that image's set.

    One that only stood in does not, or a registry's outage would shrink a release.
    """
    first = records[0]
    chosen = first.image.name if first.image and not first.image_stood_in else None
    wanted = workspace.pythons_for(recipe, workspace.image_for(recipe, chosen))
    if not workspace.named_pythons(recipe):
        optional = (first.comparison or Comparison()).optional_pythons
        wanted = tuple(python for python in wanted if python not in optional)
    if missing := unserved(wanted, filenames):
        hint = "build what is missing, or publish what there is with --partial"
        if first.image_stood_in:
            hint += '; debian only stood in, so set "image" to it if you mean to stay there'
        raise IncompleteError(
            f"{recipe.name} {recipe.version} has no wheel for {', '.join(missing)}",
            hint,
        )
