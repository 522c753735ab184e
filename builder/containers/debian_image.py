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

from builder.containers.container import Container, Sink
from builder.containers.debian_pythons import finish_pythons, python_mounts, stage_python, stage_tools
from builder.containers.debs import stage_debs
from builder.containers.kit import SUITE
from builder.containers.mounts import GUEST, Mount
from builder.containers.session import Session
from builder.disk import sha256_of
from builder.errors import NotReadyError
from builder.pythons import PLATFORM, default_pythons
from builder.sources.debian import Archive, find_mirror, unpack
from builder.sources.http import redacted

CONTENTS = tomllib.loads((Path(__file__).with_name("data") / "debian.toml").read_text())

_ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "AUDITWHEEL_ARCH": "riscv64",
    "AUDITWHEEL_PLAT": PLATFORM,
    "AUDITWHEEL_POLICY": PLATFORM.removesuffix("_riscv64"),
}
_PROGRESS_INTERVAL = 10


def build_debian_image(session: Session, reference: str) -> None:
    """Nothing bears `reference` until the very last step, so an interruption leaves no half-made image."""
    session.say("preparing the debian image; this happens once and takes a few minutes")
    pythons = default_pythons("debian")
    with session.folder() as stage, session.temporary_reference() as seed:
        archive = Archive(session.cache, SUITE, "riscv64")
        session.say("downloading Debian's riscv64 packages")
        essential = archive.with_dependencies(["?essential", "mawk"])
        everything = archive.with_dependencies(["?essential", *CONTENTS["packages"]])
        stage_debs(essential, stage / "essential")
        stage_debs([deb for deb in everything if deb not in essential], stage / "rest")
        session.say("unpacking the essential packages")
        _load_seed(session, sorted((stage / "essential").iterdir()), seed)
        _stage_files(session, stage / "files", pythons)
        mounts = [Mount(stage, "/stage"), *python_mounts(session, pythons)]
        with session.engine.container(seed, mounts) as container:
            _bootstrap(session, container, len(everything))
            session.say("adding " + " and ".join(pythons))
            finish_pythons(session, container, pythons)
            session.say("saving the image")
            container.commit(reference)


def _stage_files(session: Session, root: Path, pythons: Sequence[str]) -> None:
    for python in pythons:
        stage_python(session, root, python)
        stage_tools(session, root, python, CONTENTS["python-tools"])
    # The host's own versions, so that an emulated repair gives the same bytes as one on the host's CPU.
    repair = [f"{name}=={importlib.metadata.version(name)}" for name in ("auditwheel", "patchelf")]
    stage_tools(session, root, pythons[0], repair, prefix="/opt/_internal/tools")
    (root / "usr/local/bin").mkdir(parents=True, exist_ok=True)
    for name in ("auditwheel", "patchelf"):
        (root / "usr/local/bin" / name).symlink_to(f"/opt/_internal/tools/bin/{name}")
    # cibuildwheel runs its utility scripts with this path, whatever its version.
    (root / "opt/python/cp39-cp39").symlink_to("../_internal/tools")
    (root / "etc/apt").mkdir(parents=True, exist_ok=True)
    (root / "etc/apt/sources.list").write_text(f"deb {redacted(find_mirror() or '')} {SUITE} main\n")


def _bootstrap(session: Session, container: Container, total: int) -> None:
    log = bytearray()
    if container.run(["bash", f"{GUEST.target}/bootstrap-debian.sh"], _dpkg_progress(session, log, total)):
        tail = "\n".join(log.decode(errors="replace").splitlines()[-15:])
        raise NotReadyError(
            f"cannot install Debian's packages under emulation:\n{tail}", "run `rvwheels doctor`"
        )


def _dpkg_progress(session: Session, log: bytearray, total: int) -> Sink:
    last = time.monotonic()

    def sink(chunk: bytes) -> None:
        nonlocal last
        log.extend(chunk)
        if time.monotonic() - last > _PROGRESS_INTERVAL:
            last = time.monotonic()
            unpacked, ready = (min(log.count(word), total) for word in (b"Unpacking ", b"Setting up "))
            session.say(f"installing {total} packages: {unpacked} unpacked, {ready} set up")

    return sink


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _load_seed(session: Session, debs: Sequence[Path], reference: str) -> None:
    """Load an archive rather than import a tree: only so does every engine record the architecture."""
    with session.folder() as folder:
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
            for event in session.engine.api.load_image(file):
                if "error" in event:
                    raise NotReadyError(f"the engine cannot load the image: {event['error']}")
