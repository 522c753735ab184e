"""Wheels as they were before their audit and tests, so that changing only those compiles nothing again."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from builder.cache import lock_for
from builder.disk import replacing, sha256_of
from builder.errors import InputError
from builder.pipeline.plan import PlannedBuild
from builder.pipeline.run import Run
from builder.pipeline.stock import still_holds
from builder.record import FileHash, Record, read_record, write_record
from builder.wheel.further import FinishedWheel, are_of_one_job, further_key, further_names, further_record

_RECORD = "so-far.json"
"""Not named like a wheel's record: it shows no wheel to have passed."""


@dataclass(frozen=True)
class KeptWheels:
    wheels: tuple[FinishedWheel, ...]
    record: Record
    """Of the job that compiled them, up to its audit."""


def _entry(run: Run, build_key: str) -> Path:
    return run.workspace.cache / "results" / f"untested-{build_key}"


def keep_wheels(run: Run, wheels: Sequence[FinishedWheel], job: Record) -> None:
    if run.options.pins:  # `verify` must not replace what it checks
        return
    records = [job, *(further_record(job, wheel) for wheel in wheels[1:])]
    for wheel, record in zip(wheels, records, strict=True):
        output = FileHash(filename=wheel.path.name, sha256=sha256_of(wheel.path))
        entry = _entry(run, record.inputs.build_key)
        with lock_for(entry):
            shutil.rmtree(entry, ignore_errors=True)
            with replacing(entry) as partial:
                partial.mkdir()
                shutil.copyfile(wheel.path, partial / output.filename)
                write_record(partial / _RECORD, record.model_copy(update={"outputs": (output,)}))


def take_kept_wheels(run: Run, build: PlannedBuild, build_key: str, folder: Path) -> KeptWheels | None:
    """Copies in `folder`, so that no other run can swap a wheel between its test and its delivery."""
    if run.options.force or run.options.no_cache:
        return None
    wheels, records = [], []
    for key in (build_key, *(further_key(build_key, name) for name in further_names(build.recipe))):
        if not (found := _take(_entry(run, key), folder)):
            return None
        wheels.append(FinishedWheel(found[0], found[1].bundled))
        records.append(found[1])
    if not are_of_one_job(records) or not still_holds(run.workspace, run.options, build, records[0]):
        return None
    return KeptWheels(tuple(wheels), records[0])


def _take(entry: Path, folder: Path) -> tuple[Path, Record] | None:
    if not entry.is_dir():
        return None
    with suppress(InputError, FileNotFoundError), lock_for(entry):
        record = read_record(entry / _RECORD)
        folder.mkdir(exist_ok=True)
        for output in record.outputs:
            wheel = shutil.copyfile(entry / output.filename, folder / output.filename)
            if sha256_of(wheel) == output.sha256:
                entry.touch()  # `cache prune` goes by last use
                return wheel, record
    return None


def rejected_folder(run: Run) -> Path:
    """A worker's workspace is gone when its build ends, and its cache is not."""
    if run.executor != "local":
        return run.workspace.cache / "results" / "rejected"
    return run.workspace.runs.with_name("rejected")  # a bisection's builds have their own `runs`


def set_aside(run: Run, wheel: Path) -> Path:
    """For a person to look into. It has no record, so nothing takes it for a wheel that passed."""
    target = rejected_folder(run) / wheel.name
    with replacing(target) as partial:
        shutil.copyfile(wheel, partial)
    return target
