"""Hand the compiles that a setup.py asks of Cython to the same Cython on the host-CPU Python.

Imported by a .pth file, this is the client; run as a script, it is the server. One server does all the
compiles of one process, since Cython carries state from one to the next. If the project has changed Cython's
code, or anything at all goes wrong, the log says so, and the emulated Cython does the work and reports the
errors. `cythonize` has no way to name another compiler, so `Main.compile_single` is replaced.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # every interpreter of the build imports this, and `typing` is slow under QEMU
if TYPE_CHECKING:
    from typing import Any

# The series that were tested, first and last. Any other stays emulated, however familiar it looks: a setting
# kept outside SETTINGS would not reach the server, and only the generated C would show it. To admit a series,
# look for such settings, and add it to tests/integration/test_guest_cython.py.
OLDEST, NEWEST = (0, 29), (3, 3)

MAIN = "Cython.Compiler.Main"
SETTINGS = tuple(f"Cython.Compiler.{name}" for name in ("Options", "Errors", "DebugFlags", "Naming"))


def enable(command: list[str]) -> None:
    is_emulated = os.readlink("/proc/self/exe") != command[0]  # noqa: PTH115
    if is_emulated and getattr(sys, "orig_argv", [])[1:3] == ["-m", "cython"]:
        become_the_command()
    if is_emulated and not any(isinstance(finder, CythonClient) for finder in sys.meta_path):
        sys.meta_path.insert(0, CythonClient(command))


def become_the_command() -> None:
    """CMake scripts call `python -m cython`. The `cython` command does the same, on the host's CPU."""
    command = f"{sys.prefix}/bin/cython"
    if os.access(command, os.X_OK):
        # `-m` puts the current folder on the path, where Cython also looks for .pxd files.
        folders = [os.getcwd(), os.environ.get("PYTHONPATH", "")]  # noqa: PTH109
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        os.execv(command, [command, *sys.orig_argv[3:]])


class CythonClient:
    """An import finder, so that it can patch Cython on import without importing it into every process."""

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

    def turn_off(self, reason: str) -> None:
        """For good: the server would lack the state that an emulated compile leaves behind."""
        self.is_usable = False
        # Not to stdout, which the process that imports Cython may be writing an answer to.
        print(f"rvwheels: Cython stays emulated: {reason}", file=sys.stderr, flush=True)

    def take_over(self, main: Any) -> None:
        version = str(getattr(sys.modules["Cython"], "__version__", "of unknown version"))
        series = tuple(int(part) for part in version.split(".")[:2] if part.isdecimal())
        if not OLDEST <= series <= NEWEST:
            self.turn_off(f"moving it to the host was not tested with Cython {version}")
            return
        if not hasattr(main, "compile_single") or not hasattr(main, "CompilationResult"):
            self.turn_off(f"Cython {version} lacks compile_single or CompilationResult")
            return
        emulated = main.compile_single

        def compile_single(
            source: str, options: Any, full_module_name: Any = None, *rest: Any, **more: Any
        ) -> Any:
            if self.is_usable:
                try:
                    if any(rest) or any(more.values()):
                        raise RuntimeError("it was given a cache or a context, which cannot be handed over")
                    if is_modified():
                        raise RuntimeError("the project has replaced some of its code")
                    result = main.CompilationResult()
                    vars(result).update(self.ask((source, options, full_module_name)))
                except Exception as error:
                    self.turn_off(str(error) or repr(error))
                else:
                    print(f"rvwheels: Cython compiled {source} on the host's CPU", flush=True)
                    return result
            return emulated(source, options, full_module_name, *rest, **more)

        main.compile_single = compile_single

    def ask(self, arguments: tuple[Any, ...]) -> Any:
        import pickle
        import subprocess

        settings = {name: plain_values(sys.modules[name]) for name in SETTINGS if name in sys.modules}
        directives = sys.modules[SETTINGS[0]].get_directive_defaults()
        request = pickle.dumps((settings, directives, arguments))
        # `cythonize(nthreads=…)` forks, and two processes cannot share a pipe.
        if os.getpid() not in self.servers:
            pipe = subprocess.PIPE
            self.servers[os.getpid()] = subprocess.Popen(self.command, stdin=pipe, stdout=pipe)
        server = self.servers[os.getpid()]
        path = [folder for folder in sys.path if not folder.startswith(sys.base_prefix)]
        try:
            pickle.dump((os.getcwd(), dict(os.environ), path, request), server.stdin)  # noqa: PTH109
            server.stdin.flush()
            facts, messages = pickle.load(server.stdout)
        except (BrokenPipeError, EOFError):
            facts, messages = None, "it ended without an answer"
        if facts is None:
            raise RuntimeError(f"the host's Python could not compile {arguments[0]}: {messages}")
        sys.stderr.write(messages)
        return facts


def plain_values(holder: Any) -> dict[str, Any]:
    def is_plain(value: Any) -> bool:
        if type(value) is list:  # such as Options.embed_modules
            return all(map(is_plain, value))
        return value is None or type(value) in (bool, int, str)

    return {
        name: value for name, value in vars(holder).items() if not name.startswith("__") and is_plain(value)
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


def compile_request(request: bytes) -> tuple[dict[str, Any] | None, str]:
    """The result's attributes and what Cython printed, or None and the reason."""
    import pickle
    from contextlib import redirect_stderr, redirect_stdout
    from importlib import import_module
    from io import StringIO

    try:
        with redirect_stdout(StringIO()) as messages, redirect_stderr(messages):
            settings, directives, arguments = pickle.loads(request)
            for name, values in settings.items():
                vars(import_module(name)).update(values)
            import_module(SETTINGS[0]).get_directive_defaults().update(directives)
            result = import_module(MAIN).compile_single(*arguments)
        return (None, "it has errors") if result.num_errors else (plain_values(result), messages.getvalue())
    except Exception as error:
        return None, repr(error)


def serve() -> None:
    import pickle

    library = [folder for folder in sys.path if folder.startswith(sys.base_prefix)]
    while True:
        try:
            folder, env, path, request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        sys.path[:] = [*library, *path]
        pickle.dump(compile_request(request), sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve()
