"""The folder that a container may write, and the only way in which the host reads it afterwards."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from builder.containers.engine.container import HOME, Mount
from builder.errors import FailedError, NotReadyError

JOB = "/job"
INBOX = f"{HOME}/inbox"
MAX_READ_BYTES = 16 << 20


@dataclass(frozen=True)
class JobFolder:
    root: Path

    @classmethod
    def create(cls, root: Path) -> "JobFolder":
        folder = cls(root)
        for part in (folder.shared, folder.inbox, folder.private):
            part.mkdir(parents=True)
        return folder

    @property
    def shared(self) -> Path:
        """The container's /job. The host writes here only before any container has started on it."""
        return self.root / "job"

    @property
    def inbox(self) -> Path:
        """What the host hands to a running container, which sees it read-only."""
        return self.root / "inbox"

    @property
    def private(self) -> Path:
        return self.root / "host"

    @property
    def mounts(self) -> list[Mount]:
        return [Mount(self.shared, JOB, writable=True), Mount(self.inbox, INBOX)]

    @contextmanager
    def _opened(self, relative: str, flags: int) -> Iterator[int]:
        """Open one component at a time, so that no link is followed even if one appears meanwhile."""
        parts = PurePosixPath(relative).parts
        descriptor = os.open(self.shared, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if ".." in parts or relative.startswith("/"):
                raise FailedError(f"{relative} is not inside the job folder")
            for index, part in enumerate(parts, 1):
                kind = flags if index == len(parts) else os.O_DIRECTORY
                try:
                    inner = os.open(
                        part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | kind, dir_fd=descriptor
                    )
                except FileNotFoundError:
                    raise
                except OSError as error:
                    raise FailedError(f"{JOB}/{relative} is not a readable regular file or folder") from error
                os.close(descriptor)
                descriptor = inner
            yield descriptor
        finally:
            os.close(descriptor)

    @contextmanager
    def _file(self, relative: str) -> Iterator[BinaryIO]:
        try:
            with self._opened(relative, 0) as descriptor:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise FailedError(f"{JOB}/{relative} is not a regular file")
                with os.fdopen(descriptor, "rb", closefd=False) as file:
                    yield file
        except FileNotFoundError:
            raise FailedError(f"{JOB}/{relative} is missing") from None

    def names(self, relative: str, suffix: str = "") -> list[str]:
        try:
            with self._opened(relative, os.O_DIRECTORY) as descriptor:
                return sorted(name for name in os.listdir(descriptor) if name.endswith(suffix))  # noqa: PTH208
        except FileNotFoundError:
            return []

    def read(self, relative: str) -> bytes:
        with self._file(relative) as file:
            content = file.read(MAX_READ_BYTES + 1)
        if len(content) > MAX_READ_BYTES:
            raise FailedError(f"{JOB}/{relative} is larger than {MAX_READ_BYTES >> 20} MB")
        return content

    def copy_out(self, relative: str, target: Path) -> Path:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._file(relative) as file, target.open("wb") as copy:
            shutil.copyfileobj(file, copy, 1 << 20)
        return target


def copy_tree(source: Path, target: Path) -> None:
    """Merge `source` into `target`. Links stay links, and times are kept, which bytecode and make rely on."""
    command: list[str | Path] = [
        "cp",
        "-a",
        "--reflink=auto",
        "--no-preserve=ownership",
        "--remove-destination",
        "-T",
        source,
        target,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise NotReadyError(f"cannot copy {source}: {done.stderr.strip()[:500]}")
