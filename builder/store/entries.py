"""Getting and putting reusable results. Each is `results/KIND-KEY` in the cache."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from builder.cache import key_of, lock_for
from builder.disk import replacing, sha256_of, write_atomically
from builder.errors import InputError
from builder.record import Record, read_record, record_path, write_record

Value = TypeVar("Value")


class WheelEntry(StrEnum):
    """A wheel with its record."""

    PASSED = "passed"
    UNTESTED = "untested"
    """As it was before its audit and tests, so that changing only those compiles nothing again."""


class NoteEntry(StrEnum):
    """A small value, as JSON."""

    PLATFORM = "platform"
    """What this machine's image and compiler were, so that a run with nothing to do needs no engine."""
    WORKER_PLATFORMS = "workers"
    """The same for the workers of a cluster."""
    PULL = "pull"
    """How the last attempt to get the official image went."""
    RUSTUP = "rustup"
    """When rustup's server last kept a build waiting in vain."""
    LACKING = "lacking"
    """Which of a recipe's system packages the official image cannot install."""
    PYTHONS = "pythons"
    """Those that an image has, or can get."""
    PORT = "port"
    """What porting learnt. Failures are not stored, so a second run would otherwise repeat them."""
    IDENTITY = "identity"
    """The name and version of a checkout whose files do not state them."""
    REQUIREMENTS = "requirements"
    """What a pinned source declares, for the plan and the order of builds."""


@dataclass(frozen=True)
class StoredWheel:
    path: Path
    record: Record


@dataclass(frozen=True)
class Store:
    cache: Path
    reads: bool = True
    """False under `--force`: every `get` then finds nothing."""
    writes: bool = True
    """False for `verify`, which must not replace what it checks."""

    @property
    def rejected(self) -> Path:
        """A folder for a worker's failed wheels. Its workspace is gone when its build ends."""
        return self._folder / "rejected"

    def get(self, kind: NoteEntry, key: str, value_type: type[Value]) -> Value | None:
        if not self.reads:
            return None
        entry = self._entry(kind, key)
        with suppress(OSError, ValueError):  # missing or damaged
            return TypeAdapter(value_type).validate_json(entry.read_bytes())
        return None

    def put(self, kind: NoteEntry, key: str, value: object) -> None:
        if self.writes:
            write_atomically(self._entry(kind, key), to_json(value))

    def forget_all(self, kind: NoteEntry) -> None:
        for entry in self._folder.glob(f"{kind}-*"):
            entry.unlink(missing_ok=True)

    def get_wheel(self, kind: WheelEntry, key: str, copy_to: Path | None = None) -> StoredWheel | None:
        """With `copy_to`, a copy in that folder, which no other run can swap before it is delivered."""
        entry = self._entry(kind, key)
        if not self.reads or not entry.is_dir():
            return None
        with suppress(InputError, FileNotFoundError), lock_for(entry):
            for wheel in entry.glob("*.whl"):
                record = read_record(_record_file(kind, wheel))
                if copy_to:
                    copy_to.mkdir(exist_ok=True)
                    wheel = shutil.copyfile(wheel, copy_to / wheel.name)
                if _describes(record, wheel):
                    entry.touch()  # pruning goes by last use
                    return StoredWheel(wheel, record)
        return None

    def put_wheel(self, kind: WheelEntry, key: str, wheel: Path, record: Record) -> None:
        if not self.writes:
            return
        entry = self._entry(kind, key)
        with lock_for(entry):
            shutil.rmtree(entry, ignore_errors=True)
            with replacing(entry) as partial:
                partial.mkdir()
                shutil.copyfile(wheel, partial / wheel.name)
                write_record(_record_file(kind, partial / wheel.name), record)

    def forget_wheel(self, kind: WheelEntry, key: str) -> None:
        entry = self._entry(kind, key)
        with lock_for(entry):
            shutil.rmtree(entry, ignore_errors=True)

    @property
    def _folder(self) -> Path:
        return self.cache / "results"

    def _entry(self, kind: WheelEntry | NoteEntry, key: str) -> Path:
        # Hashed, since a key may come from a record that anyone wrote, and must not name another path.
        return self._folder / f"{kind}-{key_of(key)[:40]}"


def _record_file(kind: WheelEntry, wheel: Path) -> Path:
    """Only a wheel that passed has its record under the usual name."""
    if kind == WheelEntry.PASSED:
        return record_path(wheel)
    return wheel.with_name("so-far.json")


def _describes(record: Record, wheel: Path) -> bool:
    sha256 = sha256_of(wheel)
    return any(output.filename == wheel.name and output.sha256 == sha256 for output in record.outputs)
