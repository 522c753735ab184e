"""The folder of delivered wheels, and the one rule for whether a wheel passed."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

from builder.disk import listed, replacing, sha256_of
from builder.errors import InputError
from builder.record import LOST_FEATURES, Record, read_record, record_path, write_record
from builder.release.rivals import are_rivals, made_alike, pythons_served


def deliver(wheel: Path, record: Record, out: Path) -> Path:
    """The record first, then the wheel by a rename: a wheel is never there without its record, or in part."""
    target = out / wheel.name
    if (present := passed_record(target)) and present.id == record.id:
        if (present.copyleft_sources, present.image_stood_in) != (
            record.copyleft_sources,
            record.image_stood_in,
        ):
            write_record(record_path(target), record)
        return target
    with replacing(target) as partial:
        shutil.copyfile(wheel, partial)
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        write_record(record_path(target), record)
    for old in _replaced_by(target, record):
        old.unlink(missing_ok=True)
        record_path(old).unlink(missing_ok=True)
    return target


def _replaced_by(wheel: Path, record: Record) -> Iterator[Path]:
    """Earlier builds of this version under another name, such as one with another glibc tag."""
    for old in wheels_named(wheel.parent, wheel.name.partition("-")[0]):
        if not are_rivals(wheel.name, old.name):
            continue
        try:
            earlier = read_record(record_path(old))
        except InputError:  # not a wheel that a build delivered
            continue
        if is_same_subject(earlier, record) and (
            not made_alike(earlier, record) or pythons_served(old.name) <= pythons_served(wheel.name)
        ):
            yield old


def wheels_named(folder: Path, name: str) -> list[Path]:
    # Backends spell a name in their own case.
    pattern = "".join(f"[{c.lower()}{c.upper()}]" if c.isalnum() else "?" for c in name)
    return listed(folder, f"{pattern}-*.whl")


def is_same_subject(one: Record, other: Record) -> bool:
    """Whether two jobs built one version of one package. A trial takes no release's place."""

    def subject(record: Record) -> tuple[str, str, bool]:
        return record.name, canonicalize_version(record.version), record.trial is None

    return subject(one) == subject(other)


def objection(record: Record, filename: str, sha256: str) -> str | None:
    """Why `record` does not show that this very file passed everything. None if it does."""
    if record.status not in ("built", "cached") or record.failure:
        return f'its record says "{"failed" if record.failure else record.status}"'
    hashes = [file.sha256 for file in record.outputs if file.filename == filename]
    if not hashes:
        return "its record is that of another wheel"
    if sha256 not in hashes:
        return "it has changed since it was tested (its sha256 is not the one in its record)"
    if errors := [finding.rule for finding in record.findings if finding.is_fatal]:
        return f"it failed the audit ({', '.join(errors)})"
    judged = {finding.rule for finding in record.findings}
    for difference in record.differences:
        if difference.kind in LOST_FEATURES and f"upstream-{difference.kind}" not in judged:
            return f"it {difference.message}"
    return None if record.tested else "its record names no Python on which it was tested"


def passed_record(wheel: Path) -> Record | None:
    with suppress(InputError, OSError):
        record = read_record(record_path(wheel))
        if not objection(record, wheel.name, sha256_of(wheel)):
            return record
    return None


class Wheelhouse:
    """The delivered wheels by package, listed once: a search for each build would be quadratic."""

    def __init__(self, out: Path) -> None:
        self._wheels: defaultdict[str, set[Path]] = defaultdict(set)
        self.add(listed(out, "*.whl"))

    def add(self, wheels: Iterable[Path]) -> None:
        for wheel in wheels:
            self._wheels[canonicalize_name(wheel.name.partition("-")[0])].add(wheel)

    def usable(self, name: str) -> list[Path]:
        """The wheels of one package that other builds may rely on."""
        wheels = sorted(self._wheels.get(name, ()))
        return [wheel for wheel in wheels if (record := passed_record(wheel)) and record.trial is None]

    def needed_earlier(self, name: str) -> set[str]:
        """The requirements that no index had when this package was last built."""
        names: set[str] = set()
        for wheel in self._wheels.get(name, ()):
            with suppress(InputError):
                record = read_record(record_path(wheel))
                used = [*record.requirements, *(pin for test in record.tested for pin in test.requirements)]
                names |= {pin.name for pin in used if pin.url is None}
        return names
