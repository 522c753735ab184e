"""Security updates, as a layer on top of an image or of its system packages.

The layer keeps its name when further updates come, so a machine without a network finds its newest.
"""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from builder.cache import key_of
from builder.containers.engine.client import RUN_LABEL, Engine
from builder.containers.engine.container import Sink
from builder.containers.facts import Image, UpdateCheck
from builder.containers.images.checks import warning_for
from builder.containers.images.holds import held_id
from builder.containers.images.inventory import layers_of
from builder.containers.images.managers import check_for, manager_of
from builder.containers.images.store import layer_name, preparing, with_layer
from builder.disk import write_atomically
from builder.errors import FailedError

_RETRY_AFTER = 600
"""Seconds for which repositories that failed are not asked again."""
_MOST_STACKED = 10
"""Updates go on top of the last ones, until there are so many that it pays to install them all anew."""


class _Note(BaseModel):
    """The last check of one image."""

    mark: str
    failure: str | None
    run: str
    time: float


class _Warnings(set[str]):
    """Those that a run has given."""

    def close(self) -> None:
        self.clear()


def with_updates(engine: Engine, image: Image, sink: Sink) -> Image:
    """`image` with the newest version of each of its packages. If those cannot be had, it says so."""
    manager = manager_of(image)
    if image.updating == "never" or manager is None:
        return image
    check = check_for(manager)
    reference = layer_name(image, ("updates", manager.options))

    def newest() -> Image:
        layer_id = held_id(engine, reference)
        return with_layer(engine, image, reference, layer_id) if layer_id else image

    if check.mark and (failure := _update_if_due(engine, image, newest, reference, check.mark, sink)):
        check = UpdateCheck(problem=failure)
    if check.problem:
        sink(f"{warning_for(check.problem)}\n".encode())
        if check.problem not in engine.kept(_Warnings):
            engine.kept(_Warnings).add(check.problem)
            engine.say(warning_for(check.problem))
    return replace(newest(), check=check)


def updated(engine: Engine, image: Image) -> Image:
    """`with_updates` for a command without a log: the end of the output is shown only if it fails."""
    output: deque[bytes] = deque(maxlen=200)
    try:
        return with_updates(engine, image, output.append)
    except FailedError as error:
        last_lines = b"".join(output).decode(errors="replace").splitlines()[-15:]
        raise FailedError("\n".join([error.message, *last_lines])) from error


def _update_if_due(
    engine: Engine, image: Image, newest: Callable[[], Image], reference: str, mark: str, sink: Sink
) -> str | None:
    """Returns why updates could not be had."""
    if note := _valid_note(engine, newest(), mark):
        return note.failure
    with preparing(engine, reference):
        start = newest()
        if note := _valid_note(engine, start, mark):
            return note.failure
        if len(layers_of(engine, start.id)) - len(layers_of(engine, image.id)) >= _MOST_STACKED:
            start = image
        manager = manager_of(start)
        assert manager is not None
        failure = manager.update(engine, reference, sink)
        note = _Note(mark=mark, failure=failure, run=engine.labels[RUN_LABEL], time=time.time())
        write_atomically(_note_file(engine, newest()), note.model_dump_json())
    return failure


def _note_file(engine: Engine, image: Image) -> Path:
    return engine.cache / "images" / f"check-{key_of(image.id, image.disabled_repos)[:32]}.json"


def _valid_note(engine: Engine, image: Image, mark: str) -> _Note | None:
    with suppress(OSError, ValidationError):
        note = _Note.model_validate_json(_note_file(engine, image).read_bytes())
        is_forced = image.updating == "now" and note.run != engine.labels[RUN_LABEL]
        is_worth_retrying = note.failure and time.time() - note.time > _RETRY_AFTER
        if note.mark == mark and not is_forced and not is_worth_retrying:
            return note
    return None
