"""The built-in image: Debian 13 for riscv64 in the manylinux layout, made without any container registry."""

import importlib.metadata
import io
import json
import shutil
import tarfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Container, Mount, Sink
from builder.containers.engine.emulation import is_native
from builder.containers.images.debs import security_source
from builder.containers.images.pythons import (
    CONTENTS,
    UnusablePythonError,
    compile_staged,
    install_staged,
    stage_python,
    stage_tools,
)
from builder.containers.twin.dpkg import host_dpkg
from builder.containers.twin.host_tools import HostTools
from builder.containers.twin.python import TOOL_MINOR
from builder.containers.twin.toolchain import fetch_twins
from builder.disk import sha256_of
from builder.errors import NotReadyError
from builder.image_kinds import DEBIAN
from builder.pythons import PLATFORM, minor_of
from builder.sources.debian import DebianArchive, find_mirror, name_and_version, stage_debs, unpack
from builder.sources.debian_mirrors import SUITE
from builder.sources.http import redacted
from builder.wheel.install import make_environment

_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "AUDITWHEEL_ARCH": "riscv64",
    "AUDITWHEEL_PLAT": PLATFORM,
    "AUDITWHEEL_POLICY": PLATFORM.removesuffix("_riscv64"),
}
_PROGRESS_INTERVAL = 10


def build_debian_image(engine: Engine, reference: str) -> None:
    """Nothing bears `reference` until the very last step, so an interruption leaves no half-made image."""
    engine.say("preparing the debian image; this happens once and takes a few minutes")
    # dpkg uses one core, and so does the engine. The other fetches the Pythons and the twin meanwhile.
    with engine.folder() as stage, engine.temporary_reference() as seed, _in_background() as pool:
        fetching_dpkg = pool.submit(host_dpkg, engine)
        engine.say("downloading Debian's riscv64 packages")
        archive = DebianArchive(engine.cache, SUITE, "riscv64")
        essential = archive.with_dependencies(["?essential", "mawk"])
        everything = archive.with_dependencies(["?essential", *CONTENTS["packages"]])
        staging_rest = pool.submit(stage_debs, sorted(set(everything) - set(essential)), stage / "rest")
        staging = {each: pool.submit(_stage, engine, stage / each, each) for each in DEBIAN.default_pythons}
        if not is_native():
            # A failure is left for the first build to meet, and to explain.
            pool.submit(fetch_twins, engine, dict(name_and_version(deb.name) for deb in everything))
        stage_debs(essential, stage / "essential")
        engine.say("unpacking the essential packages")
        load_seed(engine, sorted((stage / "essential").iterdir()), seed, "riscv64", _ENVIRONMENT)
        dpkg = fetching_dpkg.result()
        with engine.container(seed, [Mount(stage, "/stage"), *(each.mount for each in dpkg)]) as container:
            staging_rest.result()
            bootstrap(engine, container, dpkg, len(everything))
            engine.say("adding " + ", ".join(staging))
            for python, staged in staging.items():
                try:
                    install_staged(container, python, is_compiled=staged.result())
                except UnusablePythonError as error:
                    if minor_of(python) == TOOL_MINOR:
                        raise
                    engine.say(f"{python} is left until a build needs it: {error.message}")
            engine.say("saving the image")
            container.commit(reference)


@contextmanager
def _in_background() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(1)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _stage(engine: Engine, root: Path, python: str) -> bool:
    """Returns whether the bytecode is compiled."""
    stage_python(engine, root, python)
    if minor_of(python) == TOOL_MINOR:
        _stage_image_tools(engine, root, python)
    return compile_staged(engine, root, python)


def _stage_image_tools(engine: Engine, root: Path, python: str) -> None:
    # The host's own versions, so that an emulated repair gives the same bytes as one on the host's CPU.
    repair = [f"{name}=={importlib.metadata.version(name)}" for name in ("auditwheel", "patchelf")]
    make_environment(root / "opt/_internal/tools", python, f"/usr/bin/python3.{TOOL_MINOR}")
    stage_tools(engine, root, python, repair, "/opt/_internal/tools")
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    for name in ("auditwheel", "patchelf"):
        (root / "usr/local/bin" / name).symlink_to(f"/opt/_internal/tools/bin/{name}")
    # cibuildwheel runs its utility scripts with this path, whatever its version.
    (root / "opt/python/cp39-cp39").symlink_to("../_internal/tools")
    (root / "etc/apt").mkdir(parents=True, exist_ok=True)
    main = f"deb {redacted(find_mirror() or '')} {SUITE} main\n"
    (root / "etc/apt/sources.list").write_text(main + security_source())


def bootstrap(engine: Engine, container: Container, dpkg: Sequence[HostTools], total: int) -> None:
    log, command = (
        bytearray(),
        ["bash", f"{GUEST.target}/image/bootstrap-debian.sh", *(each.home for each in dpkg)],
    )
    if container.run(command, _dpkg_progress(engine, log, total)):
        tail = "\n".join(log.decode(errors="replace").splitlines()[-15:])
        raise NotReadyError(f"cannot install Debian's packages:\n{tail}", "run `rvwheels doctor`")


def _dpkg_progress(engine: Engine, log: bytearray, total: int) -> Sink:
    last = time.monotonic()

    def sink(chunk: bytes) -> None:
        nonlocal last
        log.extend(chunk)
        if time.monotonic() - last > _PROGRESS_INTERVAL:
            last = time.monotonic()
            unpacked, ready = (min(log.count(word), total) for word in (b"Unpacking ", b"Setting up "))
            engine.say(f"installing {total} packages: {unpacked} unpacked, {ready} set up")

    return sink


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def load_seed(
    engine: Engine, debs: Sequence[Path], reference: str, architecture: str, env: Mapping[str, str]
) -> None:
    with engine.folder() as folder:
        unpack(debs, folder / "root")
        for name in ("passwd", "group"):
            # Podman would mount its own over a missing one, and base-passwd would then leave that empty.
            shutil.copyfile(folder / f"root/usr/share/base-passwd/{name}.master", folder / "root/etc" / name)
        load_tree(engine, folder / "root", reference, architecture, env)


def load_tree(engine: Engine, root: Path, reference: str, architecture: str, env: Mapping[str, str]) -> None:
    """As an archive rather than by import: only so does every engine record the architecture."""
    with engine.folder() as folder:
        layer = folder / "layer.tar"
        with tarfile.open(layer, "w") as tar:
            tar.add(root, ".", filter=_owned_by_root)
        config = {
            "architecture": architecture,
            "os": "linux",
            "config": {
                "Env": [f"{key}={value}" for key, value in env.items()],
                "Cmd": ["/bin/bash"],
            },
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256_of(layer)}"]},
            "history": [{"created_by": "rvwheels"}],
        }
        manifest = [{"Config": "config.json", "RepoTags": [reference], "Layers": [layer.name]}]
        with tarfile.open(folder / "image.tar", "w") as tar:
            tar.add(layer, layer.name)
            for name, document in (("config.json", config), ("manifest.json", manifest)):
                member = tarfile.TarInfo(name)
                member.size = len(content := json.dumps(document).encode())
                tar.addfile(member, io.BytesIO(content))
        with (folder / "image.tar").open("rb") as file:
            for event in engine.api.load_image(file):
                if "error" in event:
                    raise NotReadyError(f"the engine cannot load the image: {event['error']}")
