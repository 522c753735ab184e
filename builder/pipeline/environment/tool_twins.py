"""Giving the build tools in a freshly installed environment their twins for the host's CPU."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from builder.containers.engine.container import GUEST
from builder.containers.job_folder import copy_tree
from builder.containers.spec import ContainerSpec
from builder.containers.twin.python import HostPython
from builder.containers.twin.table import twin_table
from builder.containers.twin.wheel_programs import module_twins, program_twin
from builder.pythons import is_free_threaded
from builder.record import Requirement
from builder.sources.index.listing import Indexes
from builder.sources.index.resolve import ResolvedWheel
from builder.wheel.audit.elf import ELF_MAGIC
from builder.wheel.install import site_packages

_COMMANDS = ("cython", "f2py", "meson")
"""They only turn text into text, or ask the emulated Python about the machine."""
_LAUNCHER = f"{GUEST.target}/twin/on_host.py"
_CYTHON_HOOK = f"{GUEST.target}/twin/cython_on_host.py"


@dataclass(frozen=True)
class ToolTwins:
    spec: ContainerSpec
    indexes: Indexes
    python: str
    prefix: str
    """The environment, as a container sees it."""

    def add(self, tree: Path, wheels: Sequence[ResolvedWheel]) -> None:
        """`tree` holds these wheels, and no container has seen it."""
        if host := self.spec.host_python(self.python):
            self._move_commands(tree, host)
        for wheel in wheels:
            self._add_modules(tree, wheel.pin)
            if wheel.pin.name in twin_table().wheels:
                self._replace_program(tree, wheel.pin)
            elif wheel.pin.name == twin_table().zig_wheel:
                self._wrap_zig(tree, wheel.pin)

    def modules_of(self, pin: Requirement) -> list[str]:
        """The files that `add` may install for this wheel, relative to the environment."""
        return [f"{site_packages(self.python)}/{name}" for name in _modules_in(self._modules(pin))]

    def _move_commands(self, tree: Path, host: HostPython) -> None:
        prefix, site = self.prefix, site_packages(self.python)
        launch = [host.executable, "-BSP", _LAUNCHER, prefix, f"{prefix}/{site}"]
        for script in (tree / "bin" / name for name in _COMMANDS):
            shebang, _, body = script.read_bytes().partition(b"\n") if script.is_file() else (b"", b"", b"")
            if shebang == f"#!{prefix}/bin/python".encode():
                # A shell runs the second line; for Python it is a string, so `python bin/meson` still works.
                start = f"#!/bin/sh\n'''exec' {' '.join(launch)} \"$0\" \"$@\" #'''\n"
                script.write_bytes(start.encode() + body)
        if (tree / site / "Cython/Compiler/Main.py").is_file():
            shutil.copyfile(GUEST.source / "twin/cython_on_host.py", tree / site / "_rvwheels_cython.py")
            hook = f"import _rvwheels_cython; _rvwheels_cython.enable({[*launch, _CYTHON_HOOK]!r})\n"
            (tree / site / "rvwheels-cython.pth").write_text(hook)

    def _modules(self, pin: Requirement) -> Path | None:
        host = self.spec.host_python(self.python)
        if host is None or is_free_threaded(self.python) or pin.name not in twin_table().modules:
            return None
        cache = self.spec.engine.cache
        return module_twins(cache, host.tools.machine, self.indexes, pin.name, pin.version, self.python)

    def _add_modules(self, tree: Path, pin: Requirement) -> None:
        folder, site = self._modules(pin), tree / site_packages(self.python)
        names = _modules_in(folder)
        # A wheel that was built here may be patched, and a twin must not hide a patched source.
        hides_sources = any((site / f"{name.rsplit('.', 2)[0]}.py").exists() for name in names)
        if folder is None or (hides_sources and not pin.url):
            return
        copy_tree(folder, site)
        # If a script installs another version, pip must remove these too.
        for record in site.glob(f"*-{pin.version}.dist-info/RECORD"):
            if canonicalize_name(record.parent.name.partition("-")[0]) == pin.name:
                record.write_text(record.read_text() + "".join(f"{name},,\n" for name in names))

    def _twin_of(self, pin: Requirement, name: str) -> Path | None:
        """None for a wheel that was built here, and so may be patched."""
        tools = self.spec.toolchain.twin_tools
        if tools is None or not pin.url:
            return None
        return program_twin(self.spec.engine.cache, tools, self.indexes, pin.name, pin.version, name)

    def _replace_program(self, tree: Path, pin: Requirement) -> None:
        if twin := self._twin_of(pin, pin.name):
            for file in [*tree.glob(f"bin/{pin.name}"), *tree.glob(f"lib/*/*/{pin.name}/**/bin/{pin.name}")]:
                with file.open("rb") as opened:
                    is_a_program = opened.read(len(ELF_MAGIC)) == ELF_MAGIC
                if is_a_program:
                    shutil.copyfile(twin, file)

    def _wrap_zig(self, tree: Path, pin: Requirement) -> None:
        """Even without a twin: left to itself, Zig would compile for all that this machine's CPU has."""
        zig = tree / site_packages(self.python) / pin.name / "zig"
        if not zig.is_file():
            return
        zig.rename(zig.with_name("zig-riscv64"))
        programs = {zig: GUEST.source / "twin/zig.sh", zig.with_name("zig-twin"): self._twin_of(pin, "zig")}
        for target, source in programs.items():
            if source:
                shutil.copyfile(source, target)
                target.chmod(0o755)


def _modules_in(folder: Path | None) -> list[str]:
    return [str(file.relative_to(folder)) for file in folder.rglob("*.so")] if folder else []
