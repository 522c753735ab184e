"""Proving a set of wheels: the image's own pip installs them in a fresh container that has no network."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from builder.containers.job_folder import INBOX, JOB, JobFolder
from builder.containers.spec import ContainerSpec
from builder.pipeline.environment.variables import VENV
from builder.pipeline.environment.venv import create_venv
from builder.pipeline.events import Log, timed_step


def install_with_pip(
    spec: ContainerSpec, python: str, pins: Path, wheels: Sequence[Path], flags: Sequence[str], log: Log
) -> None:
    """The container sees only these files, and nothing else that lies beside them."""
    with timed_step(log, "install"), spec.engine.folder() as root:
        folder = JobFolder.create(root)
        create_venv(spec, folder.shared / "venv", python, VENV, ())
        for file in (pins, *wheels):
            shutil.copyfile(file, folder.inbox / file.name)
        # Compiling bytecode shows nothing, and under QEMU it would take most of the time.
        pip = [f"{VENV}/bin/python", "-m", "pip", "install", "--no-compile", "--no-cache-dir", *flags]
        command = [*pip, "--no-index", "--find-links", INBOX, "-r", f"{INBOX}/{pins.name}"]
        with spec.container(folder.mounts, network=False) as container:
            spec.run(container, "pip install", command, log.write, spec.facts.env, JOB)
