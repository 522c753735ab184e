"""Putting Debian's CPython packages into the built-in image.

They are unpacked, not installed by dpkg: the newer ones come from testing, and would pull in its glibc.
"""

import shutil
from collections.abc import Sequence
from pathlib import Path

from builder.containers.container import Container
from builder.containers.emulation import is_native
from builder.containers.host_python import DEBIAN_PYTHONS, get_host_python
from builder.containers.mounts import Mount
from builder.containers.session import Session
from builder.errors import NotReadyError
from builder.pythons import is_free_threaded, minor_of, prefix_of
from builder.sources.debian import Archive, unpack
from builder.sources.index_settings import configured_indexes
from builder.sources.resolve import resolve
from builder.sources.target import Target
from builder.wheel.install import install_wheel, make_environment

GLIBC_MINOR = 41

_PACKAGES = ("{}", "{}-minimal", "lib{}", "lib{}-minimal", "lib{}-stdlib", "lib{}-dev")


def is_packaged(python: str) -> bool:
    return minor_of(python) in DEBIAN_PYTHONS and not is_free_threaded(python)


def stage_python(session: Session, root: Path, python: str) -> None:
    name = f"python3.{minor_of(python)}"
    archive = Archive(session.cache, DEBIAN_PYTHONS[minor_of(python)], "riscv64")
    unpack(archive.alone([package.format(name) for package in _PACKAGES]), root)
    shutil.rmtree(root / "usr/share", ignore_errors=True)
    for static_library in (root / "usr/lib").rglob("libpython*.a"):
        static_library.unlink()


def stage_tools(
    session: Session, root: Path, python: str, requirements: Sequence[str], prefix: str | None = None
) -> None:
    """Install `requirements` in the interpreter's folder of the manylinux layout, or in another `prefix`."""
    prefix = prefix or prefix_of(python)
    folder = root / prefix.lstrip("/")
    if is_packaged(python):
        make_environment(folder, python, f"/usr/bin/python3.{minor_of(python)}")
    target = Target(python, f"3.{minor_of(python)}.0", GLIBC_MINOR)
    for wheel in resolve(requirements, target, configured_indexes(), session.cache):
        install_wheel(wheel.path, folder, python, prefix)


def python_mounts(session: Session, pythons: Sequence[str]) -> list[Mount]:
    return [mount for python in pythons for mount in _bytecode_compiler(session, python)[1]]


def finish_pythons(session: Session, container: Container, pythons: Sequence[str]) -> None:
    """Copy /stage/files into the image and compile its bytecode, or QEMU would do that at each start."""
    container.output(["cp", "-dR", "--preserve=mode,timestamps", "/stage/files/.", "/"], "copy the Pythons")
    container.output(["ldconfig"], "update the library cache")
    for python in pythons:
        folders = [f"{prefix_of(python)}/lib"]
        folders += [f"/usr/lib/python3.{minor_of(python)}"] if is_packaged(python) else []
        folders += ["/opt/_internal/tools/lib"] if python == "cp313" else []
        compiler = _bytecode_compiler(session, python)[0]
        container.output(
            [compiler, "-I", "-m", "compileall", "-q", "-x", "/test/", *folders], "compile bytecode"
        )
        container.output(
            [f"{prefix_of(python)}/bin/python", "-c", "import ctypes, sqlite3, ssl"], f"run {python}"
        )


def _bytecode_compiler(session: Session, python: str) -> tuple[str, tuple[Mount, ...]]:
    if not is_native() and minor_of(python) in DEBIAN_PYTHONS:
        try:
            host = get_host_python(minor_of(python), session.cache, session.say)
        except NotReadyError as error:
            session.say(f"compiling bytecode under emulation: {error.message}")
        else:
            return host.executable, host.mounts
    return f"{prefix_of(python)}/bin/python", ()
