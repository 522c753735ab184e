"""Which images live runs are using, and when each image was last used.

Between two containers, the engine cannot tell that a build still needs its image. So a run holds a shared
lock on a file for each one. The files are not in the cache: runs with different caches share an engine.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from builder.containers.engine.client import Engine

_FOLDER = Path("/tmp")


class _Holds:
    """One run's open lock files, by the id of their image."""

    def __init__(self) -> None:
        self.files: dict[str, int] = {}

    def close(self) -> None:
        while self.files:
            os.close(self.files.popitem()[1])


def _name(image_id: str, user: object) -> str:
    return f"rvwheels-{user}-{image_id.removeprefix('sha256:')[:16]}.used"


def _open(file: Path, flags: int = 0) -> int:
    return os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o644)


def held_id(engine: Engine, reference: str) -> str | None:
    """The id of an image, if the engine has it. No run removes that image until this run has ended."""
    image_id, files = engine.image_id(reference), engine.kept(_Holds).files
    if image_id is None or image_id in files:
        return image_id
    descriptor = _open(_FOLDER / _name(image_id, os.getuid()), os.O_CREAT)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    os.utime(descriptor)
    if files.setdefault(image_id, descriptor) != descriptor:  # another thread was faster
        os.close(descriptor)
    return engine.image_id(image_id)  # it may have been removed before the lock was ours


def last_used(image_id: str) -> float:
    """Zero if no run has used the image since the folder was last cleared."""
    times = [0.0]
    for file in _FOLDER.glob(_name(image_id, "*")):
        with suppress(FileNotFoundError):
            times.append(file.lstat().st_mtime)
    return max(times)


@contextmanager
def unless_held(*image_ids: str) -> Iterator[bool]:
    """Yield whether no run of any user holds one of these images. If so, none can start to meanwhile."""
    with ExitStack() as stack:
        try:
            for image_id in image_ids:
                os.close(_open(_FOLDER / _name(image_id, os.getuid()), os.O_CREAT))
                for file in _FOLDER.glob(_name(image_id, "*")):
                    descriptor = _open(file)
                    stack.callback(os.close, descriptor)
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:  # it is locked, or another user's file cannot be read
            is_free = False
        else:
            is_free = True
        yield is_free
