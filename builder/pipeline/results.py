"""Stored results: keyed by all that went into them, and delivered again in place of a build."""

import importlib.metadata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from builder import __version__
from builder.cache import key_of
from builder.containers.images.names import is_fixed
from builder.pipeline.events import JobResult
from builder.pipeline.library_plan import PlannedLibrary, plan_libraries
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.recorder import Recorder, still_open
from builder.pipeline.run import Run
from builder.pipeline.stock import still_holds
from builder.recipe.model import PinnedRecipe
from builder.record import Acceleration, ImageUsed, Inputs, Record, TestLevel
from builder.release.recorded_recipe import recorded_recipe
from builder.release.wheelhouse import deliver, objection
from builder.sources.index.settings import fingerprint_of
from builder.sources.installers import installer_settings
from builder.sources.libraries import system_packages_of
from builder.sources.tree import Sources, fetch_sources
from builder.store.code import building_code, judging_code
from builder.store.entries import NoteEntry, WheelEntry
from builder.waiting import tell_once
from builder.wheel.further import are_of_one_job, further_key, further_names, served_by_all

_NOT_IN_THE_BYTES = {"notes", "deprecated", "warning", "pythons", "image", "limits", "audit", "test"}
_TOOLS = ("auditwheel", "patchelf", "cibuildwheel")


@dataclass(frozen=True)
class Platform:
    """The part of a key that only the machine can tell."""

    digest: str
    acceleration: str
    packages: str = ""
    checked: str = field(default="", compare=False, repr=False)
    """When `packages` was current. It is no part of the key."""

    @classmethod
    def of(cls, image: ImageUsed, acceleration: Acceleration) -> "Platform":
        return cls(image.digest, f"{acceleration.used} {acceleration.twin}", image.packages, image.checked)


def sources_of(run: Run, build: PlannedBuild) -> Sources:
    sources = fetch_sources(build.recipe, run.workspace, run.options.trial)
    if "version" in build.unsure_of:
        return replace(sources, env={})  # or setuptools-scm would be told the guess
    return sources


def planned_libraries(run: Run, build: PlannedBuild) -> tuple[PlannedLibrary, ...]:
    return plan_libraries(run.workspace, build.libraries(run.workspace))


def inputs_of(run: Run, build: PlannedBuild, sources: Sources) -> Inputs:
    recipe = recorded_recipe(build.recipe)
    return Inputs(
        recipe=recipe.fields,
        withheld=recipe.withheld,
        source=sources.origin,
        source_state=sources.state,
        resources=sources.resources,
        libraries=tuple(library.inputs for library in planned_libraries(run, build)),
        patches=sources.patches,
        source_date_epoch=sources.epoch,
        build_tag=run.options.build_tag,
        config_settings=build.config_settings,
        rvwheels=__version__,
    )


def build_key(run: Run, inputs: Inputs, platform: Platform, job: Job) -> str:
    """What decides the wheel's bytes.

    Resolved requirements are not in it: the result holds them, and they stand until `--force`.
    """
    recipe = {name: value for name, value in inputs.recipe.items() if name not in _NOT_IN_THE_BYTES}
    recipe["licenses"] = dict(recipe.get("licenses", {}))
    recipe["licenses"].pop("withheld-sources", None)
    return key_of(
        {
            "recipe": recipe,
            "sources and flags": inputs.model_dump(exclude={"key", "build_key", "recipe", "libraries"}),
            "libraries": [library.key for library in inputs.libraries],
            "platform": platform,
            "python": job.python,
            "indexes": (run.workspace.settings.extra_indexes, fingerprint_of(installer_settings())),
            "is a trial": bool(run.options.trial),
            "tools": list(map(importlib.metadata.version, _TOOLS)),
            "code": building_code(),
        }
    )


def result_key(run: Run, inputs: Inputs, platform: Platform, job: Job, level: TestLevel | None = None) -> str:
    """What decides the wheel's bytes, and what decides whether it passes."""
    recipe = PinnedRecipe.model_validate(inputs.recipe)
    return key_of(
        {
            "wheel": build_key(run, inputs, platform, job),
            "test": inputs.recipe.get("test", {}),
            "audit": inputs.recipe.get("audit", {}),
            "level": level or run.test_level,
            "machine": run.workspace.test_machine_for(recipe, run.options.test_machine),
            "code": judging_code(),
        }
    )


def give_keys(run: Run, recorder: Recorder, inputs: Inputs, platform: Platform) -> None:
    keys = {
        "key": result_key(run, inputs, platform, recorder.job),
        "build_key": build_key(run, inputs, platform, recorder.job),
    }
    recorder.add(inputs.model_copy(update=keys))


def _platform_key(run: Run, build: PlannedBuild) -> str:
    packages = system_packages_of(build.recipe, build.libraries(run.workspace))
    return key_of(build.reference, run.accel, build.pythons, packages)


def remembered_platform(run: Run, build: PlannedBuild) -> Platform | None:
    """What the machine said last time. A tag may have moved since, so only a fixed reference counts."""
    if not is_fixed(build.reference):
        return None
    return run.store.get(NoteEntry.PLATFORM, _platform_key(run, build), Platform)


def remember_platform(run: Run, build: PlannedBuild, platform: Platform) -> None:
    run.store.put(NoteEntry.PLATFORM, _platform_key(run, build), platform)


def find_result(run: Run, build: PlannedBuild, key: str) -> dict[Path, Record] | None:
    """The package's own wheel, and then those of `build.also`."""
    further_keys = [further_key(key, name) for name in further_names(build.recipe)]
    found = {}
    for each in (key, *further_keys):
        stored = run.store.get_wheel(WheelEntry.PASSED, each)
        # The store has checked the file against this hash.
        if stored is None or objection(stored.record, stored.path.name, stored.record.outputs[0].sha256):
            return None
        found[stored.path] = stored.record
    records = list(found.values())
    tested = {test.python for test in records[0].tested}
    if not are_of_one_job(records) or not tested.issuperset(served_by_all(found, build.pythons)):
        return None
    if not still_holds(run.workspace, run.options, build, records[0]):
        return None
    return found


def reuse_results(
    run: Run,
    build: PlannedBuild,
    recorders: Sequence[Recorder],
    inputs: Inputs,
    platform: Platform,
    *,
    is_remembered: bool = False,
) -> list[JobResult]:
    """Give each job its keys, and end those that a stored result answers.

    A platform that `is_remembered` from an earlier run may have had security updates since.
    """
    reused = []
    for recorder in recorders:
        if not recorder.is_open:
            continue
        give_keys(run, recorder, inputs, platform)
        # A wheel that has passed all its tests has passed the smoke tests too.
        found = find_result(run, build, result_key(run, inputs, platform, recorder.job, "suite"))
        if not found and run.test_level == "smoke":
            found = find_result(run, build, recorder.record.inputs.key)
        if not found or (is_remembered and may_lack_updates(build, platform, found.values())):
            continue
        result = _deliver_again(run, build, recorder, found)
        reused.append(result)
        for other in still_open(recorders):
            if set(other.job.serves) <= set(result.pythons):
                other.skip(f"{result.wheels[0].name} supports it")
    return reused


def _deliver_again(run: Run, build: PlannedBuild, recorder: Recorder, found: dict[Path, Record]) -> JobResult:
    records, delivered = [], []
    for wheel, record in found.items():
        records.append(_with_copyleft_sources(run, _as_planned_here(record, recorder.record)))
        delivered.append(deliver(wheel, records[-1], run.folder_for(record)))
    own = records[0]
    recorder.log.line(f"nothing has changed since run {own.run}")
    recorder.take_build_from(own)
    recorder.add(*own.findings, *own.differences, *own.tested, *own.copyleft_sources, *own.outputs)
    if own.comparison:
        recorder.add(own.comparison)
    recorder.answer_for(served_by_all(found, build.pythons))
    return recorder.close(recorder.ended("cached"), delivered)


def _as_planned_here(stored: Record, planned: Record) -> Record:
    """The stored record with this build's origins, since another workspace may have stored it."""
    inputs = stored.inputs.model_copy(update={"libraries": planned.inputs.libraries})
    return stored.model_copy(
        update={
            "recipe_origin": planned.recipe_origin,
            "image_stood_in": planned.image_stood_in,
            "inputs": inputs,
        }
    )


def may_lack_updates(build: PlannedBuild, platform: Platform, records: Iterable[Record]) -> bool:
    """Whether a cached wheel may hold an outdated system package. For any other wheel, no server is asked."""
    if not (build.recipe.system_packages.installs_any or any(record.bundled for record in records)):
        return False
    from builder.containers.images.checks import may_have_updates

    return may_have_updates(build.image, platform.checked, tell_once)


def _with_copyleft_sources(run: Run, record: Record) -> Record:
    """The result may go to a wheelhouse that lacks them, and one that could not be had may be there now."""
    folder = run.folder_for(record) / "sources"
    if _has_all_sources(record, folder):
        return record
    from builder.sources.copyleft import collect_copyleft_sources

    found = collect_copyleft_sources(record.bundled, run.workspace.cache, folder)
    return record.model_copy(update={"copyleft_sources": found})


def _has_all_sources(record: Record, folder: Path) -> bool:
    for source in record.copyleft_sources:
        paths = [folder / source.package / file.filename for file in source.files]
        if not paths or not all(map(Path.is_file, paths)):
            return False
    return True
