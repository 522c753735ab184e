"""An image's Pythons: adding one to the built-in image, and giving any image's their bytecode."""

import os
import shutil
import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from builder.containers import DATA
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Container, Mount
from builder.containers.engine.emulation import is_native
from builder.containers.facts import Image
from builder.containers.images.cpython import CPythonBuild
from builder.containers.images.layers import layer
from builder.containers.twin.python import DEBIAN_PYTHONS, TOOL_MINOR, HostPython, get_host_python
from builder.errors import InputError, NotReadyError
from builder.image_kinds import DEBIAN
from builder.pythons import minor_of, oldest_first, prefix_of
from builder.sources.archive import Archive
from builder.sources.debian import DebianArchive, unpack
from builder.sources.index.resolve import resolve
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import TargetPython
from builder.wheel.install import install_wheel, make_environment

CONTENTS = tomllib.loads((DATA / "debian.toml").read_text())

_PACKAGES = ("{}", "{}-minimal", "lib{}", "lib{}-minimal", "lib{}-stdlib", "lib{}-dev")
_ENSUREPIP = ("{}-venv", "python3-pip-whl")
"""Debian keeps it out of the standard library, and `python -m venv` fails without it."""


class UnusablePythonError(NotReadyError):
    """Debian testing has dropped this Python, or has moved too far from the image."""


def with_pythons(engine: Engine, image: Image, pythons: Sequence[str]) -> Image:
    """The built-in image gets those that it lacks from Debian's packages, or compiled once from source."""
    base = image
    for python in oldest_first(set(pythons) - set(image.facts.pythons)):
        if not image.kind.is_built_in:
            raise NotReadyError(
                f"image {image.name} has no {python}",
                f"it has {', '.join(oldest_first(image.facts.pythons))}; choose with --python or `pythons`",
            )
        image = layer(engine, image, python, partial(_add_python, engine, base, image, python))
    if uncompiled := [each for each in oldest_first(pythons) if image.facts.pythons[each].uncompiled]:
        image = layer(
            engine, image, ("bytecode", uncompiled), partial(_add_bytecode, engine, image, uncompiled)
        )
    return image


def stage_python(engine: Engine, root: Path, python: str) -> None:
    """Unpacked, not installed by dpkg: the newer ones come from testing, and would pull in its glibc."""
    name = f"python3.{minor_of(python)}"
    archive = DebianArchive(engine.cache, DEBIAN_PYTHONS[minor_of(python)], "riscv64")
    try:
        unpack(archive.alone([package.format(name) for package in _PACKAGES + _ENSUREPIP]), root)
    except InputError as error:
        raise UnusablePythonError(error.message) from error
    for folder in (root / "usr/share").iterdir():
        if folder.name != "python-wheels":
            shutil.rmtree(folder)
    for static_library in (root / "usr/lib").rglob("libpython*.a"):
        static_library.unlink()
    make_environment(root / prefix_of(python).lstrip("/"), python, f"/usr/bin/{name}")
    stage_tools(engine, root, python, CONTENTS["python-tools"], prefix_of(python))


def stage_tools(engine: Engine, root: Path, python: str, requirements: Sequence[str], prefix: str) -> None:
    target = TargetPython(python, f"3.{minor_of(python)}.0", DEBIAN.glibc_minor)
    for wheel in resolve(requirements, target, configured_indexes(with_project=False), engine.cache):
        install_wheel(wheel.path, root / prefix.lstrip("/"), python, prefix)


def compile_staged(engine: Engine, root: Path, python: str) -> bool:
    """Compile the bytecode of all under `root` on the host, if that has such a Python."""
    if host := _host_python(engine, python):
        host.run_on_host("-S", GUEST.source / "twin/bytecode.py", root, "", _cores())
    return host is not None


def install_staged(container: Container, python: str, *, is_compiled: bool) -> None:
    """Copy /stage/PYTHON into the image, with bytecode, or QEMU would compile that at each start."""
    stage, own = f"/stage/{python}", f"{prefix_of(python)}/bin/python"
    container.output(["cp", "-dR", "--preserve=mode,timestamps", f"{stage}/.", "/"], f"copy {python}")
    container.output(["ldconfig"], "update the library cache")
    spares = f"/usr/lib/python3.{TOOL_MINOR}/lib-dynload"
    try:
        container.output([own, "-IB", f"{GUEST.target}/image/whole_python.py", spares], f"run {python}")
    except NotReadyError as error:
        container.output(["rm", "-r", prefix_of(python)], f"remove {python}")
        raise UnusablePythonError(error.message) from error
    if not is_compiled:
        for folder in (f"/usr/lib/python3.{minor_of(python)}", "/opt/_internal", prefix_of(python)):
            _compile_folder(container, own, folder)


def _compile_folder(container: Container, interpreter: str, folder: str) -> None:
    command = [interpreter, "-IBS", f"{GUEST.target}/twin/bytecode.py", folder, folder, _cores()]
    container.output(command, "compile bytecode")


def _cores() -> str:
    return str(len(os.sched_getaffinity(0)))


def _host_python(engine: Engine, python: str) -> HostPython | None:
    if not is_native() and minor_of(python) in DEBIAN_PYTHONS:
        try:
            return get_host_python(minor_of(python), engine.cache, engine.say)
        except (NotReadyError, InputError) as error:
            engine.say(f"compiling bytecode under emulation: {error.message}")
    return None


def _add_bytecode(engine: Engine, image: Image, pythons: Sequence[str], reference: str) -> None:
    """The official image has none, so each new container would compile the modules that it imports."""
    engine.say(f"compiling the standard library of {', '.join(pythons)} as a cached layer")
    hosts = {python: _host_python(engine, python) for python in pythons}
    mounts = {mount for host in hosts.values() if host for mount in host.mounts}
    with engine.container(image.id, sorted(mounts, key=lambda mount: mount.target)) as container:
        for python, host in hosts.items():
            own = image.facts.pythons[python]
            compiler = host.executable if host and host.magic == own.magic else own.executable
            _compile_folder(container, compiler, str(own.uncompiled))
        container.commit(reference)


def _add_python(engine: Engine, base: Image, image: Image, python: str, reference: str) -> None:
    def add(stage_files: Callable[[Path], None]) -> None:
        with engine.folder() as stage:
            stage_files(stage / python)
            is_compiled = compile_staged(engine, stage / python, python)
            with engine.container(image.id, [Mount(stage, "/stage")]) as container:
                install_staged(container, python, is_compiled=is_compiled)
                container.commit(reference)

    engine.say(f"adding {python} to the image")
    if DEBIAN.is_ready(python):
        try:
            return add(lambda root: stage_python(engine, root, python))
        except UnusablePythonError as error:
            engine.say(f"Debian's {python} does not serve: {error.message}")
    return add(partial(_stage_compiled, engine, base, python))


def _stage_compiled(engine: Engine, base: Image, python: str, root: Path) -> None:
    root.mkdir()
    Archive(CPythonBuild.pinned(python).for_riscv64(engine, base), "python.tar").unpack(root / "opt")
    stage_tools(engine, root, python, CONTENTS["python-tools"], prefix_of(python))
