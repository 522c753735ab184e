"""Hand the compiles that a setup.py asks of Cython to the same Cython on the host-CPU Python.

Imported by a .pth file, this is the client; run as a script, it is the server. One server does all the
compiles of one process, since Cython carries state from one to the next. If the project has changed Cython's
code, or anything at all goes wrong, the emulated Cython does the work, and reports the errors.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every interpreter of the build imports this, and `typing` is slow under QEMU
if TYPE_CHECKING:
    from typing import Any

MAIN = "Cython.Compiler.Main"
SETTINGS = tuple(f"Cython.Compiler.{name}" for name in ("Options", "Errors", "DebugFlags", "Naming"))


def enable(command: list[str]) -> None:
    is_emulated = os.readlink("/proc/self/exe") != command[0]  # noqa: PTH115
    if is_emulated and not any(isinstance(finder, Client) for finder in sys.meta_path):
        sys.meta_path.insert(0, Client(command))


class Client:
    def __init__(self, command: list[str]) -> None:
        self.command = command
        self.servers: dict[int, Any] = {}
        self.is_usable = True

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> Any:
        if name != MAIN:
            return None
        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path)
        if spec is None:
            return None
        load = spec.loader.exec_module

        def exec_module(module: Any) -> None:
            load(module)
            self.take_over(module)

        spec.loader.exec_module = exec_module
        return spec

    def take_over(self, main: Any) -> None:
        emulated = main.compile_single

        def compile_single(
            source: str, options: Any, full_module_name: Any = None, *rest: Any, **more: Any
        ) -> Any:
            facts = None
            if self.is_usable and not any(rest) and not any(more.values()) and not is_modified():
                facts = self.ask((source, options, full_module_name))
            if facts is None:
                self.is_usable = False
                return emulated(source, options, full_module_name, *rest, **more)
            print(f"rvwheels: Cython compiled {source} on the host's CPU", flush=True)
            result = main.CompilationResult()
            vars(result).update(facts)
            return result

        main.compile_single = compile_single

    def ask(self, arguments: tuple[Any, ...]) -> Any:
        import pickle
        import subprocess

        settings = {name: plain_values(sys.modules[name]) for name in SETTINGS if name in sys.modules}
        try:
            directives = sys.modules[SETTINGS[0]].get_directive_defaults()
            request = pickle.dumps((settings, directives, arguments))
            if os.getpid() not in self.servers:
                pipe = subprocess.PIPE
                self.servers[os.getpid()] = subprocess.Popen(self.command, stdin=pipe, stdout=pipe)
            server = self.servers[os.getpid()]
            path = [folder for folder in sys.path if not folder.startswith(sys.base_prefix)]
            pickle.dump((os.getcwd(), dict(os.environ), path, request), server.stdin)  # noqa: PTH109
            server.stdin.flush()
            facts, messages = pickle.load(server.stdout)
        except Exception:
            return None
        sys.stderr.write(messages)
        return facts


def plain_values(holder: Any) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(holder).items()
        if not name.startswith("__") and (value is None or type(value) in (bool, int, str))
    }


def is_modified() -> bool:
    """Whether a function or a class of the compiler has been replaced with a project's own."""
    known = {"Cython", "cython", __name__, *sys.stdlib_module_names}
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("Cython.Compiler.")]
    values = [value for module in modules for value in vars(module).values()]
    classes = {value for value in values if isinstance(value, type)}
    values += [value for each in classes for value in vars(each).values()]
    origins = {each.__module__ for each in classes}
    origins |= {value.__globals__.get("__name__", "") for value in values if type(value) is type(enable)}
    return any(origin.partition(".")[0] not in known for origin in origins)


def serve() -> None:
    import pickle
    from contextlib import redirect_stderr, redirect_stdout
    from importlib import import_module
    from io import StringIO

    library = [folder for folder in sys.path if folder.startswith(sys.base_prefix)]
    try:
        while True:
            folder, env, path, request = pickle.load(sys.stdin.buffer)
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(env)
            sys.path[:] = [*library, *path]
            with redirect_stdout(StringIO()) as messages, redirect_stderr(messages):
                settings, directives, arguments = pickle.loads(request)
                for name, values in settings.items():
                    vars(import_module(name)).update(values)
                import_module(SETTINGS[0]).get_directive_defaults().update(directives)
                result = import_module(MAIN).compile_single(*arguments)
            if result.num_errors:
                return
            pickle.dump((plain_values(result), messages.getvalue()), sys.stdout.buffer)
            sys.stdout.flush()
    except Exception:
        return


if __name__ == "__main__":
    serve()
