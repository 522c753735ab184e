"""A library or a symbol that the loader will not find on a user's machine."""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase

from builder.wheel.audit.binaries import Binary
from builder.wheel.audit.contents import Contents
from builder.wheel.audit.elf import Linkage
from builder.wheel.audit.loader import Process, processes, run_path_to
from builder.wheel.audit.policy import GLIBC_LOADER, MUSL_LIBC, allowed_libraries
from builder.wheel.audit.rules import Expected, Problem, some_of

SEVERITY = "error"

_INTERPRETERS = (f"/lib/{GLIBC_LOADER}", "/lib/ld-musl-riscv64.so.1")


def check(wheel: Contents, expected: Expected) -> Iterator[Problem]:
    # The wrong C library is the tag's fault, and reported as that.
    allowed = frozenset().union(*(policy.libraries for policy in wheel.policies)) or allowed_libraries()
    allowed |= {"libc.so.6", GLIBC_LOADER} | (MUSL_LIBC if wheel.policies else set())
    bundled = {posixpath.basename(member.path): member.path for member in wheel.members}
    for process in processes(wheel):
        for binary, name in process.outside:
            if name not in allowed and not any(fnmatchcase(name, glob) for glob in expected.exclude):
                yield _missing(wheel, binary, name, bundled.get(posixpath.basename(name)))
        yield from _atomics(process)
    for binary, elf in wheel.linked():
        if binary.is_program and elf.interpreter and elf.interpreter not in _INTERPRETERS:
            yield Problem(
                binary.file,
                f'names the loader {elf.interpreter}, so running it fails with "No such file or directory"',
                f"link it with -Wl,--dynamic-linker={_INTERPRETERS[0]}",
            )


def _missing(wheel: Contents, binary: Binary, name: str, copy: str | None) -> Problem:
    if copy and not any(other.file == copy for other, _ in wheel.linked()):
        where = f"but {copy} is not a riscv64 library"
        fix = "put the library itself there; a wheel cannot hold a symbolic link"
    elif "/" in name:
        where, fix = "a path that does not lead into the wheel", "give that library a soname, and link again"
    elif copy:
        where = f"which is in the wheel as {copy} but not on this file's run path once installed"
        fix = f"link with -Wl,-rpath,'{run_path_to(copy, binary.file)}', or run `auditwheel repair`"
    elif name.startswith("libpython"):
        where, fix = "which many Pythons do not have", "do not link an extension module with libpython"
    else:
        where = "which is neither in the wheel nor promised by the platform tag"
        fix = f"bundle it with `auditwheel repair`; if users supply it, set repair: {{exclude: [{name}]}}"
    return Problem(
        binary.file, f'needs {name}, {where}: loading fails with "cannot open shared object file"', fix
    )


def _atomics(process: Process) -> Iterator[Problem]:
    if any(name.startswith("libatomic") for _, name in process.outside):
        return
    wanted = {
        binary: names
        for binary, linkage in process.loaded.items()
        if (names := {name for name in linkage.imports if name.startswith("__atomic_")})
    }
    defined = {name for linkage in process.loaded.values() for name in _exports(linkage)} if wanted else set()
    for binary, names in wanted.items():
        if missing := sorted(names - defined):
            yield Problem(
                binary.file,
                f'uses {some_of(missing)} without linking libatomic: it fails with "undefined symbol"',
                "set",
                {"env": {"LDFLAGS": "-Wl,--push-state,--no-as-needed -latomic -Wl,--pop-state"}},
            )


def _exports(linkage: Linkage) -> Iterator[str]:
    if table := linkage.symbols:
        names = table.names.read(0, table.names.size)
        for name, _, section, _, _ in table:
            if section and names.startswith(b"__atomic_", name):
                yield table.names.text(name)
