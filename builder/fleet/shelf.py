"""The delivered wheels by package, listed once: a search of the folder for each build would be quadratic."""

import zipfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.errors import InputError
from builder.pipeline.wheelhouse import passed_record
from builder.record import read_record, record_path


class Shelf:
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
