"""An extension module that the Python named by the tag will not import."""

import re
from collections.abc import Iterator

from packaging.tags import Tag

from builder.wheel.audit.contents import Contents
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "error"

_SUFFIX = re.compile(
    r"\.(?P<abi>cpython-\d+[a-z]*|abi3t?|pypy\d+-pp\d+|graalpy[-\w]*?-native)(?:-(?P<platform>[-\w]+))?\.so$"
)
_FREE_THREADED_ONLY = frozenset({"_Py_DecRefShared", "_Py_MergeZeroLocalRefcount"})
_FIX = (
    "build it with the wheel's own Python, from a source tree that holds no earlier build, or correct the tag"
)


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    tags = some_of(sorted({f"{tag.interpreter}-{tag.abi}" for tag in wheel.tags}))
    for member in wheel.members:
        if member.path.endswith(".pyd"):
            yield Problem(member.path, "is a module for Windows, which Linux cannot import", _FIX)
        elif not (suffix := _SUFFIX.search(member.path)):
            continue
        elif not any(_abi_fits(suffix["abi"], tag) for tag in wheel.tags):
            effect = f"is a module for {suffix['abi']}, but the tag is {tags}"
            yield Problem(member.path, f"{effect}: a Python that installs the wheel cannot import it", _FIX)
        elif not any(_platform_fits(suffix["abi"], suffix["platform"], tag) for tag in wheel.tags):
            effect = f"is named for the platform {suffix['platform'] or '(none)'}"
            yield Problem(member.path, f"{effect}, so Python on {wheel.platforms[0]} does not find it", _FIX)
    if not any(_is_free_threaded(tag) for tag in wheel.tags):
        for binary, elf in wheel.linked():
            if used := sorted(elf.linkage.imports & _FREE_THREADED_ONLY):
                effect = f"was compiled for free-threaded Python (it uses {used[0]}), but the tag is {tags}"
                yield Problem(binary.file, f"{effect}: importing it fails", _FIX)


def _is_free_threaded(tag: Tag) -> bool:
    return bool(re.fullmatch(r"cp\d+td?|abi3t", tag.abi))


def _abi_fits(abi: str, tag: Tag) -> bool:
    if abi == "abi3t":
        return tag.interpreter.startswith(("cp", "py"))
    if abi == "abi3":
        return tag.interpreter.startswith(("cp", "py")) and not _is_free_threaded(tag)
    if abi.startswith("cpython-"):
        return abi.replace("cpython-", "cp") == (tag.interpreter if tag.abi == "none" else tag.abi)
    return abi.replace("-", "_") == tag.abi


def _platform_fits(abi: str, platform: str | None, tag: Tag) -> bool:
    if platform is None:
        return abi.startswith("abi3")
    if not tag.platform.endswith("_riscv64"):
        return True  # the tag itself is at fault
    musl = tag.platform.startswith("musllinux")
    if re.fullmatch(r"cpython-3(\dm?|10)", abi) and platform == "riscv64-linux-gnu":
        return True  # before 3.11, Python called musl "gnu" too
    return platform in ("riscv64-linux", "riscv64-linux-musl" if musl else "riscv64-linux-gnu")
