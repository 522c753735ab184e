"""dpkg for the host's CPU, which installs riscv64 packages into an image."""

from builder.containers.engine.client import Engine
from builder.containers.engine.emulation import is_native
from builder.containers.twin.host_tools import HostTools, HostToolsPlan, get_host_tools

# dpkg and the packages' scripts start these thousands of times, and none cares which architecture it is for.
_HELPERS = (
    *("dpkg-deb", "dpkg-divert", "dpkg-split", "dpkg-trigger", "update-alternatives"),
    *("basename", "cat", "chmod", "cp", "ln", "mkdir", "mktemp", "mv", "readlink", "rm", "sort", "tr", "wc"),
    *("grep", "sed", "tar"),
)
_DPKG = HostToolsPlan(
    "dpkg",
    programs=tuple(f"usr/bin/{name}" for name in ("dpkg", *_HELPERS)),
    packages=("coreutils", "dpkg", "grep", "sed"),
    links=tuple((f"helpers/{name}", f"usr/bin/{name}") for name in _HELPERS),
)


def host_dpkg(engine: Engine) -> list[HostTools]:
    """For guest/image/dpkg.sh. Empty on riscv64."""
    return [] if is_native() else [get_host_tools(_DPKG, engine.cache, engine.say)]
