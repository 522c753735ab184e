"""The twin of an image's clang and lld. Any clang can emit riscv64 code, so Debian's plain one serves."""

import platform
import shlex
from pathlib import Path, PurePosixPath

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, HOME, Mount
from builder.containers.facts import Clang, Image
from builder.containers.twin.compiler import NoTwinError, Twin, compare_both_ways, write_wrapper
from builder.containers.twin.host_tools import HostTools, HostToolsPlan, get_host_tools, host_archive
from builder.containers.twin.table import numbers_of, same_release, twin_table

_HOME = f"{HOME}/clang-twin"


def clang_mounts(engine: Engine, image: Image, gcc: Twin) -> list[Mount]:
    """Beside an exact twin of GCC, only the same release will do. Otherwise the same major version does."""
    clang = image.facts.clang
    if clang is None:
        return []
    major = numbers_of(clang.version)[0]
    package, programs = f"clang-{major}", f"usr/lib/llvm-{major}/bin"
    tools = _tools(engine, image, major)
    if gcc.exact and not same_release(image.facts.packages.get(package, ""), tools.versions[package]):
        raise NoTwinError(f"its clang {clang.version} has no exact twin")

    def mounted(folder: Path) -> list[Mount]:
        mounts = [tools.mount, Mount(folder, _HOME), Mount(folder / "wrapper", clang.path)]
        if clang.lld:
            mounts.append(Mount(tools.folder / programs / "lld", clang.lld))
        return mounts

    def fill(folder: Path) -> None:
        engine.say("checking the twin of clang against the image's own")
        with engine.container(image.id) as container:
            container.copy_out(clang.path, folder / "clang")
        (folder / "clang").chmod(0o755)
        values = {
            "SHELL": f"{gcc.tools.home}/usr/bin/bash",
            "TWIN": f"{tools.home}/{programs}/clang",
            "ORIGINAL": f"{_HOME}/clang",
            "TARGET": shlex.quote(clang.target),
            "PLACES": shlex.join(_places(clang)),
        }
        write_wrapper(folder / "wrapper", "clang.sh", values)
        command = [
            "sh",
            f"{GUEST.target}/twin/check/clang.sh",
            "bytes" if gcc.exact else "output",
            clang.path,
        ]
        if clang.lld:
            command.append("-fuse-ld=lld")
        compare_both_ways(engine, image, [(command, [*gcc.mounts, *mounted(folder)]), (command, ())])

    code = code_key("containers/twin/clang.py", "containers/data/clang.sh", "guest/twin/check/clang.sh")
    key = key_of(tools.folder.name, gcc.id, clang, code)
    return mounted(folder_once(engine.cache / "twins" / f"clang-twin-{key[:16]}", fill))


def _tools(engine: Engine, image: Image, major: int) -> HostTools:
    programs, package = f"usr/lib/llvm-{major}/bin", f"clang-{major}"
    for suite in twin_table().suites:
        if version := host_archive(engine.cache, suite).remembered_version(package, image.digest):
            plan = HostToolsPlan(
                "clang",
                programs=(f"{programs}/clang", f"{programs}/lld"),
                packages=(f"libclang-cpp{major}", f"lld-{major}"),
                bare_packages=(package,),
                # LLVM's libraries look for theirs in $ORIGIN/../lib, and not where the program does.
                links=(("usr/lib/lib", f"usr/lib/{platform.machine()}-linux-gnu"),),
                suite=suite,
                generation=version,
            )
            return get_host_tools(plan, engine.cache, engine.say)
    raise NoTwinError(f"Debian has no clang {major}")


def _places(clang: Clang) -> list[str]:
    """The options that make a clang which lies elsewhere use the files of the image's."""
    options = ["-ccc-install-dir", str(PurePosixPath(clang.path).parent), f"-resource-dir={clang.resources}"]
    if clang.configuration:
        options.append(f"--config-system-dir={clang.configuration}")
    return options
