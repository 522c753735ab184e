"""Where containers run: an image with its toolchain, under a build's limits."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from builder.containers.engine.container import Container, Mount, Sink
from builder.containers.engine.session import Session
from builder.containers.facts import Image
from builder.containers.twin.toolchain import Toolchain
from builder.errors import FailedError
from builder.pipeline.run import Shell


@dataclass(frozen=True)
class Site:
    session: Session
    image: Image
    toolchain: Toolchain
    jobs: int
    """Cores for one job."""
    memory: int | None = None
    shell_on_failure: Shell | None = None

    def container(self, mounts: Sequence[Mount], *, network: bool) -> AbstractContextManager[Container]:
        return self.session.engine.container(self.image.id, mounts, network=network, memory=self.memory)

    def run(
        self,
        container: Container,
        what: str,
        command: Sequence[str],
        sink: Sink,
        env: Mapping[str, str],
        cwd: str,
    ) -> None:
        if code := container.run(command, sink, env, cwd):
            if container.was_out_of_memory():
                sink(b"\nrvwheels: error: out of memory\n")
            if self.shell_on_failure:
                self.shell_on_failure(container, dict(env), cwd)
            raise FailedError(f"{what} exited with code {code}")


def bash(script: str) -> list[str]:
    """Stops at the first failing command, also inside a pipeline."""
    return ["bash", "-e", "-o", "pipefail", "-c", script, "script"]
