"""Import each module, and say how it went: `imports.py PLAN`.

PLAN is a marshalled dict with `modules`; `required`, true if the recipe lists them; `own`, the names that the
project goes by; and `allowed`, the sonames and globs of libraries that a user's machine has.

Importing `json` or `typing` under QEMU would take longer than most of the imports that are tested.
"""

from __future__ import annotations

import _imp
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ALWAYS_THERE = ("ld-linux", "libnss_", "libpython")
LACKS = "lacks"
FAILED = "failed"
CYCLE = "cycle"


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


def is_plugin(path: str) -> bool:
    """A bundled library such as Cyrus SASL loads whatever lies in its own folder, and does without it."""
    folder = path.rpartition("/")[0]
    if folder.rpartition("/")[2].startswith("lib") or folder.endswith("-linux-gnu"):
        return False
    for bundled in (each for each in mapped() if is_ours(each) and ".libs/" in each):
        with open(bundled, "rb") as file:  # noqa: PTH123
            if os.fsencode(folder) in file.read():
                return True
    return False


def image_only_libraries(excused: set[str], allowed: list[str]) -> list[str]:
    """Those loaded since the last call."""
    outside = sorted(path for path in mapped() - excused if not is_ours(path))
    excused.update(outside)
    foreign = [path for path in outside if not is_allowed(path, allowed) and not is_plugin(path)]
    if foreign and len(foreign) < len(outside):
        foreign = sorted(set(foreign) - needed_by([path for path in outside if path not in foreign]))
    return [file_name(path) for path in foreign]


class LastResort:
    """At the end of sys.meta_path, it is asked only for modules that nothing else has found."""

    name = ""

    def find_spec(self, name: str, *_: object) -> None:
        self.name = name


def missing_module(error: BaseException, last_unfound: str) -> str | None:
    """The module whose absence `error` is about, if that is what it is about."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        return error.name
    if isinstance(error, ImportError) and error.path:  # the file is there, and does not load or lacks a name
        return None
    if error.__cause__:
        return missing_module(error.__cause__, last_unfound)
    # PyCapsule_Import and NumPy's import_array replace the error with one that only mentions the module.
    package = last_unfound.partition(".")[0].strip("_").lower()
    return last_unfound if package and isinstance(error, ImportError) and mentions(error, package) else None


def mentions(error: BaseException, word: str) -> bool:
    return word in "".join(c if c.isalnum() or c == "_" else " " for c in str(error).lower()).split()


def is_another_package(missing: str, own: list[str]) -> bool:
    """Whether a user could install it, as opposed to its being a lost part of something that is installed."""
    parent, _, last = missing.rpartition(".")
    if parent and (last.startswith("_") or getattr(sys.modules.get(parent), "__file__", None)):
        return False
    # Left are top-level names, and members of namespaces, which several distributions may share.
    plain = missing.lower().lstrip("_")
    return not any(
        name in (plain.replace(".", "_"), parent.lower().replace(".", "_"))
        or (missing.startswith("_") and plain.startswith(name))
        for name in own
    )


def other_end_of_cycle(error: BaseException, module: str) -> str | None:
    """The module that asked `module` for a name too early. Users import that one, and so meet no error."""
    if not (isinstance(error, ImportError) and error.name == module and "circular import" in str(error)):
        return None
    from traceback import walk_tb

    return [frame.f_globals.get("__name__") for frame, _ in walk_tb(error.__traceback__)][-1]


def is_a_refusal(error: BaseException) -> bool:
    """Whether the module may have raised this on purpose. The loader's errors name a path or a module."""
    if isinstance(error, ImportError):
        return not (error.path or error.name)
    is_the_projects_own = type(error).__module__ != "builtins"
    return is_the_projects_own or isinstance(error, (RuntimeError, OSError, SystemExit))


def has_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def import_in_turn(modules: list[str], first: dict[str, str], plan: dict[str, Any], progress: int) -> None:
    """Stops at the first that does not import: half-imported packages would spoil the others.

    `first` has what to import before a module.
    """

    def tell(*event: str) -> None:
        os.pwrite(progress, marshal.dumps(event), 0)

    excused, unfound = mapped(), LastResort()
    excuse_standard_library(excused)
    sys.meta_path.append(unfound)
    for module in modules:
        parts, had_gil = module.split("."), has_gil()
        for name in (".".join(parts[:length]) for length in range(1, len(parts) + 1)):
            tell(module, name, "importing", "")
            unfound.name = ""
            try:
                __import__(first.get(name, name))
                __import__(name)
            except BaseException as error:
                if name not in first and (other := other_end_of_cycle(error, name)):
                    return tell(module, name, CYCLE, other)
                missing = None if plan["required"] else missing_module(error, unfound.name)
                if missing and missing != name and is_another_package(missing, plan["own"]):
                    return tell(module, name, LACKS, missing)
                sys.excepthook(type(error), error, error.__traceback__)
                if is_a_refusal(error):
                    print(f"import {module}: refused with {' '.join(str(error).split())[:300]}")
                return tell(module, name, FAILED, type(error).__name__)
        if foreign := image_only_libraries(excused, plan["allowed"]):
            for library in foreign:
                print(f"rvwheels: error: {module} loads {library}, which only the image provides")
            return tell(module, module, FAILED, f"it loads {', '.join(foreign)}")
        if has_gil() and not had_gil:
            print(f"import {module}: turned the GIL on")
        print(f"import {module}: ok")
    return tell("", "", "done", "")


def main(plan: dict[str, Any]) -> int:
    """The imports run in children, so that a crash or an early exit can be pinned on a module."""
    pending, status = plan["modules"], 0
    first: dict[str, str] = {}
    while pending:
        progress = os.open(f"/tmp/imports-{os.getpid()}", os.O_RDWR | os.O_CREAT | os.O_TRUNC)
        if (child := os.fork()) == 0:
            import_in_turn(pending, first, plan, progress)
            return 0  # through the interpreter's whole shutdown, where modules can crash too
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        module, culprit, outcome, detail = marshal.loads(os.pread(progress, 1 << 16, 0))
        if outcome == CYCLE:
            first[culprit], pending = detail, pending[pending.index(module) :]
            continue
        if code < 0:
            import signal

            outcome, detail = FAILED, signal.strsignal(-code)
            print(f"{module or 'at exit'}: {detail}")
        elif outcome == "importing" or (code and outcome != FAILED):
            outcome, detail = FAILED, f"exit code {code}"
            print(f"rvwheels: error: importing {module or 'the modules'} ended the interpreter")
        if outcome == FAILED:
            status = status or (128 - code if code < 0 else code or 1)
        pending = pending[pending.index(module) + 1 :] if module else []
        # What lies in a package that does not import would only repeat this.
        alike = [other for other in pending if other.startswith(culprit + ".")]
        pending = [other for other in pending if other not in alike]
        for each in [module, *alike] if module else []:
            print(f"import {each}: {'needs ' + detail if outcome == LACKS else f'failed ({detail})'}")
    return status


if __name__ == "__main__":
    del sys.path[0]
    with open(sys.argv[1], "rb") as file:  # noqa: PTH123
        given = marshal.load(file)
    sys.exit(main(given))
