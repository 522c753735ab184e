"""What a virtual machine boots from, all taken from Debian: QEMU, firmware, a kernel and an initramfs."""

import lzma
import re
import stat
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from builder.cache import code_key, folder_once
from builder.containers.engine.container import GUEST, HOME, Mount
from builder.containers.twin.host_tools import SUITE, HostTools, HostToolsPlan, get_host_tools
from builder.errors import NotReadyError
from builder.sources.debian import DebianArchive, unpack

QEMU = "usr/bin/qemu-system-riscv64"
FIRMWARE = "usr/lib/riscv64-linux-gnu/opensbi/generic/fw_dynamic.bin"

_QEMU_TOOLS = HostToolsPlan("qemu", (QEMU,), ("qemu-system-riscv",))
_MODULES = ("9pnet_virtio", "9p", "overlay", "virtio_net")


@dataclass(frozen=True)
class Kernel:
    folder: Path
    """Holds `vmlinux`, `initramfs` and `release`."""

    @property
    def release(self) -> str:
        return (self.folder / "release").read_text()

    @property
    def mount(self) -> Mount:
        return Mount(self.folder, f"{HOME}/kernel")


def get_qemu(cache: Path, say: Callable[[str], None]) -> HostTools:
    return get_host_tools(_QEMU_TOOLS, cache, say)


def get_kernel(cache: Path, say: Callable[[str], None]) -> Kernel:
    def fill(folder: Path) -> None:
        say("fetching a riscv64 kernel from Debian")
        with TemporaryDirectory(dir=folder) as scratch:
            root = Path(scratch)
            image = unpack_kernel(DebianArchive(cache, SUITE, "riscv64"), root)
            (folder / "release").write_text(image.name.partition("-")[2])
            (folder / "initramfs").write_bytes(initramfs(root, GUEST.source / "vm/init.sh", _MODULES))
            image.rename(folder / "vmlinux")

    key = code_key("containers/vm/boot.py", "guest/vm/init.sh")
    return Kernel(folder_once(cache / "twins" / f"kernel-{key[:16]}", fill))


def unpack_kernel(archive: DebianArchive, root: Path) -> Path:
    """Put the current kernel, its modules and BusyBox under `root`, and return the kernel's file."""
    (pointer,) = archive.alone(["linux-image-riscv64"])
    query = ["dpkg-deb", "--field", str(pointer), "Depends"]
    depends = subprocess.run(query, capture_output=True, text=True, check=False).stdout
    unpack(archive.alone([*re.findall(r"linux-[^\s,]+-riscv64", depends), "busybox-static"]), root)
    if (image := next(root.glob("boot/vmlinu*"), None)) is None:
        raise NotReadyError(f"Debian's {pointer.name} no longer leads to a kernel")
    return image


def initramfs(root: Path, init: Path, modules: Sequence[str]) -> bytes:
    """BusyBox, `init`, and as /NUMBER-NAME.ko these modules of `root`, after those that they depend on."""
    packaged = {file.name.partition(".")[0].replace("-", "_"): file for file in root.rglob("*.ko.xz")}
    ordered: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in packaged and name not in ordered:  # the rest is built in
            content = lzma.decompress(packaged[name].read_bytes())  # here, since the guest is slow at it
            for names in re.findall(rb"\0depends=([\w,-]+)", content):
                for other in names.decode().replace("-", "_").split(","):
                    add(other)
            ordered[name] = content

    for module in modules:
        add(module)
    files = {"init": init.read_bytes(), "busybox": (root / "usr/bin/busybox").read_bytes()}
    return _cpio(files | {f"{at:02}-{name}.ko": ordered[name] for at, name in enumerate(ordered)})


def _cpio(files: Mapping[str, bytes]) -> bytes:
    """The `newc` format, which is the one that the kernel unpacks. Every file is executable."""
    archive = bytearray()
    for inode, (name, content) in enumerate([*files.items(), ("TRAILER!!!", b"")], 1):
        header = (inode, stat.S_IFREG | 0o755, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0)
        for part in (f"070701{''.join(f'{field:08x}' for field in header)}{name}\0".encode(), content):
            archive += part + bytes(-len(part) % 4)
    return bytes(archive)
