"""The builds of an unfinished bisection. The search is deterministic, so they are all that resuming needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from builder.disk import write_atomically
from builder.errors import InputError, NotReadyError
from builder.history.bisect.outcome import Outcome

_PAGES = TypeAdapter(dict[str, list[Outcome]])


class Notebook:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._pages = _PAGES.validate_json(path.read_bytes())
        except FileNotFoundError:
            self._pages = {}
        except ValidationError as error:
            raise InputError(f"{path}: not the notes of a bisection", "--restart begins again") from error

    def __len__(self) -> int:
        return sum(map(len, self._pages.values()))

    def outcomes(self, key: str) -> list[Outcome]:
        return self._pages.get(key, [])

    def add(self, key: str, outcome: Outcome) -> None:
        self._pages.setdefault(key, []).append(outcome)
        write_atomically(self._path, _PAGES.dump_json(self._pages, indent=1))


@contextmanager
def open_notebook(path: Path, restart: bool) -> Iterator[Notebook]:
    """It is kept unless the question is answered or refuted: asking again after that means asking afresh."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise NotReadyError("this bisection is already running", "wait for it, or interrupt it") from None
    try:
        if restart:
            path.unlink(missing_ok=True)
        notebook = Notebook(path)
        try:
            yield notebook
        except InputError:
            path.unlink(missing_ok=True)
            raise
        path.unlink(missing_ok=True)
    finally:
        lock.release()
