"""Run a script on the host-CPU CPython as the image's own: `twin_python.py GLIBC SUFFIXES KIND SCRIPT ARGS…`.

Started under the name of the image's interpreter, it has already found that one's environment and standard
library. What is left to correct is the architecture that was compiled in. It cannot load riscv64 code, so at
the first attempt it gives up, and the host starts the job again on the emulated interpreter. The tools that
twins.toml lists have their modules for the host's CPU installed beside the others, and those it does load.

CPython has no supported way to pose as another architecture, so this patches its import machinery. The host
has twins only for the releases that it lists, and first runs check/probe.py both ways. That prints what
each patch of CPython's internals changes, so if one does not take, the run says so and emulates.
"""

from __future__ import annotations

import _frozen_importlib_external as importer
import _imp
import builtins
import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

MULTIARCH = "riscv64-linux-gnu"
GAVE_UP = "/job/needs-emulation"
ABOUT_THE_CPU = ("/proc/cpuinfo", "/proc/self/auxv", "/proc/self/exe", "/proc/self/maps")

OWN_MULTIARCH = sys.implementation._multiarch
OWN_SUFFIX = _imp.extension_suffixes()[0]
EXECUTABLE = os.readlink("/proc/self/exe")  # noqa: PTH115
LIBRARY = f"lib/python3.{sys.version_info[1]}/lib-dynload"
OWN_MODULES = EXECUTABLE.rpartition("bin/")[0] + LIBRARY
LOG = os.dup(2)


def give_up(reason: str) -> NoReturn:
    """No exception, which the project might catch and answer by leaving a feature out."""
    os.close(os.open(GAVE_UP, os.O_CREAT | os.O_WRONLY, 0o644))
    os.write(LOG, f"rvwheels: the build {reason}, which takes the emulated Python\n".encode())
    os._exit(1)


def report_the_images_glibc(version: str) -> None:
    """The twin's own may be newer, and backends derive wheel tags from it."""
    confstr = os.confstr
    vars(os)["confstr"] = lambda name: f"glibc {version}" if name == "CS_GNU_LIBC_VERSION" else confstr(name)


def report_riscv64(suffixes: list[str]) -> None:
    vars(sys.implementation)["_multiarch"] = MULTIARCH
    _imp.extension_suffixes = suffixes.copy
    importer.EXTENSION_SUFFIXES[:] = suffixes
    sources = (importer.SourceFileLoader, importer.SOURCE_SUFFIXES)
    bytecode = (importer.SourcelessFileLoader, importer.BYTECODE_SUFFIXES)
    extensions = (importer.ExtensionFileLoader, suffixes)
    usual = importer.FileFinder.path_hook(extensions, sources, bytecode)
    twins = (importer.ExtensionFileLoader, [OWN_SUFFIX])
    twins_first = importer.FileFinder.path_hook(twins, extensions, sources, bytecode)
    riscv64_last = importer.FileFinder.path_hook(twins, sources, extensions)

    def finder_for(folder: str) -> Any:
        """Cython ships the source of its compiled modules. One without makes the twin give up, as usual."""
        if not folder.startswith(f"{sys.prefix}/"):
            return usual(folder)
        return (riscv64_last if "/site-packages/Cython/" in f"{folder}/" else twins_first)(folder)

    # The last hook is the one for folders, and it has kept the suffixes that it was made with.
    sys.path_hooks[-1] = finder_for
    sys.path_importer_cache.clear()


def use_own_library() -> None:
    """The image's is for another release. Only what describes the image's build is still taken from it."""
    modules = f"{sys.base_exec_prefix}/{LIBRARY}"
    library = modules.rpartition("/")[0]
    own = {library: OWN_MODULES.rpartition("/")[0], modules: OWN_MODULES}
    sys.path[:] = [own.get(folder, folder) for folder in sys.path]
    suffixes = [suffix.replace(MULTIARCH, OWN_MULTIARCH) for suffix in _imp.extension_suffixes()]
    own_modules = importer.FileFinder(OWN_MODULES, (importer.ExtensionFileLoader, suffixes))
    usual = sys.path_hooks[-1]
    sys.path_hooks[-1] = lambda folder: own_modules if folder == OWN_MODULES else usual(folder)

    class ConfigurationFinder:
        def find_spec(self, name: str, *_: Any) -> Any:
            is_meant = name == "sysconfig" or name.startswith("_sysconfigdata")
            return importer.PathFinder.find_spec(name, [library]) if is_meant else None

    sys.meta_path.insert(0, ConfigurationFinder())


def watch_for_native_code() -> None:
    """Every extension module is loaded through `_imp.create_dynamic`. The standard library's have twins."""
    create_dynamic = _imp.create_dynamic

    def create_own(spec: Any, *rest: Any) -> Any:
        folder, _, file = spec.origin.rpartition("/")
        if file.endswith(OWN_SUFFIX) and folder.startswith(f"{sys.prefix}/"):
            try:
                return create_dynamic(spec, *rest)
            except ImportError as error:
                give_up(f"imports {spec.name}, whose twin does not load ({error})")
        if folder not in (f"{sys.base_exec_prefix}/{LIBRARY}", OWN_MODULES):
            give_up(f"imports {spec.name}")
        own = f"{OWN_MODULES}/{file.replace(MULTIARCH, OWN_MULTIARCH)}"
        return create_dynamic(type(spec)(spec.name, spec.loader, origin=own), *rest)

    _imp.create_dynamic = create_own


def watch_for_libraries() -> None:
    """ctypes and cffi may be imported, and may describe types. They may not load a library."""
    exec_dynamic = _imp.exec_dynamic

    def execute(module: Any) -> int:
        result = exec_dynamic(module)
        if module.__name__ == "_ctypes":
            guard_ctypes(module)
        elif module.__name__ == "_cffi_backend":
            guard_cffi(module)
        return result

    vars(_imp)["exec_dynamic"] = execute


def guard_ctypes(module: Any) -> None:
    dlopen = module.dlopen

    def guarded(name: Any, *rest: Any) -> Any:
        """ctypes opens the interpreter itself while it is imported."""
        specs = [sys.modules[each].__spec__ for each in ("ctypes", "ctypes.util") if each in sys.modules]
        if name is None and any(getattr(spec, "_initializing", False) for spec in specs):
            return dlopen(name, *rest)
        give_up(f"loads {name or 'the C library'} with ctypes")

    module.dlopen = guarded


def guard_cffi(module: Any) -> None:
    def load(*_: Any, **__: Any) -> NoReturn:
        give_up("loads a library with cffi")

    module.load_library = load
    module.FFI = type("FFI", (module.FFI,), {"dlopen": load})


def keep_setup_scripts(posing: list[str]) -> None:
    """Poetry and Hatch's plug-in for mypyc write a setup.py, and start another interpreter on it."""
    import subprocess

    start: Any = subprocess.Popen.__init__

    def __init__(self: Any, args: Any, *rest: Any, **options: Any) -> None:
        words = list(map(str, args)) if isinstance(args, (list, tuple)) else []
        is_plain = not rest and not options.get("shell") and not options.get("executable")
        if is_plain and words[1:] and words[0] == sys.executable and words[1].split("/")[-1] == "setup.py":
            args, options = [words[0], *posing, *words[1:]], {**options, "executable": EXECUTABLE}
        start(self, args, *rest, **options)

    subprocess.Popen.__init__ = __init__  # type: ignore[method-assign]


class WatchedOpen:
    """An audit hook would slow Cython by a fifth. Unlike a function, this stays unbound in a class."""

    def __init__(self) -> None:
        self.__name__ = "open"
        self.__wrapped__ = open

    def __call__(self, file: Any, *rest: Any, **options: Any) -> Any:
        if str(file) in ABOUT_THE_CPU:
            give_up(f"reads {file}")
        return self.__wrapped__(file, *rest, **options)


def main(glibc: str, suffixes: str, kind: str, script: str, *arguments: str) -> None:
    if "sysconfig" in sys.modules:
        give_up("asks about its platform in a .pth file")
    report_riscv64(suffixes.split(","))
    if kind == "compatible":
        use_own_library()
    report_the_images_glibc(glibc)
    watch_for_native_code()
    watch_for_libraries()
    __import__("numpy_stand_in").enable(sys.prefix, give_up)
    keep_setup_scripts([__file__, glibc, suffixes, kind])
    vars(builtins)["open"] = vars(io)["open"] = WatchedOpen()
    import runpy

    # As if Python had been started on the script.
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.abspath(script))  # noqa: PTH100, PTH120
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
