"""`rvwheels verify`: building a delivered wheel again from its record, with no cache."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.utils import canonicalize_name

from builder.containers.images.names import reference_of
from builder.containers.twin.table import twin_table
from builder.disk import listed, sha256_of
from builder.errors import InputError
from builder.image_kinds import AUTO, kind_of
from builder.pipeline.application import ApplicationVersions
from builder.pipeline.build import run_build
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.recalled import recalled_libraries, recalled_recipe, withheld_variables
from builder.pipeline.results import planned_libraries
from builder.pipeline.run import Run
from builder.pythons import serves
from builder.recipe.model import PinnedRecipe
from builder.record import Record, RustUsed
from builder.release.recorded_recipe import recorded_recipe
from builder.release.wheelhouse import Wheelhouse, passed_record
from builder.rust.choice import SYSTEM
from builder.sources.tree import fetch_sources
from builder.spec import Spec
from builder.wheel.difference import Difference, differences
from builder.workspace import Accel


@dataclass(frozen=True)
class Verdict:
    wheel: str
    status: str
    """`identical`, `different`, or `failed` if the rebuild gave no wheel."""
    sha256: str
    rebuilt_sha256: str | None = None
    differences: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()


def delivered(out: Path, spec: Spec, pythons: tuple[str, ...]) -> list[tuple[Path, Record]]:
    found = []
    for wheel in Wheelhouse(out).usable(spec.name):
        record = passed_record(wheel)
        is_for_these_pythons = not pythons or any(serves(wheel.name, python) for python in pythons)
        if record and spec.matches(record.version) and is_for_these_pythons:
            found.append((wheel, record))
    if not found:
        raise InputError(f"{out} holds no wheel of {spec} with a record that matches it", "build it first")
    return found


def verify(run: Run, wheel: Path, record: Record) -> Verdict:
    recipe = recalled_recipe(run.workspace, record)
    _check_withheld(recipe, record, wheel)
    _check_sources(run, recipe, record, wheel)
    build = _as_recorded(run, recipe, record, wheel)
    _check_libraries(run, build, record, wheel)
    at_hand = [*listed(run.out, "*.whl"), *listed(run.workspace.requirements, "*.whl")]
    with TemporaryDirectory() as out:
        options = replace(
            run.options,
            accel=run.options.accel or _accel_of(record),
            out=Path(out),
            no_cache=True,
            stores_results=False,
            build_tag=record.inputs.build_tag,
            pins=record.requirements,
            local_wheels=tuple(other for other in at_hand if other != wheel),
        )
        (result,) = run_build(replace(run, options=options, is_check=True), build)
        original = record.outputs[0].sha256
        if not result.wheels:
            return Verdict(wheel.name, "failed", original)
        again = next((each for each in result.wheels if _name_of(each) == record.name), result.wheels[0])
        rebuilt = sha256_of(again)
        if rebuilt == original:
            return Verdict(wheel.name, "identical", original, rebuilt)
        found = tuple(differences(wheel, again))
    return Verdict(
        wheel.name, "different", original, rebuilt, found, _other_conditions(record, result.record, found)
    )


def _as_recorded(run: Run, recipe: PinnedRecipe, record: Record, wheel: Path) -> PlannedBuild:
    assert record.image and record.acceleration
    image, reference = record.image.name, record.image.reference
    named = None if run.options.image == AUTO else run.options.image
    if named or kind_of(image).is_built_in:
        image = named or image
        reference = reference_of(image, run.workspace.settings)
    # A record that names no compilers is from a release that took only the oldest of each, and one that
    # names no layer from a release that took no updates.
    return PlannedBuild(
        recipe,
        image,
        reference,
        (record.python,),
        is_requirement=wheel.name.endswith("-any.whl"),  # nothing else delivers a pure wheel
        rust=record.rust or RustUsed(toolchain=recipe.build.rust or SYSTEM),
        gcc=record.acceleration.gcc or twin_table().gcc_major,
        layer=record.image.layer or None,
        takes_updates=bool(record.image.layer),
        application=ApplicationVersions.of(record),
        own_libraries=recalled_libraries(run.workspace, record),
    )


def _accel_of(record: Record) -> Accel:
    """An exact twin gives the bytes of an emulated or a native compiler, except for Rust."""
    if record.acceleration and record.acceleration.used == "compatible":
        return "compatible"
    has_rust = record.rust is not None or any(step.name == "rust" for step in record.steps)
    return "off" if has_rust else "exact"


def _name_of(wheel: Path) -> str:
    return canonicalize_name(wheel.name.partition("-")[0])


def _check_withheld(recipe: PinnedRecipe, record: Record, wheel: Path) -> None:
    if record.inputs.withheld in (None, recorded_recipe(recipe).withheld):
        return
    variables = withheld_variables(PinnedRecipe.model_validate(record.inputs.recipe))
    hint = f"set {', '.join(variables)} as for that build" if variables else "check out its recipe"
    raise InputError(f"{wheel.name} was built with values that its record withholds as possible tokens", hint)


def _check_sources(run: Run, recipe: PinnedRecipe, record: Record, wheel: Path) -> None:
    sources, then = fetch_sources(recipe, run.workspace), record.inputs
    if sources.patches != then.patches:
        raise InputError(
            f"{wheel.name} was built with other patches than the workspace has now", "check out those"
        )
    if then.source and (sources.origin.sha256, sources.origin.commit) != (
        then.source.sha256,
        then.source.commit,
    ):
        raise InputError(f"{wheel.name} was built from other files than its source folder has now")


def _check_libraries(run: Run, build: PlannedBuild, record: Record, wheel: Path) -> None:
    for library, then in zip(planned_libraries(run, build), record.inputs.libraries, strict=True):
        if (library.inputs.patches, library.inputs.source.sha256) != (then.patches, then.source.sha256):
            raise InputError(
                f"{wheel.name} was built with other patches or files of the {library.label}",
                "check out those",
            )


def _other_conditions(then: Record, now: Record, found: tuple[Difference, ...]) -> tuple[str, ...]:
    notes = [] if found else ["every member is the same; only the compression differs"]
    if then.image and now.image and then.image.digest != now.image.digest:
        notes.append(f"the image was {then.image.digest}, and is now {now.image.digest}")
    if then.image and now.image and then.image.packages not in ("", now.image.packages):
        notes.append("the image's packages have had updates, and the layer of that build is gone")
    for old, new in zip(then.inputs.libraries, now.inputs.libraries, strict=True):
        if old.source.debian != new.source.debian:
            notes.append(f"Debian's source was {old.source.debian}, and is now {new.source.debian}")
    if then.inputs.rvwheels != now.inputs.rvwheels:
        notes.append(f"rvwheels was {then.inputs.rvwheels}, and is now {now.inputs.rvwheels}")
    if then.rust and now.rust and then.rust.release != now.rust.release:
        notes.append(f"Rust was {then.rust.release}, and is now {now.rust.release}")
    if then.acceleration and now.acceleration and then.acceleration.used != now.acceleration.used:
        notes.append(f"the compiler was {then.acceleration.used}, and is now {now.acceleration.used}")
    return tuple(notes)
