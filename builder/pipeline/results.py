"""Finished results: keyed by all that went into them, and delivered again in place of a build."""

import importlib.metadata
import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from builder import __version__
from builder.cache import key_of, lock_for, rvwheels_key
from builder.containers.images.names import is_fixed
from builder.disk import replacing, write_atomically
from builder.pipeline.events import JobResult
from builder.pipeline.plan import Job, PlannedBuild
from builder.pipeline.recorder import Recorder, still_open
from builder.pipeline.run import Run
from builder.pipeline.stock import still_holds
from builder.recipe.model import PinnedRecipe
from builder.record import Acceleration, ImageUsed, Inputs, Record, record_path, write_record
from builder.release.recorded_recipe import recorded_recipe
from builder.release.wheelhouse import deliver, passed_record
from builder.sources.index.settings import fingerprint_of
from builder.sources.installers import installer_settings
from builder.sources.tree import Sources
from builder.waiting import tell_once
from builder.wheel.further import are_of_one_job, further_key, further_names, served_by_all

_NOT_IN_THE_BYTES = {"notes", "deprecated", "warning", "pythons", "image", "limits", "audit", "test"}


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


def inputs_of(run: Run, build: PlannedBuild, sources: Sources) -> Inputs:
    recipe = recorded_recipe(build.recipe)
    return Inputs(
        recipe=recipe.fields,
        withheld=recipe.withheld,
        source=sources.origin,
        source_state=sources.state,
        resources=sources.resources,
        patches=sources.patches,
        source_date_epoch=sources.epoch,
        build_tag=run.options.build_tag,
        config_settings=build.config_settings,
        rvwheels=__version__,
    )


def build_key(run: Run, inputs: Inputs, platform: Platform, job: Job) -> str:
    """Resolved requirements are not in it: the result holds them, and they stand until `--force`."""
    recipe = {name: value for name, value in inputs.recipe.items() if name not in _NOT_IN_THE_BYTES}
    licenses = recipe.get("licenses", {})
    recipe["licenses"] = {name: value for name, value in licenses.items() if name != "withheld-sources"}
    tools = [importlib.metadata.version(name) for name in ("auditwheel", "patchelf", "cibuildwheel")]
    indexes = (run.workspace.settings.extra_indexes, fingerprint_of(installer_settings()))
    given = inputs.model_dump(exclude={"key", "build_key", "recipe"})
    return key_of(
        recipe,
        given,
        platform,
        job.python,
        indexes,
        bool(run.options.trial),
        tools,
        rvwheels_key(),
    )


def result_key(run: Run, inputs: Inputs, platform: Platform, job: Job) -> str:
    """What decides the wheel's bytes, and what decides whether it passes."""
    test, audit = inputs.recipe.get("test", {}), inputs.recipe.get("audit", {})
    machine = run.workspace.test_machine_for(
        PinnedRecipe.model_validate(inputs.recipe), run.options.test_machine
    )
    return key_of(build_key(run, inputs, platform, job), test, audit, machine)


def _platform_file(run: Run, build: PlannedBuild) -> Path:
    key = key_of(build.reference, run.accel, build.pythons, build.recipe.system_packages)
    return run.workspace.cache / "results" / f"platform-{key[:16]}.json"


def remembered_platform(run: Run, build: PlannedBuild) -> Platform | None:
    """What the machine said last time, so that a run with nothing to do needs no engine."""
    with suppress(OSError, ValueError, TypeError):
        if is_fixed(build.reference):
            return Platform(**json.loads(_platform_file(run, build).read_bytes()))
    return None


def remember_platform(run: Run, build: PlannedBuild, platform: Platform) -> None:
    write_atomically(_platform_file(run, build), json.dumps(vars(platform)))


def forget_platforms(cache: Path) -> None:
    for file in (cache / "results").glob("platform-*.json"):
        file.unlink(missing_ok=True)


def find_result(run: Run, build: PlannedBuild, key: str) -> dict[Path, Record] | None:
    """The package's own wheel, and then those of `build.also`."""
    found = {}
    for each in (key, *(further_key(key, name) for name in further_names(build.recipe))):
        wheel = next((run.workspace.cache / "results" / each).glob("*.whl"), None)
        if not wheel or not (record := passed_record(wheel)):
            return None
        found[wheel] = record
    served, records = set(served_by_all(found, build.pythons)), list(found.values())
    if not are_of_one_job(records) or not served <= {test.python for test in records[0].tested}:
        return None
    if not still_holds(run.workspace, run.options, build, records[0]):
        return None
    for wheel in found:
        wheel.parent.touch()  # `cache prune` goes by last use
    return found


def store_result(cache: Path, wheel: Path, record: Record) -> None:
    entry = cache / "results" / record.inputs.key
    with lock_for(entry):
        shutil.rmtree(entry, ignore_errors=True)
        with replacing(entry) as partial:
            partial.mkdir()
            shutil.copyfile(wheel, partial / wheel.name)
            write_record(record_path(partial / wheel.name), record)


def forget_result(cache: Path, record: Record) -> None:
    if not record.inputs.key.isalnum():  # a record may come from anywhere
        return
    entry = cache / "results" / record.inputs.key
    with lock_for(entry):
        shutil.rmtree(entry, ignore_errors=True)


def reuse_results(
    run: Run,
    build: PlannedBuild,
    recorders: Sequence[Recorder],
    inputs: Inputs,
    platform: Platform,
    *,
    is_remembered: bool = False,
) -> list[JobResult]:
    """Give each job its key, and end those that a finished result answers.

    A platform that `is_remembered` from an earlier run may have had security updates since.
    """
    reused = []
    for recorder in (each for each in recorders if each.is_open):
        key = result_key(run, inputs, platform, recorder.job)
        keys = {"key": key, "build_key": build_key(run, inputs, platform, recorder.job)}
        recorder.add(inputs.model_copy(update=keys))
        if run.options.force or run.options.no_cache or not (found := find_result(run, build, key)):
            continue
        if is_remembered and may_lack_updates(build, platform, found.values()):
            continue
        found = {wheel: _with_copyleft_sources(run, record) for wheel, record in found.items()}
        delivered = [deliver(wheel, record, run.folder_for(record)) for wheel, record in found.items()]
        wheel, stored = next(iter(found.items()))
        recorder.log.line(f"nothing has changed since run {stored.run}")
        recorder.take_build_from(stored)
        recorder.add(
            *stored.findings, *stored.differences, *stored.tested, *stored.copyleft_sources, *stored.outputs
        )
        served = served_by_all(found, build.pythons)
        recorder.answer_for(served)
        reused.append(recorder.close(recorder.ended("cached"), delivered))
        for other in still_open(recorders):
            if set(other.job.serves) <= set(served):
                other.skip(f"{wheel.name} serves it")
    return reused


def may_lack_updates(build: PlannedBuild, platform: Platform, records: Iterable[Record]) -> bool:
    """Whether a cached wheel may hold an outdated system package. For any other wheel, no server is asked."""
    if not (build.recipe.system_packages.installs_any or any(record.bundled for record in records)):
        return False
    from builder.containers.images.checks import may_have_updates

    return may_have_updates(build.image, platform.checked, tell_once)


def _with_copyleft_sources(run: Run, record: Record) -> Record:
    """The result may go to a wheelhouse that lacks them, and one that could not be had may be there now."""
    folder, owed = run.folder_for(record) / "sources", record.copyleft_sources
    present = ((folder / each.package / file.filename).is_file() for each in owed for file in each.files)
    if all(source.files for source in owed) and all(present):
        return record
    from builder.sources.copyleft import collect_copyleft_sources

    found = collect_copyleft_sources(record.bundled, run.workspace.cache, folder)
    return record.model_copy(update={"copyleft_sources": found})
