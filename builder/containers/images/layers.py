"""Cached layers on top of an image: system packages, and further Pythons for the built-in image."""

import os
import shutil
import tomllib
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers import DATA, REPOSITORY
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Mount, Sink
from builder.containers.engine.emulation import is_native
from builder.containers.facts import Image
from builder.containers.images.prepare import image_once, probe
from builder.containers.twin.host_tools import SUITE, HostToolsPlan, get_host_tools
from builder.containers.twin.toolchain import get_toolchain
from builder.errors import FailedError, NotReadyError
from builder.pythons import is_free_threaded, minor_of, oldest_first, prefix_of
from builder.recipe.model import SystemPackages
from builder.sources.debian import DebianArchive, stage_debs
from builder.sources.download import download

LAYERS = f"{REPOSITORY}/layer"
_HELPERS = ("dpkg-deb", "dpkg-split", "rm", "tar")
# dpkg starts these several times for each package, and none of them cares which architecture it is for.
_DPKG_HELPERS = HostToolsPlan(
    "dpkg",
    programs=tuple(f"usr/bin/{name}" for name in _HELPERS),
    packages=("coreutils", "dpkg"),
    links=tuple((f"helpers/{name}", f"usr/bin/{name}") for name in _HELPERS),
)
_SOURCES = DATA / "cpython.toml"


def layer(engine: Engine, image: Image, contents: object, make: Callable[[str], None]) -> Image:
    reference = f"{LAYERS}:{key_of(image.id, contents)[:16]}"
    image_id = image_once(engine, reference, lambda: make(reference))
    return replace(image, reference=reference, id=image_id, facts=probe(engine, image_id, image.name))


def with_packages(engine: Engine, image: Image, packages: SystemPackages, sink: Sink) -> Image:
    """`image` plus the packages listed for its package manager, never with weak dependencies."""
    manager = image.facts.package_manager
    if manager is None and (packages.apt or packages.dnf):
        raise NotReadyError(f"image {image.name} has neither apt nor dnf, so it cannot take system-packages")
    listed, other = (packages.apt, packages.dnf) if manager == "apt" else (packages.dnf, packages.apt)
    if other and not listed:
        sink(f"note: system-packages lists nothing for {manager}, which this image uses\n".encode())
    wanted = sorted(set(listed) - set(image.facts.packages))
    if not wanted:
        return image

    def make(reference: str) -> None:
        engine.say(f"installing {', '.join(wanted)} as a cached layer")
        with engine.folder() as stage:
            from_host = image.name == "debian"
            helpers = (
                get_host_tools(_DPKG_HELPERS, engine.cache, engine.say)
                if from_host and not is_native()
                else None
            )
            mounts = [Mount(stage, "/stage"), *([helpers.mount] if helpers else [])]
            with engine.container(image.id, mounts, network=not from_host) as container:
                if from_host:
                    container.copy_out("/var/lib/dpkg/status", stage / "status")
                    archive = DebianArchive(engine.cache, SUITE, "riscv64")
                    debs = archive.with_dependencies(wanted, (stage / "status").read_text())
                    stage_debs(debs, stage)
                    command = ["bash", f"{GUEST.target}/install-debs.sh"] if debs else ["true"]
                    command += [f"{helpers.home}/helpers"] if helpers else []
                else:
                    command = install_command(manager, wanted, packages.disable_repos)
                if code := container.run(command, sink):
                    raise FailedError(f"installing {', '.join(wanted)} exited with code {code}")
                container.commit(reference)

    return layer(engine, image, (wanted, packages.disable_repos), make)


def install_command(manager: str | None, packages: Sequence[str], disable_repos: Sequence[str]) -> list[str]:
    if manager == "apt":
        script = 'apt-get update && apt-get install -y --no-install-recommends "$@" && apt-get clean'
        return ["env", "DEBIAN_FRONTEND=noninteractive", "sh", "-c", script, "sh", *packages]
    script = 'dnf install -y --setopt=install_weak_deps=False "$@" && dnf clean all'
    return ["sh", "-c", script, "sh", *(f"--disablerepo={name}" for name in disable_repos), *packages]


def with_pythons(engine: Engine, image: Image, pythons: Sequence[str]) -> Image:
    """The built-in image gets those that it lacks from Debian's packages, or compiled once from source."""
    base = image
    for python in oldest_first(set(pythons) - set(image.facts.pythons)):
        if image.name != "debian":
            raise NotReadyError(
                f"image {image.name} has no {python}",
                f"it has {', '.join(oldest_first(image.facts.pythons))}; choose with --python or `pythons`",
            )
        image = layer(engine, image, python, partial(_add_python, engine, base, image, python))
    return image


def _add_python(engine: Engine, base: Image, image: Image, python: str, reference: str) -> None:
    from builder.containers.images import debian

    engine.say(f"adding {python} to the image")
    with engine.folder() as stage:
        is_packaged = debian.is_packaged(python)
        if is_packaged:
            debian.stage_python(engine, stage / "files", python)
        else:
            shutil.copyfile(
                _compiled(engine, base, python, debian.CONTENTS["cpython-build-packages"]),
                stage / "python.tar",
            )
        debian.stage_tools(engine, stage / "files", python, debian.CONTENTS["python-tools"])
        mounts = [Mount(stage, "/stage"), *debian.python_mounts(engine, [python])]
        with engine.container(image.id, mounts) as container:
            if not is_packaged:
                container.output(["tar", "-xf", "/stage/python.tar", "-C", "/"], f"unpack {python}")
            debian.finish_pythons(engine, container, [python])
            container.commit(reference)


def _compiled(engine: Engine, base: Image, python: str, build_packages: Sequence[str]) -> Path:
    def fill(entry: Path) -> None:
        engine.say(f"compiling {python} from source; this happens once and takes ten minutes or more")
        tail: deque[bytes] = deque(maxlen=200)
        with engine.folder() as job:
            _fetch_source(engine, python, job / "source.tar")
            image = with_packages(engine, base, SystemPackages(apt=tuple(build_packages)), tail.append)
            toolchain = get_toolchain(engine, image, "auto")
            options = ["--disable-gil"] if is_free_threaded(python) else []
            command = ["bash", f"{GUEST.target}/build-cpython.sh", prefix_of(python), *options]
            with engine.container(
                image.id, [Mount(job, "/job", writable=True), *toolchain.twin_mounts]
            ) as box:
                code = box.run(
                    command, tail.append, {**toolchain.env, "JOBS": str(len(os.sched_getaffinity(0)))}
                )
                if code:
                    lines = b"".join(tail).decode(errors="replace").splitlines()[-20:]
                    raise FailedError("\n".join([f"compiling {python} exited with code {code}", *lines]))
                box.copy_out("/tmp/python.tar", entry / "python.tar")

    key = key_of(python, base.digest, _source_of(python), code_key("guest/build-cpython.sh"))
    return folder_once(engine.cache / "pythons" / f"{python}-{key[:16]}", fill) / "python.tar"


def _source_of(python: str) -> dict[str, str]:
    sources: dict[str, dict[str, str]] = tomllib.loads(_SOURCES.read_text())
    version = f"3.{minor_of(python)}"
    if version not in sources:
        raise NotReadyError(f"no source of CPython {version} is pinned", f"pinned are {', '.join(sources)}")
    return sources[version]


def _fetch_source(engine: Engine, python: str, target: Path) -> None:
    source = _source_of(python)
    if "url" in source:
        shutil.copyfile(download(engine.cache, source["url"], source["sha256"]), target)
        return
    archive = DebianArchive(engine.cache, source["suite"], "riscv64", sources=True)
    files = archive.source_files(source["package"], None, target.with_name("debian"))
    next(file for file in files if ".orig.tar." in file.name and file.suffix != ".asc").rename(target)
