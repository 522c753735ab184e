"""What is known of an image from its name alone, before any engine is asked."""

from dataclasses import dataclass
from typing import Literal

from builder.pythons import is_free_threaded, minor_of, oldest_first

ManagerName = Literal["apt", "dnf"]

AUTO = "auto"
"""The official image, with the built-in one standing in where that cannot serve."""

_FIRST_FREE_THREADED = 13


@dataclass(frozen=True)
class ImageKind:
    name: str
    is_built_in: bool
    """rvwheels makes it from Debian's packages, on this machine. Any other image is pulled."""
    package_manager: ManagerName | None
    """None if only the image itself can tell."""
    glibc_minor: int
    default_pythons: tuple[str, ...]
    ready_pythons: tuple[str, ...] | None = None
    """The Pythons that need no compiling first. None if only the image itself can tell."""
    compiles_pythons_from: int | None = None
    """If the image can get further Pythons from their source: the oldest minor version."""

    def python_problem(self, python: str) -> str | None:
        """Why the image cannot have this Python. None if it can, or if only the image itself can tell."""
        if is_free_threaded(python) and minor_of(python) < _FIRST_FREE_THREADED:
            return f"there is no {python}; free-threaded Pythons start at cp3{_FIRST_FREE_THREADED}t"
        if self.is_ready(python):
            return None
        problem = f"the {self.name} image has no {python}"
        if self.compiles_pythons_from is None:
            return f"{problem}; choose from {', '.join(self.ready_pythons or ())}"
        if minor_of(python) < self.compiles_pythons_from:
            return f"{problem}; choose cp3{self.compiles_pythons_from} or newer, or another image"
        return None

    def is_ready(self, python: str) -> bool:
        return self.ready_pythons is None or python in self.ready_pythons


MANYLINUX = ImageKind(
    name="manylinux",
    is_built_in=False,
    package_manager="dnf",
    glibc_minor=39,
    default_pythons=("cp312", "cp313", "cp314", "cp314t", "cp315"),
    ready_pythons=("cp39", "cp310", "cp311", "cp312", "cp313", "cp314", "cp315", "cp314t", "cp315t"),
)
DEBIAN = ImageKind(
    name="debian",
    is_built_in=True,
    package_manager="apt",
    glibc_minor=41,
    default_pythons=("cp313", "cp314", "cp315"),
    ready_pythons=("cp313", "cp314", "cp315"),
    compiles_pythons_from=11,
)
ALL_DEFAULT_PYTHONS = oldest_first([*MANYLINUX.default_pythons, *DEBIAN.default_pythons])
_BY_NAME = {kind.name: kind for kind in (MANYLINUX, DEBIAN)}


def kind_of(image: str) -> ImageKind:
    """An OCI reference is taken for an image in the official one's layout."""
    if image in _BY_NAME:
        return _BY_NAME[image]
    return ImageKind(
        name=image,
        is_built_in=False,
        package_manager=None,
        glibc_minor=MANYLINUX.glibc_minor,
        default_pythons=MANYLINUX.default_pythons,
    )
