"""Load the libraries and start the programs that no import reached: `binaries.py PLAN`.

PLAN is a marshalled dict with `allowed`, as for imports.py; `folders`, all with a library of the wheel; and
`files`. Each has its `path`, its `name` for messages, `is_program`, the symbols `lent` to it by other files
of the wheel, the audit's rules that are `waived` for it, and an `excuse` if the recipe lets it fail.
"""

from __future__ import annotations

import ctypes
import marshal
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from fnmatch import fnmatchcase
from io import BufferedReader
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

LOADER = "/lib/ld-linux-riscv64-lp64d.so.1"
PATIENCE = 10
"""Seconds after which a program that still runs has started."""
ARGUMENTS = (("--version",), ("--help",), ())
REFUSED = 3
KEPT_BYTES = 4096
_LOADER_ERROR = re.compile(r"error while loading shared libraries: .*|symbol lookup error: .*|version `.*")
_AUDITED = {"executable-stack": "cannot enable executable stack", "unresolved-library": "which is not there"}
"""A recipe that waives one of these rules has already given its reason for the same fault."""


class BrokenFileError(Exception):
    """The file would not work for a user."""


def load(file: dict[str, Any], plan: dict[str, Any]) -> str:
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            ctypes.CDLL(file["path"], os.RTLD_NOW)
        except OSError as error:
            os.write(writer, str(error).encode(errors="replace")[:4000])
            os._exit(REFUSED)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.write(writer, b"\n")
    refusal = os.read(reader, 4096).decode(errors="replace").strip()
    os.close(reader)
    os.close(writer)
    if code < 0:
        raise BrokenFileError(f"crashes when it is loaded: {signal.strsignal(-code)}")
    if refusal and not re.search("undefined symbol|cannot open shared object", refusal):
        raise BrokenFileError(f"cannot be loaded: {refusal}")
    return resolve(file, plan) if code else "loaded"


def resolve(file: dict[str, Any], plan: dict[str, Any]) -> str:
    """As `ldd -r` does. A plugin may count on what its host has loaded, so the whole wheel may supply it."""
    env = dict.fromkeys(("LD_TRACE_LOADED_OBJECTS", "LD_WARN", "LD_BIND_NOW"), "1")
    command = [LOADER, "--library-path", ":".join(plan["folders"]), file["path"]]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, check=False)
    listing = (done.stdout + done.stderr).decode(errors="replace")
    if absent := sorted(set(re.findall(r"(\S+) => not found", listing))):
        for name in absent:
            if not any(fnmatchcase(name, glob) or fnmatchcase(name, glob + ".*") for glob in plan["allowed"]):
                raise BrokenFileError(f"needs {name}, which is not there")
        return f"not checked, since it needs {', '.join(absent)}, which users supply"
    undefined = set(re.findall(r"undefined symbol: ([^\s,]+)", listing)) - set(file["lent"])
    if not file["is_program"]:
        undefined = {name for name in undefined if not in_this_process(name)}
    if undefined:
        raise BrokenFileError(f"has an undefined symbol: {', '.join(sorted(undefined)[:5])}")
    if refusal := _LOADER_ERROR.search(listing):
        raise BrokenFileError(f"cannot be loaded: {refusal[0]}")
    return "resolved"


def in_this_process(symbol: str) -> bool:
    with suppress(AttributeError):
        return ctypes.pythonapi[symbol] is not None
    return False


def start(file: dict[str, Any], plan: dict[str, Any]) -> str:
    """Any exit code will do. A careless program dies of arguments that it does not expect, so try several."""
    if not os.access(file["path"], os.X_OK):
        return resolve(file, plan)
    for arguments in ARGUMENTS:
        code, output = run_briefly([file["path"], *arguments])
        if code in (1, 127) and _LOADER_ERROR.search(output):
            return resolve(file, plan)
        if code >= 0:
            return "started"
        if code == -signal.SIGILL:
            break
    print(output, end="")
    raise BrokenFileError(f"crashes at start: {signal.strsignal(-code)}")


def run_briefly(command: list[str]) -> tuple[int, str]:
    with TemporaryDirectory() as folder:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                cwd=folder,
                env=os.environ | {"LD_BIND_NOW": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise BrokenFileError(f"cannot be started: {error.strerror}") from error
        code, output = 0, bytearray()
        reader = Thread(target=keep_start, args=(process.stderr, output), daemon=True)
        reader.start()
        with suppress(subprocess.TimeoutExpired):
            code = process.wait(PATIENCE)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        reader.join(PATIENCE)  # a daemon that the program started may hold the pipe open
        return code, output.decode(errors="replace")


def keep_start(pipe: BufferedReader, start: bytearray) -> None:
    """Read to the end, since a program may print without pause."""
    while chunk := os.read(pipe.fileno(), 1 << 16):
        start += chunk[: KEPT_BYTES - len(start)]
    pipe.close()


def main(plan: dict[str, Any]) -> int:
    status = 0
    for file in plan["files"]:
        try:
            outcome = (start if file["is_program"] else load)(file, plan)
        except BrokenFileError as fault:
            waived = (rule for rule in file["waived"] if rule in _AUDITED and _AUDITED[rule] in str(fault))
            if excuse := file["excuse"] or next((f"audit.allow waives {rule}" for rule in waived), None):
                outcome = f"excused, though it {fault}: {excuse}"
            else:
                print(f"rvwheels: error: {file['name']} {fault}")
                outcome, status = "failed", 1
        print(f"check {file['name']}: {outcome}")
    return status


if __name__ == "__main__":
    sys.exit(main(marshal.loads(Path(sys.argv[1]).read_bytes())))
