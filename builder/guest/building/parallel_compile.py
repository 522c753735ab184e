"""Make setuptools compile an extension's sources side by side.

Its own `build_ext --parallel` overlaps only whole extensions, so `CCompiler.compile` is replaced. setuptools
still composes every command, in its own order; only running them is put off until it has all.
backend.py says which releases get this.
"""

from __future__ import annotations

import copy
import functools
import importlib
import os
import subprocess
import threading
import time
from typing import Any


@functools.cache  # once, not for every extension
def say_serial(reason: str) -> None:
    print(f"rvwheels: parallel compiling is off: {reason}", flush=True)


def enable(jobs: int) -> None:
    if jobs < 2:
        return
    try:
        ccompiler = importlib.import_module("distutils.ccompiler")
        compiler_class, serial = ccompiler.CCompiler, ccompiler.CCompiler.compile
        is_used = type(ccompiler.new_compiler()).compile is serial and is_stock(serial)
    except Exception as error:
        say_serial(f"setuptools has no compiler class where it is expected ({error!r})")
        return
    if not is_used:
        say_serial("the compiler does not use distutils' own compile()")
        return
    # Newer releases run commands through `call`, and keep `spawn` as a wrapper around it.
    runner = "call" if hasattr(compiler_class, "call") else "spawn"
    # One allowance for all of build_ext's threads, which would otherwise start `jobs` compilers each.
    slots = threading.Semaphore(jobs)
    is_understood = True

    def compile(self: Any, sources: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal is_understood
        if len(sources) < 2 or not is_understood:
            return serial(self, sources, *arguments, **options)
        # A project that has its own way to compile may look at each result at once.
        if any(
            name in vars(self) or not is_stock(getattr(self, name, None)) for name in ("_compile", runner)
        ):
            say_serial(f"the compiler's _compile() or {runner}() is not distutils' own")
            return serial(self, sources, *arguments, **options)
        commands: list[list[str]] = []
        try:
            # On a copy: build_ext's threads share `self`, and their commands must not land in this list.
            recorder = copy.copy(self)
            # This takes a bare command only, so one that comes with an environment or a folder raises.
            setattr(recorder, runner, lambda command: commands.append([os.fspath(part) for part in command]))
            objects = serial(recorder, sources, *arguments, **options)
            if [object_of(command) for command in commands] != [os.fspath(name) for name in objects]:
                raise ValueError(f"{len(commands)} commands for {len(objects)} objects")
        except Exception as error:
            # None of the recorded commands has run, so setuptools can start afresh.
            is_understood = False
            say_serial(f"setuptools does not run one plain command for each object ({error!r})")
        else:
            run_all(commands, slots)
            return objects
        return serial(self, sources, *arguments, **options)

    compiler_class.compile = compile


def is_stock(function: object) -> bool:
    """By its globals, since `functools.wraps` gives a project's wrapper the original's `__module__`."""
    module: str = getattr(function, "__globals__", {}).get("__name__", "")
    return module.startswith(("distutils.", "setuptools._distutils."))


def object_of(command: list[str]) -> str:
    return command[command.index("-o") + 1]


def source_of(command: list[str]) -> str:
    """setuptools ends a command with `SOURCE -o OBJECT` and the extension's own flags."""
    return command[command.index("-o") - 1]


def with_dependency_file(command: list[str]) -> list[str]:
    """Given one, ccache learns the headers from the compile itself, and saves running the preprocessor."""
    is_gcc = command[0].endswith(("cc", "++")) and "CCACHE_DEPEND" in os.environ
    if not is_gcc or any(part.startswith(("-M", "-Wp,")) for part in command):
        return command
    is_preprocessed = source_of(command).endswith((".c", ".cc", ".cpp", ".cxx"))
    return [*command, "-MD", "-MF", object_of(command) + ".d"] if is_preprocessed else command


def source_size(command: list[str]) -> int:
    source = source_of(command)
    return os.stat(source).st_size if os.path.isfile(source) else 0  # noqa: PTH113, PTH116


def run_all(commands: list[list[str]], slots: threading.Semaphore) -> None:
    """Largest first, so that no long compile starts last. No threads: old QEMUs can hang when one forks."""
    waiting = [
        list(command)
        for command in sorted(dict.fromkeys(map(tuple, commands)), key=lambda c: source_size(list(c)))
    ]
    running: dict[subprocess.Popen[bytes], str] = {}
    failures: list[str] = []
    while running or (waiting and not failures):
        while waiting and not failures and slots.acquire(blocking=False):
            command = waiting.pop()
            print(subprocess.list2cmdline(command), flush=True)
            try:
                running[subprocess.Popen(with_dependency_file(command))] = command[0]
            except OSError as error:
                slots.release()
                failures.append(f"command {command[0]!r} failed: {error.strerror}")
        time.sleep(0.02)
        for process in [process for process in running if process.poll() is not None]:
            slots.release()
            program = running.pop(process)
            if process.returncode:
                failures.append(f"command {program!r} failed with exit code {process.returncode}")
    if failures:
        # The error that setuptools raises, and that it forgives in an optional extension.
        raise importlib.import_module("distutils.errors").CompileError(failures[0])
