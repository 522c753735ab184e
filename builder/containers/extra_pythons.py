"""Further CPythons for the built-in image: from Debian's packages, or compiled once from source."""

import os
import shutil
import tomllib
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers.facts import Image
from builder.containers.layers import layer, with_packages
from builder.containers.mounts import GUEST, Mount
from builder.containers.session import Session
from builder.containers.toolchain import get_toolchain
from builder.errors import FailedError, NotReadyError
from builder.pythons import is_free_threaded, minor_of, oldest_first, prefix_of
from builder.recipe.model import SystemPackages
from builder.sources.debian import Archive
from builder.sources.download import download

_SOURCES = Path(__file__).with_name("data") / "cpython.toml"


def with_pythons(session: Session, image: Image, pythons: Sequence[str]) -> Image:
    base = image
    for python in oldest_first(set(pythons) - set(image.facts.pythons)):
        if image.name != "debian":
            raise NotReadyError(
                f"image {image.name} has no {python}",
                f"it has {', '.join(oldest_first(image.facts.pythons))}; choose with --python or `pythons`",
            )
        image = layer(session, image, python, partial(_add_python, session, base, image, python))
    return image


def _add_python(session: Session, base: Image, image: Image, python: str, reference: str) -> None:
    from builder.containers import debian_pythons
    from builder.containers.debian_image import CONTENTS

    session.say(f"adding {python} to the image")
    with session.folder() as stage:
        is_packaged = debian_pythons.is_packaged(python)
        if is_packaged:
            debian_pythons.stage_python(session, stage / "files", python)
        else:
            shutil.copyfile(
                _compiled(session, base, python, CONTENTS["cpython-build-packages"]), stage / "python.tar"
            )
        debian_pythons.stage_tools(session, stage / "files", python, CONTENTS["python-tools"])
        mounts = [Mount(stage, "/stage"), *debian_pythons.python_mounts(session, [python])]
        with session.engine.container(image.id, mounts) as container:
            if not is_packaged:
                container.output(["tar", "-xf", "/stage/python.tar", "-C", "/"], f"unpack {python}")
            debian_pythons.finish_pythons(session, container, [python])
            container.commit(reference)


def _compiled(session: Session, base: Image, python: str, build_packages: Sequence[str]) -> Path:
    def fill(entry: Path) -> None:
        session.say(f"compiling {python} from source; this happens once and takes ten minutes or more")
        tail: deque[bytes] = deque(maxlen=200)
        with session.folder() as job:
            _fetch_source(session, python, job / "source.tar")
            image = with_packages(session, base, SystemPackages(apt=tuple(build_packages)), tail.append)
            toolchain = get_toolchain(session, image, "auto")
            options = ["--disable-gil"] if is_free_threaded(python) else []
            command = ["bash", f"{GUEST.target}/build-cpython.sh", prefix_of(python), *options]
            with session.engine.container(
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
    return folder_once(session.cache / "pythons" / f"{python}-{key[:16]}", fill) / "python.tar"


def _source_of(python: str) -> dict[str, str]:
    sources: dict[str, dict[str, str]] = tomllib.loads(_SOURCES.read_text())
    version = f"3.{minor_of(python)}"
    if version not in sources:
        raise NotReadyError(f"no source of CPython {version} is pinned", f"pinned are {', '.join(sources)}")
    return sources[version]


def _fetch_source(session: Session, python: str, target: Path) -> None:
    source = _source_of(python)
    if "url" in source:
        shutil.copyfile(download(session.cache, source["url"], source["sha256"]), target)
        return
    archive = Archive(session.cache, source["suite"], "riscv64", sources=True)
    files = archive.source_files(source["package"], None, target.with_name("debian"))
    next(file for file in files if ".orig.tar." in file.name and file.suffix != ".asc").rename(target)
