"""A platform tag that an index refuses, or that promises more than the code keeps."""

import re
from collections.abc import Iterator

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.loader import processes
from builder.wheel.audit.policy import GLIBC_LOADER, MUSL_LIBC, Policy, policy_of
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "error"


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    for tag in wheel.platforms:
        if tag == "linux_riscv64":
            yield Problem(
                None,
                "is tagged linux_riscv64, which promises nothing about the system and which PyPI refuses",
                "run `auditwheel repair` on it, as `rvwheels build` does",
            )
        elif tag != "any" and policy_of(tag) is None:
            yield Problem(
                None,
                f"is tagged {tag}, which no installer on riscv64 Linux accepts",
                "build it for riscv64, and let `auditwheel repair` choose the tag",
            )
    oldest = next((policy for policy in wheel.policies if not policy.musl), None)
    for process in processes(wheel):
        outside = set(process.outside)
        for binary, linkage in process.loaded.items():
            from_system = {name for name in linkage.needed if (binary, name) in outside}
            yield from _other_libc(wheel, binary.file, from_system)
            if oldest:
                system = oldest.libraries & from_system
                yield from _too_new(
                    oldest, binary.file, {v for name, v in linkage.versions if name in system}
                )


def _too_new(policy: Policy, file: str, versions: set[str]) -> Iterator[Problem]:
    if refused := sorted(version for version in versions if not policy.allows(version)):
        yield Problem(
            file,
            f"needs {some_of(refused)}, which {policy.tag} does not promise: it installs on "
            'such a system, and then fails to load with "version not found"',
            "build in an image no newer than the tag, or drop the tag for a newer one",
        )


def _other_libc(wheel: Contents, file: str, libraries: set[str]) -> Iterator[Problem]:
    if re.search(r"-linux-(gnu|musl)\.so$", file) and len({policy.musl for policy in wheel.policies}) > 1:
        return  # one of a pair of modules, which each Python tells apart by name
    for policy in wheel.policies:
        if other := sorted(libraries & ({"libc.so.6", GLIBC_LOADER} if policy.musl else MUSL_LIBC)):
            yield Problem(
                file,
                f"needs {other[0]} from {'glibc' if policy.musl else 'musl'}, which {policy.tag} lacks",
                "link it statically, or drop that tag",
            )
