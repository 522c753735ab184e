"""Call a PEP 517 backend: `backend.py build|metadata|ask REQUEST.json [answered]`, in the project's folder.

If the backend needs further requirements, `build` and `metadata` write the question and end. The host then
runs them again with `answered`. `ask` waits for the answer, installs it, and does nothing else.

Importing a backend takes seconds under QEMU, so it is imported once, and each hook runs in a fork.
"""

from __future__ import annotations

import importlib
import json
import os
import random
import re
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, Callable  # noqa: UP035

QUESTION = Path("/job/requires.json")
ANSWER = Path("/opt/rvwheels/inbox/answer")
METADATA = Path("/job/METADATA")
ASKED = 75
AFTER_A_FAILED_LOOK_UP = (LookupError, UnboundLocalError, NameError, StopIteration)

# The project chooses its setuptools, and both patches of it only save time. So a major release outside these
# bounds builds unpatched, and the log says so. 59 to 84 were tested.
#
# Parallel compiling has no upper bound. Most projects take the newest setuptools, which has a new major
# number every few weeks, and parallel_compile.py checks each set of commands before it runs any.
PARALLEL_SETUPTOOLS = range(59, sys.maxsize)
# Skipping `get_requires_for_build_wheel` is right only while it answers with `setup_requires` and nothing
# else, as older releases do not: they add `wheel`. Only calling it could show that, so there is no check to
# admit a newer release by. One that is left out costs a second run of setup.py.
SINGLE_RUN_SETUPTOOLS = range(71, 84 + 1)


def load_backend(request: dict[str, Any]) -> Any:
    sys.path[:0] = [str(Path(folder).resolve()) for folder in request["backend_path"]]
    module, _, attributes = request["backend"].partition(":")
    backend = importlib.import_module(module)
    for name in filter(None, attributes.split(".")):
        backend = getattr(backend, name)
    return backend


def in_fork(hook: Callable[[], object]) -> int:
    child = os.fork()
    if child == 0:
        hook()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def ask_unless_met(needed: list[str], known: list[str]) -> None:
    """Ends the process if the host has to supply any of `needed`."""
    if any(text not in known and not is_met(text) for text in needed):
        partial = QUESTION.with_suffix(".partial")
        partial.write_text(json.dumps(needed))
        partial.chmod(0o644)
        partial.rename(QUESTION)
        print("the build backend also needs: " + ", ".join(needed), flush=True)
        os._exit(ASKED)


def is_met(text: str) -> bool:
    from importlib import metadata

    try:
        from packaging.requirements import Requirement

        wanted = Requirement(text)
        is_plain = not wanted.extras and not wanted.url
        return is_plain and wanted.specifier.contains(metadata.version(wanted.name), prereleases=True)
    except (ImportError, ValueError):
        return False


def install_answer() -> None:
    import shutil

    while not ANSWER.exists():
        time.sleep(0.02)
    for name in sorted(json.loads((ANSWER / "remove.json").read_text()), reverse=True):
        path = Path(sys.prefix, name)
        if path.is_file():
            path.unlink()
        elif path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    shutil.copytree(ANSWER / "add", sys.prefix, dirs_exist_ok=True)


def setuptools_is_in(majors: range, speed_up: str) -> bool:
    version = str(getattr(sys.modules["setuptools"], "__version__", "of unknown version"))
    major = version.partition(".")[0]
    if major.isdecimal() and int(major) in majors:
        return True
    print(f"rvwheels: {speed_up} is off: it was not tested with setuptools {version}", flush=True)
    return False


def asks_while_building(request: dict[str, Any]) -> bool:
    """setuptools would run setup.py twice only to report `setup_requires`; catch that argument instead."""
    if not request["backend"].startswith("setuptools.build_meta"):
        return False
    setuptools: Any = sys.modules["setuptools"]
    config = Path("setup.cfg").read_bytes() if Path("setup.cfg").is_file() else b""
    if b"setup_requires" in config.replace(b"-", b"_"):  # setuptools reads that itself, inside setup()
        return False
    if not setuptools_is_in(SINGLE_RUN_SETUPTOOLS, "running setup.py only once"):
        return False
    real_setup = setuptools.setup

    def setup(**attributes: Any) -> Any:
        needed = attributes.get("setup_requires") or []
        lines = needed.splitlines() if isinstance(needed, str) else map(str, needed)
        ask_unless_met([line.strip() for line in lines if line.strip()], request["requires"])
        return real_setup(**attributes)

    setuptools.setup = setup
    return True


def seed_temporary_names() -> None:
    """Backends build in temporary folders, whose names would end up in debug information.

    `tempfile` has no public way to choose them. Any CPython may come here, so the seed is tried out.
    """

    def seeded() -> Any:
        names: Any = tempfile._get_candidate_names()  # type: ignore[attr-defined]
        next(names)  # it makes a new generator on its first use in each process
        names._rng = random.Random(0)
        return names

    try:
        if next(seeded()) == next(seeded()):
            seeded()
            return
    except (AttributeError, TypeError):
        pass
    print(
        "rvwheels: warning: this Python's tempfile cannot be seeded, so the wheel may not be reproducible",
        flush=True,
    )


def build(backend: Any, request: dict[str, Any]) -> None:
    seed_temporary_names()
    is_wanted = request.get("parallel", True) and "setuptools" in sys.modules
    if is_wanted and setuptools_is_in(PARALLEL_SETUPTOOLS, "parallel compiling"):
        PARALLEL.enable(int(os.environ.get("JOBS", "1")))
    backend.build_wheel(os.environ["WHEEL_DIR"], request["config_settings"] or None)


def write_metadata(backend: Any, request: dict[str, Any]) -> None:
    if not hasattr(backend, "prepare_metadata_for_build_wheel"):
        sys.exit("rvwheels: this backend tells the version only by building a wheel")
    folder = os.environ["WHEEL_DIR"]
    name = backend.prepare_metadata_for_build_wheel(folder, request["config_settings"] or None)
    METADATA.write_bytes(Path(folder, name, "METADATA").read_bytes())


def ask_backend(backend: Any, request: dict[str, Any]) -> None:
    if hasattr(backend, "get_requires_for_build_wheel"):
        needed = backend.get_requires_for_build_wheel(request["config_settings"] or None)
        ask_unless_met(needed, request["requires"])


def script_without_riscv(error: Exception) -> str | None:
    """The project's script that raised this, if a machine that it does not know may be the cause."""
    if not isinstance(error, AFTER_A_FAILED_LOOK_UP) and "None" not in str(error):
        return None
    for frame, _ in traceback.walk_tb(error.__traceback__):
        path = Path(frame.f_globals.get("__file__", "")).absolute()
        if path.is_relative_to("/job/src") and path.is_file():
            text = path.read_text(errors="replace")
            asks = re.search(r"machine\b|processor\(|get_platform\(|uname", text)
            if asks and re.search(r"(?i)x86.64|amd64", text) and "riscv" not in text:
                return str(path.relative_to("/job/src"))
    return None


def main(action: str, request_file: str, answered: str = "") -> int:
    request = json.loads(Path(request_file).read_text())
    if answered:
        install_answer()
        # A new interpreter: what was installed may replace modules that this one has loaded.
        os.execvp(request["command"][0], request["command"])
    backend = load_backend(request)
    work = {"build": build, "metadata": write_metadata}.get(action)
    if not ANSWER.exists():
        is_one_run = work is not None and asks_while_building(request)
        first = work if work and is_one_run else ask_backend
        code = in_fork(lambda: first(backend, request))
        if code == ASKED and QUESTION.exists():
            if action == "ask":
                install_answer()
            return 0
        if code or is_one_run:
            return code
    if work:
        work(backend, request)
    return 0


if __name__ == "__main__":
    PARALLEL = importlib.import_module("parallel_compile")
    del sys.path[0]  # this folder's modules must not shadow the project's
    try:
        status = main(*sys.argv[1:])
    except Exception as failure:
        if script := script_without_riscv(failure):
            print(f"rvwheels: {script} has a table of architectures, and riscv64 is not in it", flush=True)
        traceback.print_exc()
        status = 1
    sys.exit(128 - status if status < 0 else status)
