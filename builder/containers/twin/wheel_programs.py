"""Twins of tools that come as wheels, such as CMake and Cython, from that version's wheel for the host."""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

from builder.cache import folder_once, key_of
from builder.containers.twin.host_tools import HostTools, patchelf
from builder.errors import NotReadyError, RvwheelsError
from builder.pythons import minor_of, serves
from builder.sources.download import download
from builder.sources.index.listing import Indexes
from builder.sources.index.upstream import release_of
from builder.wheel.reader import elf_files, open_wheel

_ANY_PYTHON = "cp313"


def program_twin(
    cache: Path, tools: HostTools, indexes: Indexes, package: str, version: str, name: str
) -> Path | None:
    """It runs with the libraries of `tools`. None if there is none to be had, and the original stays."""

    def fill(folder: Path) -> None:
        if (file := release_of(indexes, package, version).wheel_for(_ANY_PYTHON, tools.machine)) is None:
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
        key = key_of(version, indexes.asked_for(package), tools.folder.name)
        if (program := folder_once(cache / "twins" / f"{name}-wheel-{key[:16]}", fill) / name).exists():
            return program
    return None


def module_twins(
    cache: Path, machine: str, indexes: Indexes, package: str, version: str, python: str
) -> Path | None:
    """A folder with the package's extension modules for the host, under names that riscv64 passes over."""
    suffix = f".cpython-3{minor_of(python)}-{machine}-linux-gnu.so"

    def fill(folder: Path) -> None:
        file = release_of(indexes, package, version).wheel_for(python, machine)
        if file is None or not serves(file.filename, python):
            return
        with open_wheel(download(cache, file.url, file.sha256)) as wheel:
            for member, entry in wheel.files.items():
                module = member.removesuffix(suffix).removesuffix(".abi3.so")
                if module != member:
                    (folder / module).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / f"{module}{suffix}").open("wb") as copy:
                        copy.writelines(wheel.chunks(entry))

    with suppress(RvwheelsError):
        key = key_of(version, indexes.asked_for(package), suffix)
        return folder_once(cache / "twins" / f"{package}-modules-{key[:16]}", fill)
    return None


def _is_dynamic(program: Path) -> bool:
    with suppress(NotReadyError):
        return bool(patchelf("--print-interpreter", program))
    return False
