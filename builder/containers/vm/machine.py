"""A running virtual machine.

QEMU runs in a container of the image to test in, and serves that container's files as the guest's root.
So any image will do, the guest reaches no more than a container can, and what ends containers ends it too.
"""

import re
import secrets
import shlex
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from builder.containers.engine.client import Engine, default_memory
from builder.containers.engine.container import HOME, Container, Mount, Sink
from builder.containers.interactive import Dialogue, open_dialogue
from builder.containers.job_folder import JobFolder
from builder.containers.twin.host_tools import HostTools
from builder.containers.vm.boot import FIRMWARE, QEMU, Kernel, get_kernel, get_qemu
from builder.containers.vm.crashes import describe_crash
from builder.errors import NotReadyError
from builder.record import BASELINE_CPU

USER_HOME = "/home/tester"

_JOBS = f"{HOME}/jobs"
_QEMU_MEMORY = 384 << 20
"""What QEMU needs beside the guest's memory, a third of it for translated code."""
_LEAST_MEMORY, _USUAL_MEMORY = 256 << 20, 8 << 30
_MOST_CORES = 32
# The kernel's self-tests and the set-up of its tracing would take a third of the time to boot.
_SKIPPED = "jent_mod_init,tracer_init_tracefs,trace_eval_init,ftrace_check_for_weak_functions"
_KERNEL_OPTIONS = f"console=ttyS0 quiet panic=-1 cryptomgr.notests initcall_blacklist={_SKIPPED}"
_LONGEST_STATUS = 1 << 16


@dataclass(frozen=True)
class MachineShape:
    image: str
    cores: int
    memory: int | None
    network: bool

    @property
    def guest_memory(self) -> int:
        return max((self.memory or min(default_memory(), _USUAL_MEMORY)) - _QEMU_MEMORY, _LEAST_MEMORY)


@dataclass
class VirtualMachine:
    """Runs commands as a `Container` does, but as a user other than root, and only while `entered`."""

    container: Container
    shape: MachineShape
    kernel: str
    _dialogue: Dialogue
    _jobs: Path
    crashes: list[str] = field(default_factory=list)
    """Of processes during the last command."""
    ran_out_of_memory: bool = False
    is_idle: bool = True
    """False if an answer is still owed, after which the machine is of no more use."""

    @contextmanager
    def entered(self, folder: JobFolder) -> Iterator[JobFolder]:
        """Take the folder over, and yield it in its new place. Nothing is left of earlier ones' commands."""
        # Kept until the machine ends: the guest's cache would mistake a new file that reuses an inode.
        moved = JobFolder(folder.root.rename(self._jobs / folder.root.name))
        # The guest sees the host's owners, and writes only to a copy. The run's folder keeps other users out.
        subprocess.run(["chmod", "-R", "a+rwX", moved.root], check=True)
        self._control("enter", f"{_JOBS}/{moved.root.name}", str(int(time.time()) + 1))
        try:
            yield moved
        finally:
            if self.is_idle:
                self._control("leave")

    def run(self, command: Sequence[str], sink: Sink, env: Mapping[str, str], cwd: str) -> int:
        variables = [f"{name}={value}" for name, value in {**self.container.env, **env}.items()]
        return self._call(["run", cwd, *variables, *command], sink)

    def _control(self, *call: str) -> None:
        output = bytearray()
        if self._call(call, output.extend):
            self.is_idle = False
            raise NotReadyError(
                f"the virtual machine cannot {call[0]} a job: {output.decode(errors='replace')}"
            )

    def _call(self, call: Sequence[str], sink: Sink) -> int:
        token = secrets.token_hex(16)
        (self._jobs / token).write_text(shlex.join(call), errors="surrogateescape")
        self.is_idle = False
        self._dialogue.send(f"{token} {_JOBS}/{token}\n".encode())
        self._await(token.encode(), sink)
        status = bytearray()
        self._await(b"\n", lambda chunk: status.extend(chunk[: _LONGEST_STATUS - len(status)]))
        self.is_idle = True
        code, kills, reports = status.decode(errors="replace").split(" ", 2)
        self.ran_out_of_memory = kills != "0"
        self.crashes = list(dict.fromkeys(filter(None, map(describe_crash, reports.split("\t")))))
        return int(code)

    def _await(self, mark: bytes, sink: Sink) -> None:
        if not self._dialogue.read_until(mark, sink):
            self.container.raise_if_stopped()
            # What went wrong comes before a panic, and the kernel's backtrace after it.
            console = re.sub(
                r"(?s)(Kernel panic[^\n]*).*", r"\1", self._dialogue.errors.decode(errors="replace")
            )
            said = "\n".join(console.splitlines()[-10:])
            raise NotReadyError(f"the virtual machine stopped:\n{said}", "try --test-machine container")


@contextmanager
def booted(engine: Engine, shape: MachineShape) -> Iterator[VirtualMachine]:
    """The machine may still be starting; its first command waits for it."""
    qemu, kernel = get_qemu(engine.cache, engine.say), get_kernel(engine.cache, engine.say)
    with ExitStack() as stack:
        jobs = stack.enter_context(engine.folder())
        jobs.chmod(0o755)
        mounts = [qemu.mount, kernel.mount, Mount(jobs, _JOBS)]
        memory = shape.memory and shape.guest_memory + _QEMU_MEMORY
        container = stack.enter_context(
            engine.container(shape.image, mounts, network=shape.network, memory=memory)
        )
        dialogue = stack.enter_context(open_dialogue(container, _qemu_command(qemu, kernel, shape)))
        yield VirtualMachine(container, shape, kernel.release, dialogue, jobs)


def _qemu_command(qemu: HostTools, kernel: Kernel, shape: MachineShape) -> list[str]:
    options = [
        ("-machine", "virt"),
        # This core has Sv39 and nothing beyond rv64gc, whatever a release of QEMU turns on for `rv64`.
        ("-cpu", BASELINE_CPU),
        ("-accel", "tcg,tb-size=128"),
        ("-smp", str(min(shape.cores, _MOST_CORES))),
        ("-m", f"{shape.guest_memory >> 20}M"),
        ("-bios", f"{qemu.home}/{FIRMWARE}"),
        ("-kernel", f"{kernel.mount.target}/vmlinux"),
        ("-initrd", f"{kernel.mount.target}/initramfs"),
        ("-append", _KERNEL_OPTIONS + (" network=yes" if shape.network else "")),
        ("-display", "none"),
        ("-serial", "file:/dev/stderr"),
        ("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
        ("-chardev", "stdio,id=host,signal=off"),
        ("-device", "virtio-serial-pci"),
        ("-device", "virtserialport,chardev=host"),
    ]
    if shape.network:
        options += [("-netdev", "user,id=net"), ("-device", "virtio-net-pci,netdev=net,romfile=")]
    return [f"{qemu.home}/{QEMU}", "-nodefaults", "-no-reboot", *(word for pair in options for word in pair)]
