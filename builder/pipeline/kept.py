"""Wheels as they were before their audit and tests, so that changing only those compiles nothing again."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.disk import replacing, sha256_of
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.stock import still_holds
from builder.record import FileHash, Record
from builder.store.entries import WheelEntry
from builder.wheel.further import FinishedWheel, are_of_one_job, further_key, further_names, further_record


@dataclass(frozen=True)
class KeptWheels:
    wheels: tuple[FinishedWheel, ...]
    record: Record
    """Of the job that compiled them, up to its audit."""


def keep_wheels(run: Run, wheels: Sequence[FinishedWheel], job: Record) -> None:
    for wheel in wheels:
        record = job if wheel == wheels[0] else further_record(job, wheel)
        output = FileHash(filename=wheel.path.name, sha256=sha256_of(wheel.path))
        record = record.model_copy(update={"outputs": (output,)})
        run.store.put_wheel(WheelEntry.UNTESTED, record.inputs.build_key, wheel.path, record)


def take_kept_wheels(run: Run, build: PlannedBuild, build_key: str, folder: Path) -> KeptWheels | None:
    """The package's own wheel and those of `build.also`, as copies in `folder`."""
    further_keys = [further_key(build_key, name) for name in further_names(build.recipe)]
    wheels, records = [], []
    for key in (build_key, *further_keys):
        stored = run.store.get_wheel(WheelEntry.UNTESTED, key, copy_to=folder)
        if stored is None:
            return None
        wheels.append(FinishedWheel(stored.path, stored.record.bundled))
        records.append(stored.record)
    if not are_of_one_job(records) or not still_holds(run.workspace, run.options, build, records[0]):
        return None
    return KeptWheels(tuple(wheels), records[0])


def rejected_folder(run: Run) -> Path:
    if run.executor != "local":
        return run.store.rejected
    return run.workspace.runs.with_name("rejected")  # a bisection's builds have their own `runs`


def set_aside(run: Run, wheel: Path) -> Path:
    """For a person to look into. It has no record, so nothing takes it for a wheel that passed."""
    target = rejected_folder(run) / wheel.name
    with replacing(target) as partial:
        shutil.copyfile(wheel, partial)
    return target
