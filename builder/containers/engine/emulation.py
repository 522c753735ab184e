"""Whether this machine can run riscv64 programs, by itself or through QEMU and binfmt_misc."""

import platform
import struct
import subprocess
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


def handler_flags(binfmt: Path = BINFMT) -> tuple[str, str] | None:
    """Name and flags of the enabled binfmt_misc entry for riscv64 programs, if one can be seen."""
    for entry in sorted(binfmt.glob("*")):
        if entry.name in ("register", "status"):
            continue
        state, *lines = entry.read_text().splitlines()
        fields = {key.rstrip(":"): value for key, _, value in (line.partition(" ") for line in lines)}
        magic = bytes.fromhex(fields.get("magic", ""))
        if state == "enabled" and magic.startswith(b"\x7fELF\x02") and magic[18:20] == bytes([_EM_RISCV, 0]):
            return entry.name, fields.get("flags", "")
    return None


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
