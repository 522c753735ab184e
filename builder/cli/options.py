"""The options that several commands share, and what each stands for."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from builder.cli.terminal import confirm, note

if TYPE_CHECKING:
    from builder.containers.engine.client import Engine
    from builder.containers.engine.container import Container
    from builder.workspace import Accel, TestMachine, Workspace

ImportOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--import",
        metavar="PATH",
        help="First import the records in this folder, zip or file. May be repeated.",
    ),
]


class AccelChoice(StrEnum):
    auto = "auto"
    exact = "exact"
    compatible = "compatible"
    off = "off"


class MachineChoice(StrEnum):
    container = "container"
    vm = "vm"


class TestsChoice(StrEnum):
    smoke = "smoke"
    suite = "suite"


ImageOption = Annotated[
    str | None,
    typer.Option(
        "--image", metavar="IMAGE", help="The container image: auto, manylinux, debian or an OCI reference."
    ),
]
PythonsOption = Annotated[
    list[str] | None,
    typer.Option("--python", metavar="PYTHON", help="A Python, such as cp313. May be repeated."),
]
AccelOption = Annotated[
    AccelChoice | None,
    typer.Option(
        "--accel",
        help="How the compiler runs. auto or compatible: on the host's CPU, even if its release "
        "differs from the image's. exact: on the host's CPU only if the release is identical. "
        "off: under QEMU.",
    ),
]
TestMachineOption = Annotated[
    MachineChoice | None,
    typer.Option("--test-machine", help="Test in a container, or on a riscv64 kernel in a virtual machine."),
]
TestsOption = Annotated[
    TestsChoice | None,
    typer.Option(
        "--tests",
        help="smoke: only what every wheel goes through. suite, the default: test scripts and suites too.",
    ),
]
YesFlag = Annotated[bool, typer.Option("--yes", "-y", help="Install what the host lacks without asking.")]


def accel_of(choice: AccelChoice | None) -> "Accel | None":
    return choice.value if choice else None


def machine_of(choice: MachineChoice | None) -> "TestMachine | None":
    return choice.value if choice else None


def pythons_of(given: list[str] | None) -> tuple[str, ...]:
    return tuple(python for text in given or () for python in text.replace(",", " ").split())


def consent(yes: bool) -> Callable[[str], bool]:
    def ask(commands: str) -> bool:
        listed = "".join(f"\n  {line}" for line in commands.splitlines())
        if yes:
            note(f"setting up this machine:{listed}", verbatim=True)
        return yes or confirm(
            f"This machine is not ready. These commands would set it up:{listed}\nRun them?"
        )

    return ask


def engine_for(
    workspace: "Workspace", yes: bool, image: str | None = None
) -> "AbstractContextManager[Engine]":
    from builder.containers.engine.lifecycle import open_engine
    from builder.image_kinds import kind_of

    needs_debian = image is not None and kind_of(image).is_built_in
    return open_engine(workspace.cache, note, consent(yes), debian_image=needs_debian)


def take_in(workspace: "Workspace", places: list[Path] | None) -> tuple[str, ...]:
    """Returns what is wrong with each file that was left out."""
    if not places:
        return ()
    from builder.history.importing import import_records

    imported = import_records(workspace, places)
    note(f"imported records: {imported.new} new, {imported.known} already known")
    return imported.problems


def failure_shell(container: "Container", env: dict[str, str], cwd: str) -> None:
    from builder.containers.interactive import attach
    from builder.containers.twin.debugger import SHELL_COMMANDS

    note(f"a command failed; this is a shell in its container, in {cwd}. `exit` ends the job")
    note("`debug PROGRAM ARGUMENTS` runs a program under gdb")
    attach(container, ["bash", "--norc"], env | {"PATH": f"{SHELL_COMMANDS}:{env['PATH']}"}, cwd, stdout=2)
