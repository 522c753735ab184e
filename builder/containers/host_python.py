"""CPython for the host's CPU: many times faster than under QEMU at bytecode, repair and build backends."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builder.cache import folder_once
from builder.containers.kit import SUITE, Kit, KitPlan, get_kit
from builder.containers.mounts import Mount

DEBIAN_PYTHONS = {13: SUITE, 14: "testing", 15: "testing"}
"""The suite that has each minor version."""

TOOL_MINOR = 13


@dataclass(frozen=True)
class HostPython:
    kit: Kit
    library: Path
    """The kit's standard library, with bytecode."""

    @property
    def executable(self) -> str:
        """In a container."""
        return f"{self.kit.home}/usr/bin/{self.kit.name}"

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return self.kit.mount, Mount(self.library, f"{self.kit.home}/usr/lib/{self.kit.name}")

    @property
    def release(self) -> str:
        return self.kit.versions[f"{self.kit.name}-minimal"]

    def run_on_host(self, *arguments: str | Path) -> None:
        self.kit.run_on_host(f"usr/bin/{self.kit.name}", "-IB", *arguments)


def get_host_python(minor: int, cache: Path, say: Callable[[str], None]) -> HostPython:
    name = f"python3.{minor}"
    packages = (f"{name}-minimal", f"lib{name}-stdlib")
    kit = get_kit(KitPlan(name, (f"usr/bin/{name}",), packages, suite=DEBIAN_PYTHONS[minor]), cache, say)
    python = HostPython(kit, kit.folder.with_name(f"{kit.folder.name}-library"))

    def compile_library(folder: Path) -> None:
        shutil.copytree(kit.folder / "usr/lib" / name, folder, symlinks=True, dirs_exist_ok=True)
        python.run_on_host("-m", "compileall", "-q", "-x", "/test/", folder)

    folder_once(python.library, compile_library)
    return python
