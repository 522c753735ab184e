"""What an image holds, probed once and then cached under its id."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from builder.cache import code_key, key_of
from builder.containers.mounts import GUEST
from builder.containers.twin_table import twin_table
from builder.disk import write_atomically
from builder.errors import NotReadyError
from builder.sources.target import Target

if TYPE_CHECKING:
    from builder.containers.session import Session

_WITH_ANY_PYTHON = 'for p in /opt/python/cp31*/bin/python; do [ -x "$p" ] && exec "$p" -IB "$@"; done; exit 9'


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Interpreter(_Frozen):
    version: str
    executable: str
    magic: str


class IncludeFolder(_Frozen):
    path: str
    cxx_only: bool
    under_sysroot: bool


class ImageFacts(_Frozen):
    machine: str
    glibc: str
    env: dict[str, str]
    pythons: dict[str, Interpreter]
    package_manager: Literal["apt", "dnf"] | None
    packages: dict[str, str]
    gcc: str | None
    compilers: dict[str, str]
    ninja: str | None
    includes: tuple[IncludeFolder, ...]
    files: dict[str, str]
    """The real path of each program that may have a twin."""
    sizes: dict[str, int]
    """By real path. An image may replace a program without telling its package manager."""

    def target(self, python: str) -> Target:
        return Target(python, self.pythons[python].version, int(self.glibc.split(".")[1]))


@dataclass(frozen=True)
class Image:
    name: str
    """As the user wrote it."""
    reference: str
    id: str
    digest: str
    """Of the image that `name` stands for, before any layer of ours."""
    facts: ImageFacts


def probe(session: "Session", image_id: str, name: str) -> ImageFacts:
    wanted = [twin.image for twin in twin_table().twins]
    file = session.cache / "images" / f"{key_of(image_id, wanted, code_key('guest/probe.py'))[:32]}.json"
    try:
        return ImageFacts.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        pass
    chunks: list[bytes] = []
    with session.engine.container(image_id) as container:
        code = container.run(
            ["sh", "-c", _WITH_ANY_PYTHON, "sh", f"{GUEST.target}/probe.py", *wanted], chunks.append
        )
    lines = b"".join(chunks).decode(errors="replace").splitlines() or [
        "it has no /opt/python/cp3*/bin/python"
    ]
    if code:
        raise NotReadyError(f"image {name} is not in the manylinux layout: {lines[-1]}", "try --image debian")
    write_atomically(file, lines[-1])
    return ImageFacts.model_validate_json(lines[-1])
