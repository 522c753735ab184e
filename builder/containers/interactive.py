"""`rvwheels run`: the user's own command, in the build container and the user's own folder."""

import os
from collections.abc import Sequence
from pathlib import Path

from builder.containers.attach import attach
from builder.containers.facts import Image
from builder.containers.mounts import Mount
from builder.containers.session import Session
from builder.containers.toolchain import Toolchain
from builder.pythons import default_pythons, oldest_first, prefix_of

WORKING_FOLDER = "/work"


def run_in_folder(
    session: Session,
    image: Image,
    toolchain: Toolchain,
    folder: Path,
    command: Sequence[str],
    python: str | None,
    *,
    network: bool,
    stdout: int,
) -> int:
    present = oldest_first(image.facts.pythons)
    python = python or next((name for name in default_pythons(image.name) if name in present), present[0])
    env = {**toolchain.env, "PATH": f"{prefix_of(python)}/bin:{image.facts.env['PATH']}", "HOME": "/tmp"}
    # Through a link, since the folder's own path may hold a colon.
    link = session.scratch / "work"
    link.symlink_to(folder)
    # As the caller, and so without the hand-back that would change the owner of everything in the folder.
    user = f"{os.getuid()}:{os.getgid()}" if session.engine.leaves_foreign_files else ""
    mounts = [Mount(link, WORKING_FOLDER, writable=True, hand_back=False), *toolchain.twin_mounts]
    with session.engine.container(image.id, mounts, network=network) as container:
        # The shell reports a missing program the usual way, with exit code 127.
        return attach(
            container,
            ["sh", "-c", 'exec "$@"', "sh", *command],
            env,
            WORKING_FOLDER,
            user=user,
            stdout=stdout,
        )
