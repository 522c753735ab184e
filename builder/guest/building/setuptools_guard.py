"""Keep setuptools from making a worse wheel in silence. A .pth file imports this, so it serves every driver.

- In newer releases `CFLAGS` and `CXXFLAGS` replace the interpreter's flags instead of following them, which
  loses `-O2 -DNDEBUG`. The variables stay as written, for other build systems.
- An extension that is optional, or whose error the project catches, is left out of a build that succeeds.
  Each failure is noted in a file, which the host compares with the wheel.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every interpreter of the build imports this, and `typing` is slow under QEMU
if TYPE_CHECKING:
    from typing import Any

# A compiler's commands, and the variables that each begins with.
COMMANDS = {
    "compiler": ("CC", "CFLAGS"),
    "compiler_so": ("CC", "CFLAGS"),
    "compiler_cxx": ("CXX", "CXXFLAGS"),
    "compiler_so_cxx": ("CXX", "CXXFLAGS"),
}


def enable(failures: str) -> None:
    if not any(isinstance(finder, SetuptoolsGuard) for finder in sys.meta_path):
        sys.meta_path.insert(0, SetuptoolsGuard(failures))


class SetuptoolsGuard:
    """An import finder, so that it can patch setuptools without importing it into every process."""

    def __init__(self, failures: str) -> None:
        self.failures = failures

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> Any:
        # setuptools has its distutils under two names.
        patch = {
            "distutils.ccompiler": lambda module: keep_default_flags(module.CCompiler),
            "distutils.command.build_ext": lambda module: note_failures(module.build_ext, self.failures),
            "setuptools_rust.build": lambda module: note_failures(module.build_rust, self.failures),
        }.get(name.removeprefix("setuptools._"))
        if patch is None:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            load(module)
            try:
                patch(module)
            except AttributeError as error:
                problem = f"lost compiler flags and failed extensions may go unnoticed ({error})"
                print(f"rvwheels: warning: {problem}", file=sys.stderr, flush=True)

        spec.loader.exec_module = exec_module
        return spec


def keep_default_flags(compiler_class: Any) -> None:
    """Whichever function reads the variables in a given release, it hands the commands to this method."""
    set_executables = compiler_class.set_executables

    def with_defaults(self: Any, **commands: Any) -> None:
        set_executables(self, **{key: with_default_flags(key, value) for key, value in commands.items()})

    compiler_class.set_executables = with_defaults


def with_default_flags(key: str, command: Any) -> Any:
    """The defaults come first: of two flags that conflict, the compiler takes the later."""
    import sysconfig

    if key not in COMMANDS or not isinstance(command, str):
        return command
    program_name, flags_name = COMMANDS[key]
    program = os.environ.get(program_name, sysconfig.get_config_var(program_name))
    given, defaults = os.environ.get(flags_name), sysconfig.get_config_var("CFLAGS")
    if given is None or defaults in command or not command.startswith(f"{program} {given}"):
        return command
    return f"{program} {defaults}{command.removeprefix(program)}"


def note_failures(command_class: Any, failures: str) -> None:
    """Projects catch an error at any level, and may replace the method that builds one extension."""

    def note(command: Any, extensions: Any, error: Exception) -> None:
        # One that the project does not list is a probe for a feature.
        lists = (command.distribution.ext_modules, command.extensions)
        listed = {each.name for given in lists for each in given or ()}
        reason = " ".join(str(error).split())[-300:]
        with open(failures, "a", encoding="utf-8", errors="replace") as file:  # noqa: PTH123
            for name in (each.name for each in extensions if each.name in listed):
                module = getattr(command, "get_ext_fullname", str)(name)
                file.write(f"{command.distribution.get_name()}\t{module}\t{reason}\n")

    def watched(build_one: Any) -> Any:
        def build_extension(self: Any, extension: Any, *rest: Any, **options: Any) -> Any:
            try:
                return build_one(self, extension, *rest, **options)
            except Exception as error:
                note(self, [extension], error)
                raise

        return build_extension

    def build_extensions(self: Any) -> Any:
        type(self).build_extension = watched(type(self).build_extension)
        try:
            return build_all(self)
        except Exception as error:
            note(self, self.extensions, error)  # those after the one that failed were never tried
            raise

    command_class.build_extension = watched(command_class.build_extension)
    if hasattr(command_class, "build_extensions"):
        build_all = command_class.build_extensions
        command_class.build_extensions = build_extensions
