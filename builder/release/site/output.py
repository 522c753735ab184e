"""Bringing a site's folder up to date, without touching a file that someone else has put there."""

import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from builder.disk import scratch_in, write_atomically
from builder.errors import InputError

MANIFEST = ".rvwheels-site.json"
"""Lists what the last run wrote, which is all that the next one may replace or remove."""


class Staged(NamedTuple):
    name: str
    is_changed: bool
    replaces: bool
    """Whether something has that name already."""


@dataclass(frozen=True)
class Staging:
    """Holds the changed files on disk, so that a site of any size takes little memory."""

    out: Path
    scratch: Path

    def add(self, contents: Mapping[str, bytes | Path]) -> list[Staged]:
        """Any process may call this."""
        staged = []
        for name, content in contents.items():
            target = self.out / name
            exists = target.exists()
            if is_changed := not (exists and _holds(target, content)):
                if isinstance(content, Path):
                    shutil.copyfile(content, self._waiting(name))
                else:
                    self._waiting(name).write_bytes(content)
            staged.append(Staged(name, is_changed, exists))
        return staged

    def publish(self, site: Sequence[Staged]) -> None:
        """Move the changed files into place, in this order, and remove ours that are no part of `site`."""
        earlier, names = written_earlier(self.out), {file.name for file in site}
        # A file that is there with the right content, such as a `dir:` target's wheel, does not become ours.
        changed = [file for file in site if file.is_changed]
        if foreign := [file.name for file in changed if file.replaces and file.name not in earlier]:
            raise InputError(
                f"{self.out / foreign[-1]} was not written by `rvwheels index`",
                "move it away, or choose another --out",
            )
        owned = earlier | {file.name for file in changed}
        self._write_manifest(owned)
        for file in changed:
            target = self.out / file.name
            if not file.replaces:
                target.parent.mkdir(parents=True, exist_ok=True)
            self._waiting(file.name).replace(target)
        for name in owned - names:
            self._remove(name)
        self._write_manifest(owned & names)

    def _waiting(self, name: str) -> Path:
        return self.scratch / hashlib.sha256(os.fsencode(name)).hexdigest()

    def _remove(self, name: str) -> None:
        if self.out.resolve() not in (self.out / name).resolve().parents:
            return  # the manifest has been edited
        (self.out / name).unlink(missing_ok=True)
        with suppress(OSError):  # up to the first folder that holds something else
            for folder in Path(name).parents[:-1]:
                (self.out / folder).rmdir()

    def _write_manifest(self, names: set[str]) -> None:
        write_atomically(self.out / MANIFEST, json.dumps(sorted(names), indent=0) + "\n")


@contextmanager
def staging_in(out: Path) -> Iterator[Staging]:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: not a folder")
    with scratch_in(out) as scratch:
        yield Staging(out, scratch)


def written_earlier(out: Path) -> set[str]:
    try:
        return {os.fspath(name) for name in json.loads((out / MANIFEST).read_bytes())}
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{out / MANIFEST}: not a list of files", "remove the folder, and run again"
        ) from error


def _holds(path: Path, content: bytes | Path) -> bool:
    if not path.is_file():
        return False
    return (
        filecmp.cmp(path, content, shallow=False)
        if isinstance(content, Path)
        else path.read_bytes() == content
    )
