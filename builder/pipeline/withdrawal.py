"""Taking a delivered wheel back, once its version has failed the audit or a test on one of its Pythons."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from builder.disk import listed
from builder.errors import InputError
from builder.pipeline.events import JobResult, Message
from builder.pipeline.run import Run
from builder.pythons import serves
from builder.record import RECORD_SUFFIX, Record, read_record, record_path
from builder.release.wheelhouse import is_same_subject, passed_record, wheels_named
from builder.store.entries import WheelEntry


def withdraw_earlier_wheels(run: Run, failed: JobResult) -> None:
    """After a job has failed: the wheels that it would have replaced must not be published in its place."""
    if not _blames_the_wheel(failed.record):
        return
    for wheel in wheels_named(run.folder_for(failed.record), failed.record.name):
        record = passed_record(wheel)
        is_for_these_pythons = any(serves(wheel.name, python) for python in failed.pythons)
        if record and is_for_these_pythons and is_same_subject(record, failed.record):
            _withdraw_job(run, wheel.parent, record)


def withdraw_tested_wheel(run: Run, wheel: Path, tested: JobResult) -> None:
    """After `rvwheels test`. A wheel that no build delivered is the user's own file, and stays."""
    is_movable = wheel.parent != withdrawn_folder(run) and os.access(wheel.parent, os.W_OK)
    if _blames_the_wheel(tested.record) and is_movable and (record := passed_record(wheel)):
        _withdraw_job(run, wheel.parent, record)


def withdrawn_folder(run: Run) -> Path:
    return run.workspace.runs.with_name("withdrawn")


def _blames_the_wheel(record: Record) -> bool:
    failure = record.failure
    return failure is not None and failure.step in ("audit", "test") and not failure.infrastructure


def _withdraw_job(run: Run, folder: Path, record: Record) -> None:
    """The wheels of `build.also` passed together with the package's own, and so they leave together."""
    wheels = {}
    for path in listed(folder, f"*.whl{RECORD_SUFFIX}"):
        with suppress(InputError):
            other = read_record(path)
            if _job_of(other) == _job_of(record):
                wheels[path.with_name(path.name.removesuffix(RECORD_SUFFIX))] = other
    target = withdrawn_folder(run)
    target.mkdir(parents=True, exist_ok=True)
    for wheel, its_record in wheels.items():
        # Or the next build would deliver it untested.
        run.store.forget_wheel(WheelEntry.PASSED, its_record.inputs.key)
        with suppress(FileNotFoundError):  # another Python's job has just withdrawn it
            shutil.move(wheel, target / wheel.name)
            shutil.move(record_path(wheel), record_path(target / wheel.name))
            run.report(Message(f"withdrew {wheel.name} from {folder}; it is kept in {target}"))


def _job_of(record: Record) -> str:
    """A further wheel's id is that of its job, a dash, and its name."""
    return record.id.removesuffix(f"-{record.name}")
