"""Run a crate's build script on a CPU that gives it the right answers: `build_script.py SCRIPT COMPILE…`.

cargo has had it compiled for the host's CPU, as SCRIPT.host. That serves most. One that asks which CPU it is
on, or needs a library of the image, is compiled again for riscv64 with its dependencies, from the calls that
rustc-for-cargo has noted. COMPILE is the command that takes rustc's arguments.
"""

from __future__ import annotations

import fcntl
import importlib
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

CACHE: Any = importlib.import_module("crate_cache")
CALLS = Path("/job/rust/calls")
OUT = Path("/job/rust/riscv64")
TRIPLE = "riscv64gc-unknown-linux-gnu"
ABOUT_THE_CPU = re.compile(rb'\btarget_(arch|feature)\s*=\s*"|\bconsts::(ARCH\b|\*|\{[^}]*\bARCH\b)')
ABOUT_C_TYPES = re.compile(rb"\b(c_char|wchar_t|libc::|target_has_atomic|is_\w+_feature_detected)")
"""These differ between CPUs too. A dependency mostly names one only to call the system, which is fine."""
C_TYPE_AS_A_NUMBER = re.compile(rb"\b(c_char|wchar_t)(>?::(MIN|MAX|min_value|max_value))")


class NotedCall:
    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.folder, *self.arguments = os.fsdecode((CALLS / unit).read_bytes()).split("\0")[:-1]

    @property
    def libraries(self) -> dict[str, str]:
        """The unit of each file that it uses. Proc-macros stay as they are: the compiler runs them."""
        paths = (value.partition("=")[2] for value in CACHE.values_of(self.arguments, "--extern"))
        return {path: Path(path).stem[3:] for path in paths if path.endswith((".rlib", ".rmeta"))}

    def mentions(self, *patterns: re.Pattern[bytes]) -> bool:
        files, _ = CACHE.read_by(
            Path(self.folder, CACHE.values_of(self.arguments, "--out-dir")[0], f"{self.unit}.d")
        )
        sources = (Path(self.folder, name) for name in files if name.endswith(".rs"))
        return any(pattern.search(text) for text in map(Path.read_bytes, sources) for pattern in patterns)

    def compile_for_riscv64(self, compile_with: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
        libraries = {path: f"{OUT}/lib{unit}.rlib" for path, unit in self.libraries.items()}
        arguments: list[str] = []
        for word in self.arguments:
            name, equals, path = word.partition("=")
            if arguments[-1:] == ["-C"] and name == "linker":
                arguments.pop()
            elif name not in ("--error-format", "--json"):
                is_out = arguments[-1:] == ["--out-dir"]
                arguments.append(str(OUT) if is_out else name + equals + libraries.get(path, path))
        noted = os.fsdecode((CALLS / f"{self.unit}.env").read_bytes()).split("\0")[:-1]
        env = dict(each.split("=", 1) for each in noted if not each.startswith("CARGO_MAKEFLAGS="))
        command = [*compile_with, *arguments, "-L", f"dependency={OUT}", "--target", TRIPLE]
        return subprocess.run(command, cwd=self.folder, env=env, capture_output=True, check=False)


def calls_for(unit: str, found: dict[str, NotedCall]) -> dict[str, NotedCall]:
    """Each after those that it uses."""
    if unit not in found:
        call = NotedCall(unit)
        for library in call.libraries.values():
            calls_for(library, found)
        found[unit] = call
    return found


def compile_all(calls: dict[str, NotedCall], compile_with: Sequence[str]) -> bytes:
    """What went wrong, if anything."""
    OUT.mkdir(parents=True, exist_ok=True)
    with (OUT / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for unit, call in calls.items():
            done = OUT / f".{unit}.done"
            if not done.exists() or done.stat().st_mtime_ns < (CALLS / unit).stat().st_mtime_ns:
                if (result := call.compile_for_riscv64(compile_with)).returncode:
                    return result.stderr or b"rustc failed\n"
                done.touch()
    return b""


def choose(script: Path, compile_with: Sequence[str]) -> Path:
    host = Path(f"{script}.host")
    if host.exists() and (os.environ.get("TARGET") != TRIPLE or not (CALLS / script.name).exists()):
        return host
    calls = calls_for(script.name, {})
    # Rust's standard library has no use for dlopen.
    must = not host.exists() or b"\0dlopen\0" in host.read_bytes()
    must = must or calls[script.name].mentions(ABOUT_THE_CPU, ABOUT_C_TYPES)
    if not must and not any(call.mentions(ABOUT_THE_CPU, C_TYPE_AS_A_NUMBER) for call in calls.values()):
        return host
    if not (problem := compile_all(calls, compile_with)):
        return OUT / script.name
    if must:
        sys.stderr.buffer.write(problem)
        sys.exit("rvwheels: error: a build script needs riscv64, and cannot be compiled for it on this CPU")
    print("cargo:warning=its build script runs on the host's CPU, which a dependency of it may notice")
    return host


if __name__ == "__main__":
    program = str(choose(Path(sys.argv[1]), sys.argv[2:]))
    sys.stdout.flush()
    os.execv(program, [program])
