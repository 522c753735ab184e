"""Compile a dependency, or copy what the same call once gave: `crate_cache.py IDENTITY RUSTC ARGUMENTS…`.

cargo's own folder cannot be kept instead. It goes by file times, which are fixed here, and would take a
patched file for an old one. An entry is named by all that is known before compiling. It lists the files and
variables that rustc then read, and counts only while they are the same.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

UNUSED_DAYS = 60


def values_of(arguments: Sequence[str], flag: str, prefix: str = "") -> list[str]:
    """As cargo writes them: the flag, and then its value as a word of its own."""
    pairs = zip(arguments, arguments[1:])  # noqa: B905, RUF007
    return [value[len(prefix) :] for word, value in pairs if word == flag and value.startswith(prefix)]


def unit_of(arguments: Sequence[str]) -> str:
    """Part of the name of every file that the call writes."""
    return "".join(values_of(arguments, "--crate-name") + values_of(arguments, "-C", "extra-filename="))


def read_by(dep_info: Path) -> tuple[list[str], list[str]]:
    """The files and the variables."""
    text = os.fsdecode(dep_info.read_bytes())
    files = [name.replace("\\ ", " ") for name in re.findall(r"^([^#\n].*):$", text, re.MULTILINE)]
    return files, re.findall(r"^# env-dep:([^=\n]+)", text, re.MULTILINE)


def is_cacheable(arguments: Sequence[str]) -> bool:
    """cargo caps the lints of all but the project's own crates. Linking for riscv64 reads the image."""
    kinds = set(values_of(arguments, "--crate-type"))
    is_linked = "--target" in arguments and not kinds <= {"lib", "rlib"}
    has_a_name = bool(values_of(arguments, "-C", "extra-filename="))
    return "--cap-lints" in arguments and has_a_name and not is_linked


def state_of(files: Sequence[str], variables: Sequence[str]) -> list[str | None]:
    hashes = (
        hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None for file in map(Path, files)
    )
    return [*hashes, *map(os.environ.get, variables)]


def key_of(identity: str, arguments: Sequence[str]) -> str:
    files = [value.partition("=")[2] for value in values_of(arguments, "--extern")]
    # A static library goes into the crate, and so may anything that its build script made.
    for library in values_of(arguments, "-l"):
        name = library.rpartition("=")[2].partition(":")[0]
        for folder in values_of(arguments, "-L"):
            files += [f"{folder.rpartition('=')[2]}/{each}" for each in (name, f"lib{name}.a")]
    if made := os.environ.get("OUT_DIR"):
        files += sorted(map(str, Path(made).glob("*")))
    variables = sorted(name for name in os.environ if name.startswith(("CARGO_PKG_", "RUSTC_BOOTSTRAP")))
    known = [identity, str(Path.cwd()), arguments, files, variables, state_of(files, variables)]
    return hashlib.sha256(json.dumps(known).encode()).hexdigest()[:32]


@contextmanager
def core_lent() -> Iterator[None]:
    """Through cargo's jobserver, so that it compiles another crate meanwhile."""
    if not (pipe := re.search(r"--jobserver-auth=(\d+),(\d+)", os.environ.get("CARGO_MAKEFLAGS", ""))):
        yield
        return
    import select

    os.write(int(pipe[2]), b"|")
    yield
    while True:
        select.select([int(pipe[1])], [], [])
        with suppress(BlockingIOError):
            os.read(int(pipe[1]), 1)
            return


@contextmanager
def held(entry: Path) -> Iterator[None]:
    """Another Python's job may be compiling this very crate. Then its result is waited for."""
    entry.mkdir(parents=True, exist_ok=True)
    os.utime(entry)
    descriptor = os.open(entry, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with core_lent():
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # whoever has a core now must not wait for this process
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        os.close(descriptor)


def restore(entry: Path, out: Path) -> bool:
    with suppress(OSError, ValueError, KeyError):
        facts = json.loads((entry / "facts.json").read_text())
        is_whole = all((entry / name).stat().st_size == size for name, size in facts["sizes"].items())
        if is_whole and state_of(facts["files"], facts["variables"]) == facts["state"]:
            for name in facts["sizes"]:
                (out / name).unlink(missing_ok=True)
                shutil.copy(entry / name, out / name)
            sys.stderr.buffer.write((entry / "messages").read_bytes())
            return True
    return False


def store(entry: Path, out: Path, unit: str, messages: bytes) -> None:
    (entry / "facts.json").unlink(missing_ok=True)
    files, variables = read_by(out / f"{unit}.d")
    sizes = {file.name: Path(shutil.copy(file, entry)).stat().st_size for file in out.glob(f"*{unit}*")}
    (entry / "messages").write_bytes(messages)
    facts = {"sizes": sizes, "files": files, "variables": variables, "state": state_of(files, variables)}
    (entry / "facts.json").write_text(json.dumps(facts))
    for other in entry.parent.iterdir():
        if other.stat().st_mtime < time.time() - UNUSED_DAYS * 86400:
            shutil.rmtree(other)


def compile_crate(command: Sequence[str]) -> tuple[int, bytes]:
    """cargo starts a crate's users as soon as rustc says that its metadata is written."""
    messages = b""
    with subprocess.Popen(command, stderr=subprocess.PIPE, close_fds=False) as rustc:
        for line in rustc.stderr or ():
            messages += line
            sys.stderr.buffer.write(line)
            sys.stderr.buffer.flush()
    return rustc.returncode, messages


def count(result: str) -> None:
    """In ccache's words, and in its log."""
    if log := os.environ.get("CCACHE_STATSLOG"):
        with Path(log).open("a") as file:
            file.write(f"{result}\n")


def main(identity: str, rustc: str, *arguments: str) -> int:
    if not is_cacheable(arguments) or "CCACHE_DIR" not in os.environ or "CCACHE_DISABLE" in os.environ:
        os.execv(rustc, [rustc, *arguments])
    entry = Path(os.environ["CCACHE_DIR"], "crates", key_of(identity, arguments))
    out = Path(values_of(arguments, "--out-dir")[0])
    with held(entry):
        if restore(entry, out):
            count("direct_cache_hit")
            return 0
        code, messages = compile_crate([rustc, *arguments])
        if code < 0:  # cargo names the signal, which is how a lack of memory shows
            os.kill(os.getpid(), -code)
        if code == 0:
            count("cache_miss")
            with suppress(OSError):  # the crate is there all the same
                store(entry, out, unit_of(arguments), messages)
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
