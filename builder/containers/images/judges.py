"""Debian for the host's CPU, in which upstream's wheel is tested for comparison."""

import platform
from collections.abc import Collection
from pathlib import Path

from builder.cache import key_of
from builder.containers import REPOSITORY
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Mount, Sink
from builder.containers.images.cpython import BUILD_PACKAGES, CPythonBuild
from builder.containers.images.debian import bootstrap, load_seed
from builder.containers.images.debs import dpkg_status
from builder.containers.images.store import image_once
from builder.containers.twin.host_tools import host_archive
from builder.containers.twin.python import DEBIAN_PYTHONS, TOOL_MINOR
from builder.errors import FailedError
from builder.pythons import is_free_threaded, minor_of, prefix_of
from builder.sources.debian import stage_debs
from builder.sources.debian_mirrors import SUITE

JUDGES = f"{REPOSITORY}/judge"
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}

# A test that lacked one of these only here would be excused for no reason.
_PACKAGES = ("ca-certificates", "g++", "make", "mawk", "media-types", "netbase", "pkgconf", "tzdata")


def nearest_judged_python(python: str) -> str:
    """The same, where Debian has it. A free-threaded one is compiled."""
    if is_free_threaded(python):
        return python
    minor = min(DEBIAN_PYTHONS, key=lambda each: abs(each - minor_of(python)))
    return f"cp3{minor}"


def judges_interpreter(python: str) -> str:
    folder = prefix_of(python) if is_free_threaded(python) else "/usr"
    return f"{folder}/bin/python3.{minor_of(python)}"


def judge_image(engine: Engine, python: str, packages: Collection[str], sink: Sink) -> str:
    """The id of an image with this Python and these further packages."""
    if is_free_threaded(python):
        suite, base = SUITE, _with_compiled(engine, CPythonBuild.pinned(python), sink)
    else:
        suite = DEBIAN_PYTHONS[minor_of(python)]
        # One image for all of a suite's Pythons, since a test that fails on one mostly fails on the next.
        names = [f"python3.{minor}" for minor, its_suite in DEBIAN_PYTHONS.items() if its_suite == suite]
        own = (*_PACKAGES, *(package for name in names for package in (name, f"lib{name}-dev")))
        name = f"{JUDGES}:{key_of(platform.machine(), suite, own)[:16]}"
        base = image_once(engine, name, lambda: build_for_the_host(engine, suite, own, name))
    if not packages:
        return base
    layer = f"{JUDGES}:{key_of(base, sorted(packages))[:16]}"
    return image_once(engine, layer, lambda: _add(engine, suite, base, sorted(packages), layer, sink))


def _with_compiled(engine: Engine, build: CPythonBuild, sink: Sink) -> str:
    """Debian has no free-threaded Python. Little optimisation halves the wait, and a judge runs briefly."""
    base = judge_image(engine, f"cp3{TOOL_MINOR}", [*BUILD_PACKAGES, "xz-utils", "zlib1g-dev"], sink)
    reference = f"{JUDGES}:{key_of(base, build.key)[:16]}"

    def make() -> None:
        engine.say(f"compiling {build.python} for {platform.machine()}, to test upstream's wheel with")
        with engine.folder() as stage:
            build.compile(engine, base, stage / "python.tar", (), {"OPT": "-O1 -DNDEBUG"})
            with engine.container(base, [Mount(stage, "/stage")]) as container:
                container.output(["tar", "-xf", "/stage/python.tar", "-C", "/"], f"add {build.python}")
                script = f"{GUEST.target}/twin/bytecode.py"
                command = [judges_interpreter(build.python), "-IBS", script, build.prefix, build.prefix, "1"]
                container.output(command, "compile bytecode")
                container.commit(reference)

    return image_once(engine, reference, make)


def build_for_the_host(engine: Engine, suite: str, packages: tuple[str, ...], reference: str) -> None:
    engine.say(f"preparing an image for {platform.machine()}, to test upstream's wheel in; this happens once")
    archive = host_archive(engine.cache, suite)
    essential = archive.with_dependencies(["?essential", "mawk"])
    everything = archive.with_dependencies(["?essential", *packages])
    with engine.folder() as stage, engine.temporary_reference() as seed:
        stage_debs(essential, stage / "essential")
        stage_debs(sorted(set(everything) - set(essential)), stage / "rest")
        load_seed(engine, sorted((stage / "essential").iterdir()), seed, archive.architecture, ENVIRONMENT)
        with engine.container(seed, [Mount(stage, "/stage")]) as container:
            bootstrap(engine, container, (), len(everything))
            container.commit(reference)


def _add(engine: Engine, suite: str, base: str, names: list[str], reference: str, sink: Sink) -> None:
    debs = host_archive(engine.cache, suite).with_dependencies(names, dpkg_status(engine, base))
    with engine.folder() as stage, engine.container(base, [Mount(stage, "/stage")]) as container:
        stage_debs(debs, stage)
        Path(stage, "security.list").touch()
        if debs and (code := container.run(["bash", f"{GUEST.target}/image/install-debs.sh"], sink)):
            raise FailedError(
                f"installing {', '.join(names)} for {platform.machine()} exited with code {code}"
            )
        container.commit(reference)
