"""What the name of an image stands for. Needs no engine."""

import configparser
import importlib.metadata
import importlib.util
import re
from pathlib import Path

from builder.cache import code_key, key_of
from builder.containers import REPOSITORY
from builder.errors import InputError, NotReadyError
from builder.image_kinds import MANYLINUX, kind_of
from builder.workspace import Settings

DEBIAN_REVISION = 3
"""Raise it when a change in the code, not in debian.toml, calls for a new built-in image."""


def reference_of(name: str, settings: Settings) -> str:
    if kind_of(name).is_built_in:
        repair = [importlib.metadata.version(tool) for tool in ("auditwheel", "patchelf")]
        # The path is hashed too: moving the file would make every user prepare the image again.
        key = key_of(DEBIAN_REVISION, repair, code_key("containers/data/debian.toml"))
        return f"{REPOSITORY}/debian:{key[:12]}"
    reference = name
    if kind_of(name) == MANYLINUX:
        reference = settings.manylinux_image or cibuildwheel_pin()
    if (
        not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._:/-]*(@sha256:[0-9a-f]{64})?", reference)
        or ".." in reference
    ):
        raise InputError(f'"{reference}" is not an image', "use manylinux, debian or an OCI reference")
    return reference


def is_fixed(reference: str) -> bool:
    """Whether nothing but rvwheels itself can make the reference mean another image."""
    return "@sha256:" in reference or reference.startswith(f"{REPOSITORY}/debian:")


def cibuildwheel_pin() -> str:
    """From a private file of the release that pyproject.toml allows; it has no public way to tell."""
    spec = importlib.util.find_spec("cibuildwheel")
    assert spec and spec.origin
    pins = configparser.ConfigParser(inline_comment_prefixes="#")
    pins.read(Path(spec.origin).parent / "resources/pinned_docker_images.cfg")
    if pin := pins.get("riscv64", "manylinux_2_39", fallback=None):
        return pin
    raise NotReadyError("this cibuildwheel pins no manylinux_2_39 image", 'set "manylinux-image"')
