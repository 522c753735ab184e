"""Make setuptools compile an extension's sources side by side.

setuptools still composes every command, in its own order; only running them is put off until it has all.
"""

from __future__ import annotations

import importlib
import os
import subprocess
import time
from typing import Any


def enable(jobs: int) -> None:
    if jobs < 2:
        return
    compiler_class = importlib.import_module("distutils.ccompiler").CCompiler
    serial = compiler_class.compile
    runner = "call" if hasattr(compiler_class, "call") else "spawn"

    def compile(self: Any, sources: Any, *arguments: Any, **options: Any) -> Any:
        # A project that has its own way to compile may look at each result at once.
        is_stock = all("distutils" in getattr(self, name).__module__ for name in ("_compile", runner))
        if len(sources) < 2 or not is_stock or runner in vars(self):
            return serial(self, sources, *arguments, **options)
        commands: list[list[str]] = []
        setattr(self, runner, lambda command, **_: commands.append([os.fspath(part) for part in command]))
        try:
            objects = serial(self, sources, *arguments, **options)
        finally:
            delattr(self, runner)
        run_all(commands, jobs)
        return objects

    compiler_class.compile = compile


def source_of(command: list[str]) -> str:
    """setuptools ends a command with `SOURCE -o OBJECT` and the extension's own flags."""
    return command[command.index("-o") - 1] if "-o" in command[:-1] else ""


def with_dependency_file(command: list[str]) -> list[str]:
    """Given one, ccache learns the headers from the compile itself, and saves running the preprocessor."""
    is_gcc = command[0].endswith(("cc", "++")) and "CCACHE_DEPEND" in os.environ
    if not is_gcc or any(part.startswith(("-M", "-Wp,")) for part in command):
        return command
    is_preprocessed = source_of(command).endswith((".c", ".cc", ".cpp", ".cxx"))
    return [*command, "-MD", "-MF", command[command.index("-o") + 1] + ".d"] if is_preprocessed else command


def source_size(command: list[str]) -> int:
    source = source_of(command)
    return os.stat(source).st_size if os.path.isfile(source) else 0  # noqa: PTH113, PTH116


def run_all(commands: list[list[str]], jobs: int) -> None:
    """Largest first, so that no long compile starts last. No threads: old QEMUs can hang when one forks."""
    waiting = [
        list(command)
        for command in sorted(dict.fromkeys(map(tuple, commands)), key=lambda c: source_size(list(c)))
    ]
    running: list[subprocess.Popen[bytes]] = []
    failed = None
    while running or (waiting and not failed):
        while waiting and not failed and len(running) < jobs:
            print(subprocess.list2cmdline(waiting[-1]), flush=True)
            running.append(subprocess.Popen(with_dependency_file(waiting.pop())))
        time.sleep(0.02)
        for process in [process for process in running if process.poll() is not None]:
            running.remove(process)
            failed = failed or (process if process.returncode else None)
    if failed:
        error = importlib.import_module("distutils.errors").CompileError
        raise error(f"command {failed.args[0]!r} failed with exit code {failed.returncode}")  # type: ignore[index]
