"""The folder of delivered wheels, and the one rule for whether a wheel passed."""

import os
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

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


def _objection(record: Record, name: str, filename: str, sha256: str) -> str | None:
    try:
        Version(record.version)
    except ValueError:
        return f'its record has the version "{record.version}", which is none'
    if record.trial is not None:
        return f"it was built from unreleased code ({record.trial})"
    if record.status not in ("built", "cached") or record.failure:
        return f'its record says "{"failed" if record.failure else record.status}"'
    if canonicalize_name(record.name) != name or filename not in [file.filename for file in record.outputs]:
        return "its record is that of another wheel"
    if (filename, sha256) not in [(file.filename, file.sha256) for file in record.outputs]:
        return "it has changed since it was tested (its sha256 is not the one in its record)"
    if errors := [found.rule for found in record.findings if found.severity == "error" and not found.waived]:
        return f"it failed the audit ({', '.join(errors)})"
    return None if record.tested else "its record names no Python on which it was tested"


class Wheelhouse:
    def __init__(self, out: Path) -> None:
        self._wheels: defaultdict[str, set[Path]] = defaultdict(set)
        self.add(out.glob("*.whl"))

    def add(self, wheels: Iterable[Path]) -> None:
        for wheel in wheels:
            self._wheels[canonicalize_name(wheel.name.partition("-")[0])].add(wheel)

    def usable(self, name: str) -> list[Path]:
        listed = sorted(self._wheels.get(name, ()))
        return [wheel for wheel in listed if (record := passed_record(wheel)) and record.trial is None]

    def needed_earlier(self, name: str) -> set[str]:
        """The requirements that no index had when this package was last built."""
        names: set[str] = set()
        for wheel in self._wheels.get(name, ()):
            with suppress(InputError):
                record = read_record(record_path(wheel))
                used = [*record.requirements, *(pin for test in record.tested for pin in test.requirements)]
                names |= {pin.name for pin in used if pin.url is None}
        return names


def metadata_of(wheel: Path) -> bytes:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.endswith(".dist-info/METADATA") and name.count("/") == 1:
                return archive.read(name)
    return b""
