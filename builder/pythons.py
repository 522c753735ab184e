"""Names of interpreters (`cp313`, `cp314t`), and which of them a wheel serves."""

import re
from collections.abc import Iterable
from typing import Literal

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

PLATFORM = "manylinux_2_39_riscv64"
PYTHON_PATTERN = r"cp3([1-9][0-9]?)(t?)"

BuildKind = Literal["per-python", "abi3", "py3-none"]


def check_python(python: str) -> str:
    """Return `python`, or raise a ValueError that suggests the right spelling."""
    if re.fullmatch(PYTHON_PATTERN, python):
        return python
    guess = re.search(r"3\.?(\d+)(?:\.\d+)?(t?)$", python)
    example = f"cp3{guess[1]}{guess[2]}" if guess else "cp313 or cp314t"
    raise ValueError(f'"{python}" is not the name of a Python; write it like {example}')


def minor_of(python: str) -> int:
    return int(python.removeprefix("cp3").removesuffix("t"))


def is_free_threaded(python: str) -> bool:
    return python.endswith("t")


def oldest_first(pythons: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(pythons), key=lambda python: (minor_of(python), python)))


def prefix_of(python: str) -> str:
    """Where the manylinux layout keeps this interpreter."""
    return f"/opt/python/{python.removesuffix('t')}-{python}"


def serves(wheel_filename: str, python: str) -> bool:
    """Whether the wheel's Python and ABI tags fit `python`. The platform is not looked at."""
    return any(_fits(tag, python) for tag in parse_wheel_filename(wheel_filename)[3])


def _fits(tag: Tag, python: str) -> bool:
    match = re.fullmatch(r"(cp|py)3(\d*)", tag.interpreter)
    if match is None:
        return False
    minor = int(match[2] or 0)
    if tag.abi == "none":
        return minor <= minor_of(python) if match[1] == "py" else minor == minor_of(python)
    if tag.abi in ("abi3", "abi3t"):
        return minor <= minor_of(python) and is_free_threaded(tag.abi) == is_free_threaded(python)
    return tag.abi == python


def kind_of_tag(interpreter: str, abi: str) -> BuildKind:
    """The `build.kind` that gives a wheel with these tags."""
    if abi == "none" and interpreter.startswith("py"):
        return "py3-none"
    if "abi3" in abi.split("."):
        return "abi3"
    return "per-python"
