"""Wheels as they were before their audit and tests, so that changing only those compiles nothing again."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from builder.cache import lock_for
from builder.disk import replacing, sha256_of
from builder.errors import InputError
from builder.pipeline.results import uses_replaced_wheel
from builder.pipeline.run import Run
from builder.record import FileHash, Record, read_record, write_record

_RECORD = "so-far.json"
"""Not named like a wheel's record: it shows no wheel to have passed."""


@dataclass(frozen=True)
class KeptWheels:
    wheels: tuple[Path, ...]
    record: Record
    """Of the job that compiled them, up to its audit."""


def _entry(run: Run, record: Record) -> Path:
    return run.workspace.cache / "results" / f"untested-{record.inputs.build_key}"


def keep_wheels(run: Run, wheels: tuple[Path, ...], record: Record) -> None:
    if run.options.pins:  # `verify` must not replace what it checks
        return
    outputs = tuple(FileHash(filename=wheel.name, sha256=sha256_of(wheel)) for wheel in wheels)
    entry = _entry(run, record)
    with lock_for(entry):
        shutil.rmtree(entry, ignore_errors=True)
        with replacing(entry) as partial:
            partial.mkdir()
            for wheel in wheels:
                shutil.copyfile(wheel, partial / wheel.name)
            write_record(partial / _RECORD, record.model_copy(update={"outputs": outputs}))


def take_kept_wheels(run: Run, record: Record, folder: Path) -> KeptWheels | None:
    """Copies in `folder`, so that no other run can swap a wheel between its test and its delivery."""
    entry = _entry(run, record)
    if run.options.force or run.options.no_cache or not entry.is_dir():
        return None
    with suppress(InputError, FileNotFoundError), lock_for(entry):
        stored = read_record(entry / _RECORD)
        folder.mkdir(parents=True)
        wheels = tuple(Path(shutil.copy(entry / file.filename, folder)) for file in stored.outputs)
        is_whole = list(map(sha256_of, wheels)) == [file.sha256 for file in stored.outputs]
        if wheels and is_whole and not uses_replaced_wheel(stored, run.out):
            entry.touch()  # `cache prune` goes by last use
            return KeptWheels(wheels, stored)
    return None


def rejected_folder(run: Run) -> Path:
    """A worker's workspace is gone when its build ends, and its cache is not."""
    if run.executor != "local":
        return run.workspace.cache / "results" / "rejected"
    return run.workspace.state / "rejected"


def set_aside(run: Run, wheel: Path) -> Path:
    """For a person to look into. It has no record, so nothing takes it for a wheel that passed."""
    target = rejected_folder(run) / wheel.name
    with replacing(target) as partial:
        shutil.copyfile(wheel, partial)
    return target
