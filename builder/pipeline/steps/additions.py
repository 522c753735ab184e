"""`repair.add`: libraries for ctypes, and data, that the project expects in its wheel and does not pack."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from builder.containers.engine.container import GUEST, Container
from builder.containers.job_folder import JOB
from builder.guest.repair.expansion import expand_text
from builder.pipeline.environment import BuildEnvironment

_FOLDER = "additions"


@dataclass(frozen=True)
class Additions:
    files: dict[str, bytes]
    """By their place in the wheel."""
    origins: dict[str, str]
    """For the licences: the name of each library or folder in the wheel, and a file that it came from."""


def find_additions(environment: BuildEnvironment, container: Container) -> Additions:
    wanted, folder = environment.recipe.repair.add, environment.folder
    found = Additions({}, {})
    if wanted:
        names = [expand_text(name, environment.env) for name in wanted.values()]
        script = f"{GUEST.target}/repair/find-additions.sh"
        environment.run(container, "repair.add", ["sh", script, f"{JOB}/{_FOLDER}", *names])
    for number, place in enumerate(map(PurePosixPath, wanted)):
        listing = os.fsdecode(folder.read(f"{_FOLDER}/{number}.files"))
        for name in filter(None, listing.split("\0")):
            copy = folder.copy_out(f"{_FOLDER}/{name}", folder.private / "addition")
            found.files[str(place.joinpath(*Path(name).parts[1:]))] = copy.read_bytes()
        if origin := os.fsdecode(folder.read(f"{_FOLDER}/{number}.origin")).strip():
            found.origins[place.name.lstrip(".")] = origin
    return found
