"""Whether this machine can run riscv64 programs, by itself or through QEMU and binfmt_misc."""

import platform
import re
import struct
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.containers.engine.container import Mount

BINFMT = Path("/proc/sys/fs/binfmt_misc")

_EM_RISCV = 243


def is_native() -> bool:
    return platform.machine() == "riscv64"


def cpuinfo_mounts(folder: Path, cores: int) -> list[Mount]:
    """A /proc/cpuinfo of the baseline's CPU, kept in `folder`. QEMU before 8.1 shows the host's."""
    if is_native():
        return []
    harts = (f"processor\t: {n}\nhart\t\t: {n}\nisa\t\t: rv64imafdc\nmmu\t\t: sv39\n\n" for n in range(cores))
    (folder / "cpuinfo").write_text("".join(harts))
    return [Mount(folder / "cpuinfo", "/proc/cpuinfo")]


@dataclass(frozen=True)
class BinfmtEntry:
    name: str
    flags: str
    interpreter: Path


def find_handler(binfmt: Path = BINFMT) -> BinfmtEntry | None:
    """The enabled binfmt_misc entry for riscv64 programs, if one can be seen."""
    for entry in sorted(binfmt.glob("*")):
        if entry.name in ("register", "status"):
            continue
        state, *lines = entry.read_text().splitlines()
        fields = {key.rstrip(":"): value for key, _, value in (line.partition(" ") for line in lines)}
        magic = bytes.fromhex(fields.get("magic", ""))
        if state == "enabled" and magic.startswith(b"\x7fELF\x02") and magic[18:20] == bytes([_EM_RISCV, 0]):
            return BinfmtEntry(entry.name, fields.get("flags", ""), Path(fields["interpreter"]))
    return None


def configured_interpreter(folders: Iterable[str]) -> Path | None:
    """The QEMU that an installed package would register."""
    for config in filter(Path.is_file, (Path(folder, "qemu-riscv64.conf") for folder in folders)):
        for rule in re.findall(r"^:.*", config.read_text(), re.M):
            return Path(rule.split(":")[6])
    return None


def is_dynamic(program: Path) -> bool:
    """Such a QEMU finds none of its libraries in a container. One that cannot be seen is an outer host's."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError), program.open("rb") as file:
        return bool(list(ELFFile(file).iter_segments("PT_INTERP")))
    return False


def runs_riscv64() -> bool:
    """Try it: inside another container the handler works although binfmt_misc cannot be seen."""
    exit_zero = struct.pack("<3I", 0x00000513, 0x05D00893, 0x00000073)  # li a0,0; li a7,93; ecall
    base, size = 0x10000, 120 + len(exit_zero)
    header = struct.pack("<HHIQQQIHHHHHH", 2, _EM_RISCV, 1, base + 120, 64, 0, 4, 64, 56, 1, 0, 0, 0)
    segment = struct.pack("<IIQQQQQQ", 1, 5, 0, base, base, size, size, 0x1000)
    with TemporaryDirectory() as folder:
        program = Path(folder, "exit-zero")
        program.write_bytes(b"\x7fELF\x02\x01\x01".ljust(16, b"\0") + header + segment + exit_zero)
        program.chmod(0o700)
        try:
            return subprocess.run([program], capture_output=True, check=False).returncode == 0
        except OSError:
            return False
