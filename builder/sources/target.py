"""The interpreter that requirements are resolved for."""

import functools
from dataclasses import dataclass

from packaging.tags import Tag, compatible_tags, cpython_tags

from builder.pythons import minor_of

OLDEST_GLIBC = 17


@dataclass(frozen=True)
class Target:
    python: str
    """Such as cp313."""
    version: str
    """Such as 3.13.5."""
    glibc_minor: int

    @functools.cached_property
    def tag_ranks(self) -> dict[Tag, int]:
        """Every tag that the interpreter accepts; lower is better."""
        platforms = [
            f"manylinux_2_{minor}_riscv64" for minor in range(self.glibc_minor, OLDEST_GLIBC - 1, -1)
        ]
        platforms.append("linux_riscv64")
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
            "platform_machine": "riscv64",
            "platform_python_implementation": "CPython",
            # The kernel is the host's, and must not decide what a wheel is built with.
            "platform_release": "6.6.0",
            "platform_system": "Linux",
            "platform_version": "",
            "python_full_version": self.version,
            "python_version": f"3.{minor_of(self.python)}",
            "sys_platform": "linux",
        }
