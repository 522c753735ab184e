"""All that speeds up a build container: the twin, ccache and a host-CPU Python, as far as each can be had."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from builder.cache import folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import HOME, Mount
from builder.containers.engine.emulation import is_native
from builder.containers.facts import Image, ImageFacts
from builder.containers.twin.clang import clang_mounts
from builder.containers.twin.compiler import Twin, exact_tools, filled_script, get_twin
from builder.containers.twin.drivers import DRIVERS, driver_mounts
from builder.containers.twin.generators import fetch_generators, generator_mounts, perl_mounts
from builder.containers.twin.host_tools import HostTools, HostToolsPlan, get_host_tools
from builder.containers.twin.python import DEBIAN_PYTHONS, HostPython, get_host_python
from builder.containers.twin.table import twin_table
from builder.containers.twin.wheel_programs import program_twin
from builder.errors import InputError, NotReadyError
from builder.record import Acceleration
from builder.sources.index.settings import configured_indexes
from builder.workspace import Accel

COMPILERS = f"{HOME}/bin"
"""First on PATH whatever the acceleration, since build systems write their compiler's path into wheels."""

_BINUTILS = "binutils-riscv64-linux-gnu"
_CCACHE = HostToolsPlan("ccache", ("usr/bin/ccache",), ("ccache",))

T = TypeVar("T")


@dataclass(frozen=True)
class Toolchain:
    acceleration: Acceleration
    uses_host_tools: bool
    twin_mounts: tuple[Mount, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    twin_tools: HostTools | None = None
    host_pythons: dict[int, HostPython | None] = field(default_factory=dict, compare=False)
    """Those that have been looked up, by minor version: checking their files takes a while."""


def get_toolchain(engine: Engine, image: Image, accel: Accel, gcc: str | None = None) -> Toolchain:
    """`gcc` is the release that an earlier build's compatible twin had."""
    if is_native():
        return Toolchain(Acceleration(used="native"), uses_host_tools=False)
    if accel == "off":
        return Toolchain(Acceleration(used="emulated", note="--accel off"), uses_host_tools=False)
    try:
        twin = get_twin(engine, image, allow_compatible=accel != "exact", gcc=gcc)
    except (NotReadyError, InputError) as error:
        note = "; ".join(filter(None, [error.message, error.hint]))
        return Toolchain(Acceleration(used="emulated", note=note), uses_host_tools=True)
    facts = image.facts
    clang = _unless_lacking(engine, "clang", partial(clang_mounts, engine, image, twin))
    mounts = [*twin.mounts, *clang, *_from_wheels(engine, image, twin.tools)]
    mounts += _unless_lacking(engine, "the gcc driver", partial(driver_mounts, engine, image, twin))
    mounts += _unless_lacking(engine, "Perl", partial(perl_mounts, engine, facts))
    for each in twin_table().generators:
        get = partial(generator_mounts, engine, facts, each, exact=twin.exact)
        mounts += _unless_lacking(engine, each.name, get)
    used = Acceleration(used="exact", twin=twin.id) if twin.exact else _compatible(twin, facts, clang)
    return Toolchain(used, True, tuple(mounts), twin_table().env, twin.tools)


def fetch_twins(engine: Engine, packages: Mapping[str, str]) -> None:
    """Ahead of time, for an image that is going to have these versions of Debian's packages."""
    exact_tools(engine, [twin for twin in twin_table().twins if twin.package in packages], packages)
    fetch_generators(engine, packages)
    get_host_tools(_CCACHE, engine.cache, engine.say)


def _compatible(twin: Twin, facts: ImageFacts, clang: Sequence[Mount]) -> Acceleration:
    binutils, identity = twin.tools.versions[_BINUTILS], twin.id
    note = (
        f"compiled by Debian's GCC {twin.gcc} for the image's {facts.gcc}, "
        f"and assembled and linked by Debian's binutils {binutils}, so bytes may differ"
    )
    if clang:
        identity = key_of(identity, clang[0].source.name)[:16]
        note += "; clang is Debian's too"
    return Acceleration(used="compatible", twin=identity, gcc=twin.gcc, binutils=binutils, note=note)


def _unless_lacking(engine: Engine, name: str, get: Callable[[], list[Mount]]) -> list[Mount]:
    """A program whose twin cannot be had is only slower."""
    try:
        return get()
    except (NotReadyError, InputError) as error:
        engine.say(f"{name} is emulated: {error.message}")
        return []


def _from_wheels(engine: Engine, image: Image, tools: HostTools) -> Iterator[Mount]:
    for name, own in image.facts.wheel_programs.items():
        indexes = configured_indexes(with_project=False)
        if program := program_twin(engine.cache, tools, indexes, name, own.version, name):
            yield Mount(program, own.path)


def host_python(engine: Engine, toolchain: Toolchain, minor: int) -> HostPython | None:
    if not toolchain.uses_host_tools or minor not in DEBIAN_PYTHONS:
        return None
    if minor not in toolchain.host_pythons:
        toolchain.host_pythons[minor] = _if_available(
            lambda: get_host_python(minor, engine.cache, engine.say)
        )
    return toolchain.host_pythons[minor]


def ccache_tools(engine: Engine, toolchain: Toolchain) -> HostTools | None:
    if not (toolchain.uses_host_tools or is_native()):
        return None
    return _if_available(lambda: get_host_tools(_CCACHE, engine.cache, engine.say))


def _if_available(get: Callable[[], T]) -> T | None:
    """A host without Debian's archive builds the same wheel, only slower."""
    try:
        return get()
    except (NotReadyError, InputError):
        return None


def compiler_mounts(
    engine: Engine, image: Image, toolchain: Toolchain, ccache: HostTools | None, *, debug_info: bool = False
) -> list[Mount]:
    has_drivers = any(mount.target == DRIVERS for mount in toolchain.twin_mounts)
    scripts = {}
    for name, path in image.facts.compilers.items():
        driver = "g++" if "++" in name else "gcc"
        values = {
            "CCACHE": f"{ccache.home}/usr/bin/ccache" if ccache else "",
            "COMPILER": shlex.quote(path),
            "DEBUG_INFO": str(debug_info).lower(),
            "TWIN": f"{DRIVERS}/{driver}",
            "TWIN_OF": shlex.quote(image.facts.drivers[driver] if has_drivers else ""),
        }
        scripts[name] = filled_script("driver.sh", values)
    if make := image.facts.files.get("/usr/bin/make"):
        # CMake looks for gmake first.
        scripts |= dict.fromkeys(("make", "gmake"), _with_bounded_jobs(make, unasked=""))
    if image.facts.ninja:
        # ninja has no variable for its job count, and would take every core.
        scripts["ninja"] = _with_bounded_jobs(image.facts.ninja, unasked='-j"$JOBS"')

    def fill(folder: Path) -> None:
        for name, script in scripts.items():
            (folder / name).write_text(script)
            (folder / name).chmod(0o755)

    folder = folder_once(engine.cache / "twins" / f"compilers-{key_of(scripts)[:16]}", fill)
    return [Mount(folder, COMPILERS), *([ccache.mount] if ccache else [])]


def _with_bounded_jobs(program: str, unasked: str) -> str:
    return filled_script("bounded-jobs.sh", {"PROGRAM": shlex.quote(program), "UNASKED": unasked})
