"""The built-in image: Debian 13 for riscv64 in the manylinux layout, made without any container registry."""

import importlib.metadata
import io
import json
import shutil
import tarfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path

from builder.containers import DATA
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Container, Mount, Sink
from builder.containers.engine.emulation import is_native
from builder.containers.twin.host_tools import SUITE
from builder.containers.twin.python import DEBIAN_PYTHONS, get_host_python
from builder.disk import sha256_of
from builder.errors import NotReadyError
from builder.pythons import PLATFORM, default_pythons, is_free_threaded, minor_of, prefix_of
from builder.sources.debian import DebianArchive, find_mirror, stage_debs, unpack
from builder.sources.http import redacted
from builder.sources.index.resolve import resolve
from builder.sources.index.settings import configured_indexes
from builder.sources.index.target import TargetPython
from builder.wheel.install import install_wheel, make_environment

CONTENTS = tomllib.loads((DATA / "debian.toml").read_text())

_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "AUDITWHEEL_ARCH": "riscv64",
    "AUDITWHEEL_PLAT": PLATFORM,
    "AUDITWHEEL_POLICY": PLATFORM.removesuffix("_riscv64"),
}
_PROGRESS_INTERVAL = 10
GLIBC_MINOR = 41

_PACKAGES = ("{}", "{}-minimal", "lib{}", "lib{}-minimal", "lib{}-stdlib", "lib{}-dev")


def build_debian_image(engine: Engine, reference: str) -> None:
    """Nothing bears `reference` until the very last step, so an interruption leaves no half-made image."""
    engine.say("preparing the debian image; this happens once and takes a few minutes")
    pythons = default_pythons("debian")
    with engine.folder() as stage, engine.temporary_reference() as seed:
        archive = DebianArchive(engine.cache, SUITE, "riscv64")
        engine.say("downloading Debian's riscv64 packages")
        essential = archive.with_dependencies(["?essential", "mawk"])
        everything = archive.with_dependencies(["?essential", *CONTENTS["packages"]])
        stage_debs(essential, stage / "essential")
        stage_debs([deb for deb in everything if deb not in essential], stage / "rest")
        engine.say("unpacking the essential packages")
        _load_seed(engine, sorted((stage / "essential").iterdir()), seed)
        _stage_files(engine, stage / "files", pythons)
        mounts = [Mount(stage, "/stage"), *python_mounts(engine, pythons)]
        with engine.container(seed, mounts) as container:
            _bootstrap(engine, container, len(everything))
            engine.say("adding " + " and ".join(pythons))
            finish_pythons(engine, container, pythons)
            engine.say("saving the image")
            container.commit(reference)


def _stage_files(engine: Engine, root: Path, pythons: Sequence[str]) -> None:
    for python in pythons:
        stage_python(engine, root, python)
        stage_tools(engine, root, python, CONTENTS["python-tools"])
    # The host's own versions, so that an emulated repair gives the same bytes as one on the host's CPU.
    repair = [f"{name}=={importlib.metadata.version(name)}" for name in ("auditwheel", "patchelf")]
    stage_tools(engine, root, pythons[0], repair, prefix="/opt/_internal/tools")
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    for name in ("auditwheel", "patchelf"):
        (root / "usr/local/bin" / name).symlink_to(f"/opt/_internal/tools/bin/{name}")
    # cibuildwheel runs its utility scripts with this path, whatever its version.
    (root / "opt/python/cp39-cp39").symlink_to("../_internal/tools")
    (root / "etc/apt").mkdir(parents=True, exist_ok=True)
    (root / "etc/apt/sources.list").write_text(f"deb {redacted(find_mirror() or '')} {SUITE} main\n")


def _bootstrap(engine: Engine, container: Container, total: int) -> None:
    log = bytearray()
    if container.run(["bash", f"{GUEST.target}/bootstrap-debian.sh"], _dpkg_progress(engine, log, total)):
        tail = "\n".join(log.decode(errors="replace").splitlines()[-15:])
        raise NotReadyError(
            f"cannot install Debian's packages under emulation:\n{tail}", "run `rvwheels doctor`"
        )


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


def _load_seed(engine: Engine, debs: Sequence[Path], reference: str) -> None:
    """Load an archive rather than import a tree: only so does every engine record the architecture."""
    with engine.folder() as folder:
        unpack(debs, folder / "root")
        for name in ("passwd", "group"):
            # Podman would mount its own over a missing one, and base-passwd would then leave that empty.
            shutil.copyfile(folder / f"root/usr/share/base-passwd/{name}.master", folder / "root/etc" / name)
        layer = folder / "layer.tar"
        with tarfile.open(layer, "w") as tar:
            tar.add(folder / "root", ".", filter=_owned_by_root)
        config = {
            "architecture": "riscv64",
            "os": "linux",
            "config": {
                "Env": [f"{key}={value}" for key, value in _ENVIRONMENT.items()],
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


def is_packaged(python: str) -> bool:
    return minor_of(python) in DEBIAN_PYTHONS and not is_free_threaded(python)


def stage_python(engine: Engine, root: Path, python: str) -> None:
    """Unpacked, not installed by dpkg: the newer ones come from testing, and would pull in its glibc."""
    name = f"python3.{minor_of(python)}"
    archive = DebianArchive(engine.cache, DEBIAN_PYTHONS[minor_of(python)], "riscv64")
    unpack(archive.alone([package.format(name) for package in _PACKAGES]), root)
    shutil.rmtree(root / "usr/share", ignore_errors=True)
    for static_library in (root / "usr/lib").rglob("libpython*.a"):
        static_library.unlink()


def stage_tools(
    engine: Engine, root: Path, python: str, requirements: Sequence[str], prefix: str | None = None
) -> None:
    """Install `requirements` in the interpreter's folder of the manylinux layout, or in another `prefix`."""
    prefix = prefix or prefix_of(python)
    folder = root / prefix.lstrip("/")
    if is_packaged(python):
        make_environment(folder, python, f"/usr/bin/python3.{minor_of(python)}")
    target = TargetPython(python, f"3.{minor_of(python)}.0", GLIBC_MINOR)
    for wheel in resolve(requirements, target, configured_indexes(with_project=False), engine.cache):
        install_wheel(wheel.path, folder, python, prefix)


def python_mounts(engine: Engine, pythons: Sequence[str]) -> list[Mount]:
    return [mount for python in pythons for mount in _bytecode_compiler(engine, python)[1]]


def finish_pythons(engine: Engine, container: Container, pythons: Sequence[str]) -> None:
    """Copy /stage/files into the image and compile its bytecode, or QEMU would do that at each start."""
    container.output(["cp", "-dR", "--preserve=mode,timestamps", "/stage/files/.", "/"], "copy the Pythons")
    container.output(["ldconfig"], "update the library cache")
    for python in pythons:
        folders = [f"{prefix_of(python)}/lib"]
        folders += [f"/usr/lib/python3.{minor_of(python)}"] if is_packaged(python) else []
        folders += ["/opt/_internal/tools/lib"] if python == "cp313" else []
        compiler = _bytecode_compiler(engine, python)[0]
        container.output(
            [compiler, "-I", "-m", "compileall", "-q", "-x", "/test/", *folders], "compile bytecode"
        )
        container.output(
            [f"{prefix_of(python)}/bin/python", "-c", "import ctypes, sqlite3, ssl"], f"run {python}"
        )


def _bytecode_compiler(engine: Engine, python: str) -> tuple[str, tuple[Mount, ...]]:
    if not is_native() and minor_of(python) in DEBIAN_PYTHONS:
        try:
            host = get_host_python(minor_of(python), engine.cache, engine.say)
        except NotReadyError as error:
            engine.say(f"compiling bytecode under emulation: {error.message}")
        else:
            return host.executable, host.mounts
    return f"{prefix_of(python)}/bin/python", ()
