"""Running pure-Python generators on the host's CPU: Cython and Meson."""

import shutil
from pathlib import Path

from builder.containers.engine.container import GUEST
from builder.containers.twin.python import HostPython
from builder.wheel.install import site_packages

_COMMANDS = ("cython", "meson")
_LAUNCHER = f"{GUEST.target}/on_host.py"
_CYTHON_HOOK = f"{GUEST.target}/cython_on_host.py"


def move_generators(tree: Path, python: str, prefix: str, host: HostPython) -> None:
    """Edit freshly installed requirements, which a container will see at `prefix`."""
    site = tree / site_packages(python)
    launch = [host.executable, "-BSP", _LAUNCHER, prefix, f"{prefix}/{site_packages(python)}"]
    for script in (tree / "bin" / name for name in _COMMANDS):
        shebang, _, body = script.read_bytes().partition(b"\n") if script.is_file() else (b"", b"", b"")
        if shebang == f"#!{prefix}/bin/python".encode():
            # A shell runs the second line; for Python it is a string, so `python bin/meson` still works.
            script.write_bytes(f"#!/bin/sh\n'''exec' {' '.join(launch)} \"$0\" \"$@\" #'''\n".encode() + body)
    if (site / "Cython/Compiler/Main.py").is_file():
        shutil.copyfile(GUEST.source / "cython_on_host.py", site / "_rvwheels_cython.py")
        hook = f"import _rvwheels_cython; _rvwheels_cython.enable({[*launch, _CYTHON_HOOK]!r})\n"
        (site / "rvwheels-cython.pth").write_text(hook)
