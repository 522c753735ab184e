"""The riscv64 interpreter that requirements are resolved for: its tags and markers."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version

from builder.errors import FailedError
from builder.image_kinds import MANYLINUX, kind_of
from builder.pythons import minor_of

OLDEST_GLIBC = 17
_OLDEST_GLIBC_ELSEWHERE = 5
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_ANY_GLIBC = 99

Rank = tuple[int, BuildTag]


@dataclass(frozen=True)
class TargetPython:
    python: str
    """Such as cp313."""
    version: str
    """Such as 3.13.5."""
    glibc_minor: int
    takes_bare_tag: bool = True
    """Whether `linux_riscv64` wheels count. That tag promises nothing about the system."""
    machine: str = "riscv64"
    """The host's, for the tests that are run on upstream's wheel."""
    _wheel_ranks: dict[str, Rank | None] = field(default_factory=dict, init=False, compare=False, repr=False)

    @property
    def portable(self) -> "TargetPython":
        """This interpreter on every system that rvwheels' own wheels install on, whatever the image has."""
        return replace(self, glibc_minor=min(self.glibc_minor, MANYLINUX.glibc_minor), takes_bare_tag=False)

    @functools.cached_property
    def on_x86(self) -> "TargetPython":
        return replace(self, machine="x86_64")

    @functools.cached_property
    def tag_ranks(self) -> dict[Tag, int]:
        """Every tag that the interpreter accepts; lower is better."""
        oldest = OLDEST_GLIBC if self.machine == "riscv64" else _OLDEST_GLIBC_ELSEWHERE
        platforms = []
        for minor in range(self.glibc_minor, oldest - 1, -1):
            platforms.append(f"manylinux_2_{minor}_{self.machine}")
            if self.machine != "riscv64" and minor in _OLD_NAMES:
                platforms.append(f"{_OLD_NAMES[minor]}_{self.machine}")
        if self.takes_bare_tag:
            platforms.append(f"linux_{self.machine}")
        version = (3, minor_of(self.python))
        tags = [
            *cpython_tags(version, [self.python], platforms),
            *compatible_tags(version, self.python.removesuffix("t"), platforms),
        ]
        return {tag: rank for rank, tag in reversed(list(enumerate(tags)))}

    @property
    def markers(self) -> dict[str, str]:
        return {
            "implementation_name": "cpython",
            "implementation_version": self.version,
            "os_name": "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            # The kernel is the host's, and must not decide what a wheel is built with.
            "platform_release": "6.6.0",
            "platform_system": "Linux",
            "platform_version": "",
            "python_full_version": self.version,
            "python_version": f"3.{minor_of(self.python)}",
            "sys_platform": "linux",
        }

    def rank_of(self, filename: str) -> Rank | None:
        """How well a wheel fits, by tags and then build number; higher is better. None if not at all."""
        if not filename.endswith(".whl"):
            return None
        _, _, build_and_tags = filename.split("-", 2)
        if build_and_tags not in self._wheel_ranks:  # a project's many files have few different ones
            _, _, build, tags = parse_wheel_filename(filename)
            ranks = [self.tag_ranks[tag] for tag in tags if tag in self.tag_ranks]
            self._wheel_ranks[build_and_tags] = (-min(ranks), build) if ranks else None
        return self._wheel_ranks[build_and_tags]

    def remark_on_platforms(self, filenames: Iterable[str]) -> str:
        """The end of a message, if one of these wheels is ruled out only by the glibc that it asks for."""
        lenient = replace(self, glibc_minor=_ANY_GLIBC, takes_bare_tag=True)
        for filename in filenames:
            if lenient.rank_of(filename) and not self.rank_of(filename):
                return f"; {filename} does not promise to run on glibc 2.{self.glibc_minor}"
        return ""

    def satisfies(self, requires_python: str | None) -> bool:
        return not requires_python or _is_within(self.version, requires_python)

    def needs(self, requirement: Requirement, extra: str = "") -> bool:
        try:
            return not requirement.marker or requirement.marker.evaluate(self.markers | {"extra": extra})
        except (ValueError, KeyError) as error:
            raise FailedError(f'the marker of "{requirement}" cannot be evaluated: {error}') from error


@functools.cache  # a project's many files have few different ones
def _is_within(version: str, requires_python: str) -> bool:
    """pip ignores a Requires-Python that cannot be parsed, and old releases have such."""
    try:
        return Version(version).base_version in SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True


def usual_target(image: str, python: str) -> TargetPython:
    """Without asking the image: the glibc that it is known for, and a Python with every bug-fix release."""
    return TargetPython(python, f"3.{minor_of(python)}.99", kind_of(image).glibc_minor)
