"""A whole riscv64 machine under QEMU, like a board: a disk, Debian, Podman, a network and no compiler."""

import os
import shlex
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from builder.cache import folder_once
from builder.containers.engine.container import network_settings
from builder.containers.images.layers import with_packages
from builder.containers.images.prepare import prepare_image
from builder.containers.vm.boot import FIRMWARE, QEMU, get_qemu, initramfs, unpack_kernel
from builder.recipe.model import SystemPackages
from builder.sources.debian import DebianArchive, find_mirror
from builder.sources.debian_mirrors import SUITE
from builder.sources.index.settings import configured_indexes
from tests.support.engines import own_engine

CACHE = platformdirs.user_cache_path("rvwheels")
INIT = Path(__file__).parents[1] / "slow/native/init.sh"
MODULES = ("virtio_blk", "crc32c_generic", "ext4", "overlay", "9pnet_virtio", "9p", "virtio_net")
PACKAGES = SystemPackages(apt=("podman", "crun", "debian-archive-keyring"))
STORE = "var/lib/containers/storage"
COMPILERS = "/usr/bin/cc /usr/bin/c++ /usr/bin/*gcc* /usr/bin/*g++* /usr/libexec/gcc"


@dataclass(frozen=True)
class Riscv64Host:
    folder: Path

    @property
    def share(self):
        """The machine's /share."""
        return self.folder / "share"

    def prepare(self, image_reference):
        """What an earlier run has made stays, the disk with all that was done on it too."""
        self.share.mkdir(parents=True, exist_ok=True)
        folder_once(self.folder / "boot", _fill_boot)
        if not (self.folder / "disk").exists():
            _make_disk(image_reference, self.folder / "disk.partial")
            (self.folder / "disk.partial").rename(self.folder / "disk")

    def run(self, script):
        """Boot, run a Bash script as root, and power off. `share/output` shows the output meanwhile."""
        mounts, env = network_settings()
        for certificates in mounts:
            shutil.copyfile(certificates.source, self.share / "certificates.pem")
            env = {
                name: value.replace(certificates.target, "/share/certificates.pem")
                for name, value in env.items()
            }
        env |= {"HOME": "/root", "LANG": "C.UTF-8", "PATH": "/root/venv/bin:/usr/sbin:/usr/bin"}
        env |= {"PIP_INDEX_URL": configured_indexes().urls[0], "RVWHEELS_DEBIAN_MIRROR": find_mirror()}
        start = [
            shlex.join(["export", *map("=".join, env.items())]),
            f"date -s @{int(time.time())} >/dev/null",
        ]
        (self.share / "command").write_text("\n".join([*start, "cd /root", script]))
        (self.share / "status").unlink(missing_ok=True)
        console = self._boot()
        assert (self.share / "status").exists(), console
        output = (self.share / "output").read_text(errors="replace")
        assert (self.share / "status").read_text() == "0\n", output
        return output

    def _boot(self):
        qemu = get_qemu(CACHE, print)
        options = {
            "-machine": "virt",
            "-cpu": "sifive-u54",
            "-m": "4G",
            "-bios": qemu.folder / FIRMWARE,
            "-kernel": self.folder / "boot/vmlinux",
            "-initrd": self.folder / "boot/initramfs",
            "-append": "console=ttyS0 quiet panic=-1",
            "-display": "none",
            "-serial": f"file:{self.folder}/console",
            "-drive": f"file={self.folder}/disk,format=raw,if=virtio,cache=unsafe",
            "-virtfs": f"local,path={self.share},mount_tag=share,security_model=none",
            "-netdev": "user,id=net,ipv6=off",
            "-device": "virtio-net-pci,netdev=net,romfile=",
        }
        qemu.run_on_host(
            QEMU, "-nodefaults", "-no-reboot", *(word for pair in options.items() for word in pair)
        )
        return (self.folder / "console").read_text(errors="replace")


def _fill_boot(folder):
    with TemporaryDirectory(dir=folder) as root:
        unpack_kernel(DebianArchive(CACHE, SUITE, "riscv64"), Path(root)).rename(folder / "vmlinux")
        (folder / "initramfs").write_bytes(initramfs(Path(root), INIT, MODULES))


def _store_image(engine, reference, store):
    """From outside, since the emulated machine would spend most of an hour on checksums and unpacking."""
    with TemporaryDirectory() as state:
        podman = [
            "podman",
            "--storage-driver=overlay",
            "--root",
            store,
            "--runroot",
            state,
            "--tmpdir",
            state,
        ]
        with subprocess.Popen([*podman, "load", "--quiet"], stdin=subprocess.PIPE) as load:
            load.stdin.writelines(engine.api.get_image(reference))
    assert load.returncode == 0
    # Podman's own database remembers the folder's path on this side.
    shutil.rmtree(store / "libpod", ignore_errors=True)
    (store / "db.sql").unlink(missing_ok=True)


def _make_disk(image_reference, disk):
    with own_engine() as engine, engine.folder() as root:
        image = with_packages(engine, prepare_image(engine, "debian", image_reference), PACKAGES, len)
        with engine.container(image.id) as container:
            container.output(["sh", "-c", f"rm -rf {COMPILERS}"], "remove the compilers")
            with subprocess.Popen(["tar", "-x", "-C", root], stdin=subprocess.PIPE) as tar:
                tar.stdin.writelines(engine.api.export(container.id))
        assert tar.returncode == 0
        _store_image(engine, image_reference, root / STORE)
        for mark in (".dockerenv", "run/.containerenv"):
            (root / mark).unlink(missing_ok=True)
        env = os.environ | {"PATH": f"/usr/sbin:{os.environ['PATH']}"}
        subprocess.run(["mke2fs", "-qF", "-t", "ext4", "-d", root, disk, "24G"], check=True, env=env)
