"""CPython for the host's CPU: many times faster than under QEMU at bytecode, repair and build backends.

It can pose as the image's own: exactly if it is the same release, and else with its own standard library.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Mount
from builder.containers.facts import Image
from builder.containers.twin.compiler import NoTwinError, TwinDiffersError, compare_both_ways
from builder.containers.twin.host_tools import SUITE, HostTools, HostToolsPlan, get_host_tools
from builder.errors import FailedError
from builder.pythons import minor_of, prefix_of

DEBIAN_PYTHONS = {13: SUITE, 14: "testing", 15: "testing"}
"""The suite that has each minor version."""

TOOL_MINOR = 13
GAVE_UP = "needs-emulation"
"""The twin leaves this file in the job folder, and prints a line, when it meets riscv64 code."""

_PROBE = f"{GUEST.target}/twin/check/probe.py"


@dataclass(frozen=True)
class HostPython:
    tools: HostTools
    library: Path
    """The tools' standard library, with bytecode."""

    @property
    def executable(self) -> str:
        """In a container."""
        return f"{self.tools.home}/usr/bin/{self.tools.name}"

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return self.tools.mount, Mount(self.library, f"{self.tools.home}/usr/lib/{self.tools.name}")

    @property
    def release(self) -> str:
        return self.tools.versions[f"{self.tools.name}-minimal"]

    @property
    def magic(self) -> str:
        """Of its bytecode."""
        return next((self.library / "__pycache__").glob("os.*.pyc")).read_bytes()[:4].hex()

    def run_on_host(self, *arguments: str | Path) -> None:
        self.tools.run_on_host(f"usr/bin/{self.tools.name}", "-IB", *arguments)


def get_host_python(minor: int, cache: Path, say: Callable[[str], None]) -> HostPython:
    name = f"python3.{minor}"
    packages = (f"{name}-minimal", f"lib{name}-stdlib")
    tools = get_host_tools(
        HostToolsPlan(name, (f"usr/bin/{name}",), packages, suite=DEBIAN_PYTHONS[minor]), cache, say
    )
    python = HostPython(tools, tools.folder.with_name(f"{tools.folder.name}-library"))

    def compile_library(folder: Path) -> None:
        shutil.copytree(tools.folder / "usr/lib" / name, folder, symlinks=True, dirs_exist_ok=True)
        python.run_on_host("-m", "compileall", "-q", "-x", "/test/", folder)

    folder_once(python.library, compile_library)
    return python


class NeedsEmulationError(FailedError):
    def __init__(self) -> None:
        super().__init__("the build needs the emulated Python", "build.emulate-python: true saves that")


def posing_as(
    host: HostPython, image: Image, python: str, executable: str, *, exact: bool = True
) -> list[str]:
    """A command to use in place of `executable`. CPython finds its environment by the name it is given."""
    return [
        "env",
        f"--argv0={executable}",
        host.executable,
        f"{GUEST.target}/twin/twin_python.py",
        image.facts.glibc,
        image.facts.pythons[python].suffixes,
        _kind(exact),
    ]


def _kind(exact: bool) -> str:
    return "exact" if exact else "compatible"


def objection_to(host: HostPython, engine: Engine, image: Image, python: str, *, exact: bool = True) -> str:
    """Why `host` cannot stand in for the image's interpreter, or nothing if it can."""
    own = f"{prefix_of(python)}/bin/python"

    def check(folder: Path) -> None:
        probe = [_PROBE, _kind(exact)]
        ways = [
            ([*posing_as(host, image, python, own, exact=exact), *probe], host.mounts),
            ([own, *probe], ()),
        ]
        try:
            compare_both_ways(engine, image, ways)
        except TwinDiffersError as error:
            (folder / "objection").write_text(error.message)
        else:
            (folder / "objection").touch()

    installed = image.facts.packages.get(f"python3.{minor_of(python)}-minimal")
    code = code_key("containers/twin/python.py", "guest/twin/twin_python.py", "guest/twin/check/probe.py")
    key = key_of(image.digest, image.facts.pythons[python], installed, host.release, exact, code)
    try:
        verdict = folder_once(engine.cache / "twins" / f"{python}-check-{key[:16]}", check)
    except NoTwinError as error:
        # The probe did not run. That may be the engine's fault, so the next build tries again.
        return error.message
    return (verdict / "objection").read_text()
