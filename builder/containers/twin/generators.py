"""Twins of the programs that write code or flags for a compiler: Bison, pkgconf and their like, and Perl."""

import platform
from collections.abc import Mapping
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import Mount
from builder.containers.facts import ImageFacts
from builder.containers.twin.compiler import filled_script
from builder.containers.twin.host_tools import HostTools, HostToolsPlan, get_host_tools
from builder.containers.twin.table import Generator, numbers_of, same_release, twin_table

_PERL = "usr/bin/perl"
_PERLS_LIBRARY = "arch"
# Perl's record of the machine that it was built on. The twin reads the image's.
_ABOUT_THE_MACHINE = ("Config.pm", "Config_heavy.pl", "Errno.pm", "lib.pm")


def fetch_generators(engine: Engine, packages: Mapping[str, str]) -> None:
    """Ahead of time, for an image that is going to have these versions of Debian's packages."""
    if "perl" in packages:
        _perl_tools(engine, packages["perl"])
    for generator in twin_table().generators:
        if generator.package in packages:
            _generator_tools(engine, generator, packages[generator.package])


def generator_mounts(engine: Engine, facts: ImageFacts, generator: Generator, *, exact: bool) -> list[Mount]:
    """Empty if the image lacks the program, or has another release than Debian."""
    own = facts.packages.get(generator.package)
    if own is None or generator.image not in facts.files:
        return []
    program, tools = generator.image.lstrip("/"), _generator_tools(engine, generator, own)
    ours = tools.versions[generator.package]
    is_alike = generator.portable and not exact and numbers_of(own) == numbers_of(ours)
    if not (is_alike or same_release(own, ours)):
        return []
    stand_in = (tools.folder / program).resolve()
    if generator.wrapper:
        stand_in = _wrapper(engine, filled_script(generator.wrapper, {"TWIN": f"{tools.home}/{program}"}))
    return [tools.mount, Mount(stand_in, facts.files[generator.image])]


def perl_mounts(engine: Engine, facts: ImageFacts) -> list[Mount]:
    """The twin has the compiled modules of Perl's own library, and shares the others with the image."""
    own = facts.packages.get("perl")
    if own is None or not facts.has_plain_perl:
        return []
    tools = _perl_tools(engine, own)
    if not same_release(own, tools.versions["perl"]):
        return []

    def fill(folder: Path) -> None:
        # @INC is compiled in, with the length of each path.
        built_in = f"/{tools.libraries}"
        moved = f"{tools.home}/{_PERLS_LIBRARY}".ljust(len(built_in), "/")
        program = (tools.folder / _PERL).read_bytes()
        (folder / "perl").write_bytes(
            program.replace(f"\0{built_in}/perl".encode(), f"\0{moved}/perl".encode())
        )
        (folder / "perl").chmod(0o755)

    key = key_of(tools.folder.name, code_key("containers/twin/generators.py"))
    folder = folder_once(engine.cache / "twins" / f"perl-twin-{key[:16]}", fill)
    return [tools.mount, Mount(folder / "perl", f"/{_PERL}")]


def _wrapper(engine: Engine, script: str) -> Path:
    def fill(folder: Path) -> None:
        (folder / "wrapper").write_text(script)
        (folder / "wrapper").chmod(0o755)

    return folder_once(engine.cache / "twins" / f"wrapper-{key_of(script)[:16]}", fill) / "wrapper"


def _generator_tools(engine: Engine, generator: Generator, release: str) -> HostTools:
    programs = (generator.image.lstrip("/"),)
    plan = HostToolsPlan(generator.name, programs, (generator.package,), generation=release)
    return get_host_tools(plan, engine.cache, engine.say)


def _perl_tools(engine: Engine, release: str) -> HostTools:
    version = ".".join(map(str, numbers_of(release)))
    libraries = f"usr/lib/{platform.machine()}-linux-gnu"
    links = [(_PERLS_LIBRARY, libraries)]
    for part in ("perl-base", f"perl/{version}"):
        for name in _ABOUT_THE_MACHINE:
            links.append((f"{libraries}/{part}/{name}", f"../../../usr/lib/riscv64-linux-gnu/{part}/{name}"))
    plan = HostToolsPlan("perl", (_PERL,), ("perl",), links=tuple(links), generation=release)
    return get_host_tools(plan, engine.cache, engine.say)
