"""The interpreter's twin: the same CPython release for the host's CPU, posing as the image's own."""

from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.facts import Image
from builder.containers.host_python import HostPython
from builder.containers.mounts import GUEST
from builder.containers.session import Session
from builder.containers.twin import NoTwinError, TwinDiffersError, compare_both_ways
from builder.errors import FailedError
from builder.pythons import minor_of, prefix_of

GAVE_UP = "needs-emulation"
"""guest/twin_python.py leaves this file in the job folder, and prints a line, when it meets riscv64 code."""

_PROBE = f"{GUEST.target}/twin-check/probe.py"


class NeedsEmulationError(FailedError):
    def __init__(self) -> None:
        super().__init__("the build needs the emulated Python", "build.emulate-python: true saves that")


def posing_as(host: HostPython, image: Image, executable: str) -> list[str]:
    """A command to use in place of `executable`. CPython finds its environment by the name it is given."""
    return [
        "env",
        f"--argv0={executable}",
        host.executable,
        f"{GUEST.target}/twin_python.py",
        image.facts.glibc,
    ]


def objection_to(host: HostPython, session: Session, image: Image, python: str) -> str:
    """Why `host` cannot stand in for the image's interpreter, or nothing if it can."""
    own = f"{prefix_of(python)}/bin/python"

    def check(folder: Path) -> None:
        ways = [([*posing_as(host, image, own), _PROBE], host.mounts), ([own, _PROBE], ())]
        try:
            compare_both_ways(session, image, ways)
        except TwinDiffersError as error:
            (folder / "objection").write_text(error.message)
        else:
            (folder / "objection").touch()

    installed = image.facts.packages.get(f"python3.{minor_of(python)}-minimal")
    code = code_key("containers/twin_python.py", "guest/twin_python.py", "guest/twin-check/probe.py")
    key = key_of(image.digest, image.facts.pythons[python], installed, host.release, code)
    try:
        verdict = folder_once(session.cache / "twins" / f"{python}-check-{key[:16]}", check)
    except NoTwinError as error:
        # The probe did not run. That may be the engine's fault, so the next build tries again.
        return error.message
    return (verdict / "objection").read_text()
