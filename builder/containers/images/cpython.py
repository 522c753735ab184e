"""Compiling CPython from its source: for the built-in image, and for a judge on the host's CPU."""

import os
import shutil
import tomllib
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers import DATA
from builder.containers.engine.client import Engine
from builder.containers.engine.container import GUEST, Mount
from builder.containers.facts import Image
from builder.containers.images.layers import with_packages
from builder.containers.twin.toolchain import COMPILERS, compiler_mounts, get_toolchain
from builder.errors import FailedError, NotReadyError
from builder.pythons import is_free_threaded, minor_of, prefix_of
from builder.recipe.model import SystemPackages
from builder.sources.debian import DebianArchive
from builder.sources.download import download
from builder.sources.http import mirrored

BUILD_PACKAGES = tuple(tomllib.loads((DATA / "debian.toml").read_text())["cpython-build-packages"])


@dataclass(frozen=True)
class CPythonBuild:
    python: str
    source: Mapping[str, str]
    """As an entry of cpython.toml."""
    prefix: str

    @classmethod
    def pinned(cls, python: str) -> "CPythonBuild":
        sources: dict[str, dict[str, str]] = tomllib.loads((DATA / "cpython.toml").read_text())
        version = f"3.{minor_of(python)}"
        if version not in sources:
            raise NotReadyError(
                f"no source of CPython {version} is pinned", f"pinned are {', '.join(sources)}"
            )
        return cls(python, sources[version], prefix_of(python))

    @property
    def key(self) -> str:
        return key_of(self.python, self.source, self.prefix, code_key("guest/image/build-cpython.sh"))

    def for_riscv64(self, engine: Engine, base: Image) -> Path:
        """A cached tar file of the prefix."""

        def fill(entry: Path) -> None:
            engine.say(
                f"compiling {self.python} from source; this happens once and takes five minutes or more"
            )
            image = with_packages(engine, base, SystemPackages(apt=BUILD_PACKAGES), lambda _: None)
            toolchain = get_toolchain(engine, image, "auto")
            mounts = [*toolchain.twin_mounts, *compiler_mounts(engine, image, toolchain, None)]
            env = {**toolchain.env, "PATH": f"{COMPILERS}:{image.facts.env['PATH']}"}
            self.compile(engine, image.id, entry / "python.tar", mounts, env)

        key = key_of(self.key, base.digest)
        return folder_once(engine.cache / "pythons" / f"{self.python}-{key[:16]}", fill) / "python.tar"

    def compile(
        self, engine: Engine, image_id: str, target: Path, mounts: Sequence[Mount], env: Mapping[str, str]
    ) -> None:
        """Leaves a tar file of the prefix as `target`."""
        options = ["--disable-gil"] if is_free_threaded(self.python) else []
        command = ["bash", f"{GUEST.target}/image/build-cpython.sh", self.prefix, *options]
        tail: deque[bytes] = deque(maxlen=200)
        with engine.folder() as job:
            self._fetch(engine, job / "source.tar")
            with engine.container(image_id, [Mount(job, "/job", writable=True), *mounts]) as container:
                cores = len(os.sched_getaffinity(0))
                if code := container.run(command, tail.append, {**env, "JOBS": str(cores)}):
                    lines = b"".join(tail).decode(errors="replace").splitlines()[-20:]
                    raise FailedError("\n".join([f"compiling {self.python} exited with code {code}", *lines]))
                container.copy_out("/tmp/python.tar", target)

    def _fetch(self, engine: Engine, target: Path) -> None:
        source = self.source
        if "url" in source:
            shutil.copyfile(download(engine.cache, mirrored(source["url"]), source["sha256"]), target)
            return
        archive = DebianArchive(engine.cache, source["suite"], "riscv64", sources=True)
        files = archive.source_files(source["package"], None, target.with_name("debian"))
        next(file for file in files if ".orig.tar." in file.name and file.suffix != ".asc").rename(target)
