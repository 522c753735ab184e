"""The folder of delivered wheels."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from builder.disk import replacing, sha256_of
from builder.errors import InputError
from builder.record import Record, read_record, record_path, write_record


def deliver(wheel: Path, record: Record, out: Path) -> Path:
    """The record first, then the wheel by a rename: a wheel is never there without its record, or in part."""
    target = out / wheel.name
    if (present := passed_record(target)) and present.id == record.id:
        return target
    with replacing(target) as partial:
        shutil.copyfile(wheel, partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        write_record(record_path(target), record)
    return target


def passed_record(wheel: Path) -> Record | None:
    """The wheel's record, if it says that these very bytes passed."""
    with suppress(InputError, OSError):
        record = read_record(record_path(wheel))
        if record.status in ("built", "cached") and sha256_of(wheel) in [
            file.sha256 for file in record.outputs
        ]:
            return record
    return None


def usable_wheels(out: Path, name: str) -> Iterator[Path]:
    """Delivered wheels of one package that other builds may rely on."""
    for wheel in sorted(out.glob("*.whl")):
        is_wanted = wheel.name.partition("-")[0].lower().replace(".", "_") == name.replace("-", "_")
        if is_wanted and (record := passed_record(wheel)) and record.trial is None:
            yield wheel
