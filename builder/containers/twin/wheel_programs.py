"""Twins of tools that come as wheels, such as CMake: the program in that version's wheel for the host."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from builder.cache import folder_once, key_of
from builder.containers.twin.host_tools import HostTools, patchelf
from builder.errors import NotReadyError, RvwheelsError
from builder.sources.download import download
from builder.sources.index.listing import Indexes
from builder.sources.index.upstream import release_of
from builder.wheel.reader import elf_files

_ANY_PYTHON = "cp313"


def program_twin(cache: Path, tools: HostTools, indexes: Indexes, name: str, version: str) -> Path | None:
    """It runs with the libraries of `tools`. None if there is none to be had, and the original stays."""

    def fill(folder: Path) -> None:
        if (file := release_of(indexes, name, version).wheel_for(_ANY_PYTHON, tools.machine)) is None:
            return
        wheel = download(cache, file.url, file.sha256)
        members = [member for member in elf_files(wheel) if PurePosixPath(member).name == name]
        if len(members) != 1:
            return
        with zipfile.ZipFile(wheel) as archive, (folder / name).open("wb") as program:
            shutil.copyfileobj(archive.open(members[0]), program)
        (folder / name).chmod(0o755)
        if _is_dynamic(folder / name):
            tools.adopt(folder / name)

    with suppress(RvwheelsError):
        key = key_of(version, indexes.asked_for(name), tools.folder.name)
        if (program := folder_once(cache / "twins" / f"{name}-wheel-{key[:16]}", fill) / name).exists():
            return program
    return None


def _is_dynamic(program: Path) -> bool:
    with suppress(NotReadyError):
        return bool(patchelf("--print-interpreter", program))
    return False
