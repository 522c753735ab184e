"""Python environments for containers, put together on the host from cached, byte-compiled wheels."""

import os
from collections.abc import Sequence
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.container import GUEST, Mount
from builder.containers.job_folder import copy_tree
from builder.containers.twin.toolchain import host_python
from builder.pipeline.site import Site
from builder.pythons import minor_of, prefix_of
from builder.sources.index.resolve import ResolvedWheel
from builder.wheel.install import install_wheel, make_environment, site_packages


def create_environment(
    site: Site, folder: Path, python: str, prefix: str, wheels: Sequence[ResolvedWheel]
) -> None:
    make_environment(folder, python, site.image.facts.pythons[python].executable)
    for wheel in wheels:
        copy_tree(installed(site, wheel, python, prefix), folder)
    (folder / ".seal").unlink(missing_ok=True)
    if not any(wheel.pin.name == "pip" for wheel in wheels):
        _borrow_pip(folder, python, prefix)


def _borrow_pip(folder: Path, python: str, prefix: str) -> None:
    """Scripts expect pip, and every image in the manylinux layout has one."""
    (folder / site_packages(python) / "pip").symlink_to(f"{prefix_of(python)}/{site_packages(python)}/pip")
    for name in ("pip", "pip3"):
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {prefix}/bin/python -m pip "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def installed(site: Site, wheel: ResolvedWheel, python: str, prefix: str) -> Path:
    """The wheel's files as they lie in an environment. No job's container can reach this copy."""

    def fill(folder: Path) -> None:
        install_wheel(wheel.path, folder, python, prefix)
        compile_bytecode(site, folder, python, prefix)

    magic = site.image.facts.pythons[python].magic
    key = key_of(wheel.pin.sha256, python, magic, prefix, code_key("wheel/install.py"))
    return folder_once(site.session.cache / "environments" / f"{wheel.pin.name}-{python}-{key[:16]}", fill)


def compile_bytecode(site: Site, folder: Path, python: str, prefix: str, worth_a_container: int = 1) -> None:
    """Compiling runs none of the code. Without bytecode, every import under QEMU would do it again."""
    if host := host_python(site.session, site.toolchain, minor_of(python)):
        host.run_on_host("-S", GUEST.source / "bytecode.py", folder, prefix, str(site.jobs))
    elif sum(name.endswith(".py") for _, _, names in os.walk(folder) for name in names) >= worth_a_container:
        command = [site.image.facts.pythons[python].executable, "-IS", f"{GUEST.target}/bytecode.py"]
        with site.session.engine.container(
            site.image.id, [Mount(folder, prefix, writable=True)]
        ) as container:
            container.output([*command, prefix, prefix, str(site.jobs)], "compile bytecode")
