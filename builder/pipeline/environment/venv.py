"""Python environments for containers, put together on the host from cached, byte-compiled wheels."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.container import GUEST, Mount
from builder.containers.job_folder import copy_tree
from builder.containers.spec import ContainerSpec
from builder.pythons import prefix_of
from builder.sources.index.resolve import ResolvedWheel
from builder.wheel.install import install_wheel, make_environment, site_packages

_OF_TESTS = re.compile(r"tests?|testing|conftest|test_\w+")


def create_venv(
    spec: ContainerSpec, folder: Path, python: str, prefix: str, wheels: Sequence[ResolvedWheel]
) -> None:
    make_environment(folder, python, spec.facts.pythons[python].executable)
    for wheel in wheels:
        copy_tree(installed(spec, wheel, python, prefix), folder)
    (folder / ".seal").unlink(missing_ok=True)
    if not any(wheel.pin.name == "pip" for wheel in wheels):
        _borrow_pip(folder, python, prefix)


def _borrow_pip(folder: Path, python: str, prefix: str) -> None:
    """Scripts expect pip, and every image in the manylinux layout has one."""
    (folder / site_packages(python) / "pip").symlink_to(f"{prefix_of(python)}/{site_packages(python)}/pip")
    for name in ("pip", "pip3"):
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {prefix}/bin/python -m pip "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def put_installed_first(folder: Path, python: str, modules: Sequence[str], trees: Sequence[str]) -> None:
    """Keep the copies of these modules in the source `trees` from hiding the installed ones."""
    site = folder / site_packages(python)
    # Some wheels ship a top-level `tests` by mistake. The one that the recipe copies is meant.
    names = [name for name in modules if not _OF_TESTS.fullmatch(name)]
    arguments = (names, tuple(f"{tree}/" for tree in trees))
    shutil.copyfile(GUEST.source / "testing/installed_first.py", site / "_rvwheels_first.py")
    (site / "rvwheels-first.pth").write_text(f"import _rvwheels_first; _rvwheels_first.enable{arguments!a}\n")


def installed(spec: ContainerSpec, wheel: ResolvedWheel, python: str, prefix: str) -> Path:
    """The wheel's files as they lie in an environment. No job's container can reach this copy."""

    def fill(folder: Path) -> None:
        install_wheel(wheel.path, folder, python, prefix)
        compile_bytecode(spec, folder, python, prefix)

    key = key_of(
        wheel.pin.sha256, python, bytecode_source(spec, python), prefix, code_key("wheel/install.py")
    )
    return folder_once(spec.engine.cache / "environments" / f"{wheel.pin.name}-{python}-{key[:16]}", fill)


def bytecode_source(spec: ContainerSpec, python: str) -> tuple[str, str]:
    """What makes the bytecode, for the key of a cached folder: a project may name any image."""
    return spec.facts.pythons[python].magic, "host" if spec.host_python(python) else spec.image.digest


def compile_bytecode(
    spec: ContainerSpec, folder: Path, python: str, prefix: str, worth_a_container: int = 1
) -> None:
    """Compiling runs none of the code. Without bytecode, every import under QEMU would do it again."""
    if host := spec.host_python(python):
        host.run_on_host("-S", GUEST.source / "twin/bytecode.py", folder, prefix, str(spec.cores))
    elif sum(name.endswith(".py") for _, _, names in os.walk(folder) for name in names) >= worth_a_container:
        command = [spec.facts.pythons[python].executable, "-IS", f"{GUEST.target}/twin/bytecode.py"]
        # Other packages get this bytecode, and `before-all` may have replaced the interpreter.
        image_id = spec.image.pristine_id or spec.image.id
        with spec.engine.container(image_id, [Mount(folder, prefix, writable=True)]) as container:
            container.output([*command, prefix, prefix, str(spec.cores)], "compile bytecode")
