"""`rvwheels run`: a command in the build container, with wheels installed if that is asked for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.containers.engine.client import Engine
from builder.containers.engine.container import Mount
from builder.containers.facts import Image
from builder.containers.images.prepare import prepare_named
from builder.containers.images.pythons import with_pythons
from builder.containers.images.updates import updated
from builder.containers.interactive import run_in_folder
from builder.containers.spec import ContainerSpec
from builder.containers.twin.toolchain import get_toolchain
from builder.dispatch.requirements.to_try import pythons_served_by, wheels_behind
from builder.errors import InputError
from builder.pipeline.environment.variables import VENV
from builder.pipeline.environment.venv import create_venv
from builder.pythons import oldest_first, prefix_of
from builder.workspace import Accel, Workspace


@dataclass(frozen=True)
class ShellRequest:
    command: Sequence[str]
    image: str
    accel: Accel
    python: str | None
    install: Path | None
    network: bool
    stdout: int

    def possible_pythons(self) -> tuple[str, ...]:
        """Empty if any will do."""
        served = pythons_served_by(self.install) if self.install else ()
        if self.python and self.install and self.python not in served:
            raise InputError(f"{self.install} is not for {self.python}", f"it is for {', '.join(served)}")
        return (self.python,) if self.python else served


def run_shell(workspace: Workspace, engine: Engine, request: ShellRequest) -> tuple[int, str]:
    """Returns the command's exit code, and how the compiler was run."""
    possible = request.possible_pythons()
    image = prepare_named(engine, request.image, workspace.settings)
    python = _usual_python(image, possible)
    image = updated(engine, with_pythons(engine, image, [python] if possible else ()))
    toolchain = get_toolchain(engine, image, request.accel)
    if toolchain.acceleration.note:
        engine.say(f"the compiler is {toolchain.acceleration.used}: {toolchain.acceleration.note}")
    with engine.folder() as venv:
        prefix, mounts = prefix_of(python), list(toolchain.twin_mounts)
        if request.install:
            wheels = wheels_behind(request.install, image.facts.target(python), workspace)
            spec = ContainerSpec(engine, image, toolchain, cores=len(os.sched_getaffinity(0)))
            create_venv(spec, venv, python, VENV, wheels)
            prefix, mounts = VENV, [*mounts, Mount(venv, VENV, writable=True, hand_back=False)]
        env = {**toolchain.env, "PATH": f"{prefix}/bin:{image.facts.env['PATH']}"}
        code = run_in_folder(
            engine,
            image,
            Path.cwd(),
            request.command,
            env,
            mounts,
            network=request.network,
            stdout=request.stdout,
        )
    return code, toolchain.acceleration.used


def _usual_python(image: Image, possible: Sequence[str]) -> str:
    present = oldest_first(image.facts.pythons)
    for python in (*(each for each in image.kind.default_pythons if each in present), *present):
        if not possible or python in possible:
            return python
    return possible[-1]
