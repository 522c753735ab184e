"""What the containers of a build are started with."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from builder.containers.engine.client import Engine
from builder.containers.engine.container import CommandError, Container, Mount, Sink
from builder.containers.facts import Image, ImageFacts
from builder.containers.twin.debugger import debugger_mounts
from builder.containers.twin.python import HostPython
from builder.containers.twin.toolchain import Toolchain, host_python
from builder.pythons import minor_of

Shell = Callable[[Container, dict[str, str], str], object]
"""Opens an interactive shell in a container, with these variables and in this folder."""


@dataclass(frozen=True)
class ContainerSpec:
    """An image with its toolchain, under a build's limits."""

    engine: Engine
    image: Image
    toolchain: Toolchain
    cores: int
    memory: int | None = None
    shell_on_failure: Shell | None = None
    has_debugger: bool = False
    """One with a shell has it anyway."""

    @property
    def facts(self) -> ImageFacts:
        return self.image.facts

    def host_python(self, python: str) -> HostPython | None:
        return host_python(self.engine, self.toolchain, minor_of(python))

    def container(
        self, mounts: Sequence[Mount], *, network: bool, in_background: Sequence[str] = ()
    ) -> AbstractContextManager[Container]:
        if self.shell_on_failure or self.has_debugger:
            mounts = [*mounts, *debugger_mounts(self.engine)]
        return self.engine.container(
            self.image.id, mounts, network=network, memory=self.memory, in_background=in_background
        )

    def run(
        self,
        container: Container,
        what: str,
        command: Sequence[str],
        sink: Sink,
        env: Mapping[str, str],
        cwd: str,
        raising: type[CommandError] = CommandError,
    ) -> None:
        if code := container.run(command, sink, env, cwd):
            if container.was_out_of_memory():
                sink(b"\nrvwheels: error: out of memory\n")
            if self.shell_on_failure:
                self.shell_on_failure(container, dict(env), cwd)
            raise raising(f"{what} exited with code {code}", code)


def bash(script: str) -> list[str]:
    """Stops at the first failing command, also inside a pipeline."""
    return ["bash", "-e", "-o", "pipefail", "-c", script, "script"]
