"""Every error that a user can meet. The command line catches the base class once."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

NEEDS_LINUX = "rvwheels needs Linux: run it in a Linux virtual machine, in WSL 2 on Windows, or in CI"


class RvwheelsError(Exception):
    """An expected failure: the message says what and where, the hint what to do next."""

    exit_code = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class FailedError(RvwheelsError):
    """A build, test, audit or upload failed."""

    exit_code = 1


class InputError(RvwheelsError):
    """A file or an argument is wrong."""

    exit_code = 2


class NotReadyError(RvwheelsError):
    """The machine or a service is not ready."""

    exit_code = 3


class CannotPullError(NotReadyError):
    """An image is not on this machine, and its registry does not give it."""


class LackingPackagesError(FailedError):
    """The image's repositories have no system packages of these names."""

    def __init__(self, image: str, names: Iterable[str]) -> None:
        self.names = tuple(names)
        super().__init__(f"the {image} image has no package {', '.join(self.names)}")


class DiskFullError(NotReadyError):
    """The disk of a folder has no room left, or the user's quota on it is used up."""

    @classmethod
    def at(cls, folder: Path) -> "DiskFullError":
        return cls(
            f"no space left on the disk of {folder}",
            "free some there; `rvwheels cache prune` and `rvwheels image prune` may help",
        )

    @classmethod
    def among(cls, suspects: Iterable[Path]) -> "DiskFullError":
        """For a write that does not say where it went: the folder with the least room, or the first such."""
        return cls.at(min(suspects, key=_room_in))

    @classmethod
    def behind(cls, error: BaseException | None, suspects: Iterable[Path]) -> "DiskFullError | None":
        """The full disk that `error` comes from, whatever it has been turned into since."""
        while error is not None and not isinstance(error, cls):
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
                written = error.filename2 or error.filename
                if not isinstance(written, str | bytes | Path):
                    return cls.among(suspects)
                return cls.at(Path(os.fsdecode(written)).absolute().parent)
            error = error.__cause__
        return error


def _room_in(folder: Path) -> float:
    """In steps of 16 MiB, so that two folders on one busy disk compare as equal."""
    for existing in (folder, *folder.parents):
        with suppress(OSError):
            disk = os.statvfs(existing)
            return 0 if disk.f_files and not disk.f_favail else disk.f_bavail * disk.f_frsize >> 24
    return float("inf")
