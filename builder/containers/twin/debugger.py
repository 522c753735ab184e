"""gdb for the host's CPU, behind the `debug` command of guest/shell/."""

from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Mount
from builder.containers.engine.emulation import is_native
from builder.containers.twin.host_tools import HostToolsPlan, get_host_tools
from builder.errors import InputError, NotReadyError

SHELL_COMMANDS = f"{GUEST.target}/shell"

_GDB = HostToolsPlan("gdb", ("usr/bin/gdb-multiarch",), ("gdb-multiarch",))


def debugger_mounts(engine: Engine) -> list[Mount]:
    """None on a riscv64 host, where the image's own gdb works."""
    if is_native():
        return []
    try:
        return [get_host_tools(_GDB, engine.cache, engine.say).mount]
    except (NotReadyError, InputError) as error:
        engine.say(f"there is no `debug` command: {error.message}")
        return []
