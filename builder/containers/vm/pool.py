"""A run's virtual machines. One boots for a package, and then tests its wheels for every Python in turn."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from builder.containers.spec import ContainerSpec
from builder.containers.vm.machine import MachineShape, VirtualMachine, booted


@dataclass
class _Berth:
    lock: threading.Lock = field(default_factory=threading.Lock)
    running: ExitStack = field(default_factory=ExitStack)
    machine: VirtualMachine | None = None

    def shut_down(self) -> None:
        self.machine = None
        self.running.close()


class MachinePool:
    def __init__(self) -> None:
        self._berths: dict[tuple[str, MachineShape], _Berth] = {}

    def close(self) -> None:
        for berth in self._berths.values():
            berth.shut_down()

    @contextmanager
    def borrowed(self, spec: ContainerSpec, package: str, *, network: bool) -> Iterator[VirtualMachine]:
        """The borrower's time limit applies while it has the machine, and no longer."""
        shape = MachineShape(spec.image.id, spec.cores, spec.memory, network)
        berth = self._berths.setdefault((package, shape), _Berth())
        with berth.lock:
            spec.engine.raise_if_stopped()
            if berth.machine is None:
                self._shut_down_idle()
                berth.machine = berth.running.enter_context(booted(spec.engine.without_time_limit(), shape))
            try:
                with spec.engine.stopping(berth.machine.container.id):
                    yield berth.machine
            except Exception:
                spec.engine.raise_if_stopped()  # that is why the machine went silent
                raise
            finally:
                if spec.engine.is_stopped or not berth.machine.is_idle:
                    berth.shut_down()

    def _shut_down_idle(self) -> None:
        for berth in list(self._berths.values()):
            if berth.lock.acquire(blocking=False):
                try:
                    berth.shut_down()
                finally:
                    berth.lock.release()
