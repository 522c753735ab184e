"""What a platform tag promises, from auditwheel's policy files."""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from builder.pythons import PLATFORM

GLIBC_LOADER = "ld-linux-riscv64-lp64d.so.1"
MUSL_LIBC = frozenset({"libc.so", "libc.musl-riscv64.so.1", "ld-musl-riscv64.so.1"})


@dataclass(frozen=True)
class Policy:
    tag: str
    musl: bool
    libc_version: tuple[int, ...]
    libraries: frozenset[str]
    versions: Mapping[str, list[str]]
    """The symbol versions of each family, such as `{"GLIBCXX": ["3.4", ...]}`."""

    def allows(self, symbol_version: str) -> bool:
        family, _, number = symbol_version.partition("_")
        if family == "GLIBC" and re.fullmatch(r"\d{1,4}(\.\d{1,4})+", number):
            return tuple(map(int, number.split(".")[:2])) <= self.libc_version
        return family not in self.versions or number in self.versions[family]


@functools.cache
def policy_of(tag: str) -> Policy | None:
    """None for any tag but a manylinux or musllinux one for riscv64."""
    spelled_out = tag.replace("manylinux2014", "manylinux_2_17")
    match = re.fullmatch(r"(manylinux|musllinux)_(\d{1,4})_(\d{1,4})_riscv64", spelled_out)
    if match is None:
        return None
    version = (int(match[2]), int(match[3]))
    known = _policies(match[1])
    # A tag that auditwheel has no riscv64 policy for gets the nearest one.
    entry = known[max((other for other in known if other <= version), default=min(known))]
    musl = match[1] == "musllinux"
    libraries = frozenset(entry["lib_whitelist"]) | (MUSL_LIBC if musl else {GLIBC_LOADER})
    return Policy(tag, musl, version, libraries, entry["symbol_versions"]["riscv64"])


def allowed_libraries() -> frozenset[str]:
    """The sonames that a manylinux_2_39_riscv64 wheel may take from the system, the loader's included."""
    policy = policy_of(PLATFORM)
    assert policy is not None
    return policy.libraries


@functools.cache
def _policies(family: str) -> dict[tuple[int, ...], dict[str, Any]]:
    # The data, not auditwheel.policy: importing that takes longer than auditing a small wheel.
    entries = json.loads(files("auditwheel").joinpath(f"policy/{family}-policy.json").read_bytes())
    return {
        tuple(map(int, entry["name"].split("_")[1:])): entry
        for entry in entries
        if "riscv64" in entry["symbol_versions"]
    }
