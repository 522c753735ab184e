"""`--shell-on-failure`."""

from typing import TYPE_CHECKING

from builder.cli.terminal import note

if TYPE_CHECKING:
    from builder.containers.container import Container


def failure_shell(container: "Container", env: dict[str, str], cwd: str) -> None:
    from builder.containers.attach import attach

    note(f"a command failed; this is a shell in its container, in {cwd}. `exit` ends the job")
    attach(container, ["bash", "--norc"], env, cwd, stdout=2)
