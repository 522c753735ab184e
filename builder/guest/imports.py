"""Import modules, and fail if one loads a library that a user's machine need not have.

`imports.py ALLOWED MODULE…`, where ALLOWED is a colon-separated list of sonames and globs.
"""

from __future__ import annotations

import _imp
import os
import sys

ALWAYS_THERE = ("ld-linux", "libnss_", "libpython")


def mapped() -> set[str]:
    with open("/proc/self/maps", "rb") as maps:  # noqa: PTH123
        paths = {os.fsdecode(line.split(None, 5)[-1].rstrip()) for line in maps}
    return {path for path in paths if path.startswith("/") and ".so" in file_name(path)}


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def is_ours(path: str) -> bool:
    return path.startswith("/job/")


def excuse_standard_library(excused: set[str]) -> None:
    """What the interpreter's own modules load (ssl, ctypes) is the interpreter's business."""
    create_dynamic = _imp.create_dynamic

    def watched(spec, *rest):  # type: ignore[no-untyped-def]
        if is_ours(spec.origin):
            return create_dynamic(spec, *rest)
        before = mapped()
        try:
            return create_dynamic(spec, *rest)
        finally:
            excused.update(mapped() - before)

    _imp.create_dynamic = watched


def needed_by(libraries: list[str]) -> set[str]:
    """What allowed libraries load in turn, found in a new process."""
    import subprocess

    script = "import ctypes, sys; list(map(ctypes.CDLL, sys.argv[1:])); print(open('/proc/self/maps').read())"
    listings = [
        subprocess.run(
            [sys.executable, "-IS", "-c", script, *paths], capture_output=True, text=True, check=False
        )
        for paths in (libraries, [])
    ]
    return set(listings[0].stdout.split()) - set(listings[1].stdout.split())


def is_allowed(path: str, allowed: list[str]) -> bool:
    name = file_name(path)
    if (
        name.startswith(ALWAYS_THERE)
        or "/gconv/" in path
        or any((name + ".").startswith(a + ".") for a in allowed)
    ):
        return True
    from fnmatch import fnmatchcase

    return any(fnmatchcase(name, pattern) or fnmatchcase(name, pattern + ".*") for pattern in allowed)


def check(modules: list[str], allowed: list[str], progress: int) -> int:
    excused = mapped()
    excuse_standard_library(excused)
    for module in modules:
        os.write(progress, module.encode() + b"\n")
        __import__(module)
        outside = sorted(path for path in mapped() - excused if not is_ours(path))
        foreign = [path for path in outside if not is_allowed(path, allowed)]
        if foreign and len(foreign) < len(outside):
            foreign = sorted(set(foreign) - needed_by([path for path in outside if path not in foreign]))
        for path in foreign:
            print(f"rvwheels: error: {module} loads {file_name(path)}, which only the image provides")
        if foreign:
            return 1
        excused.update(outside)
        print(f"import {module}: ok")
    return 0


def main(allowed: str, *modules: str) -> int:
    """The imports run in a child, so that a crash or an early exit can be pinned on a module."""
    progress = os.open(f"/tmp/imports-{os.getpid()}", os.O_RDWR | os.O_CREAT | os.O_APPEND)
    child = os.fork()
    if child == 0:
        code = check(list(modules), allowed.split(":"), progress)
        os.write(progress, b"" if code else b".\n")
        return code
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    last = (os.pread(progress, 1 << 20, 0).decode().split() or ["."])[-1]
    if code < 0:
        import signal

        print(f"{'at exit' if last == '.' else last}: {signal.strsignal(-code)}")
        return 128 - code
    if code == 0 and last != ".":
        print(f"rvwheels: error: importing {last} ended the interpreter")
        return 1
    return code


if __name__ == "__main__":
    del sys.path[0]
    sys.exit(main(*sys.argv[1:]))
