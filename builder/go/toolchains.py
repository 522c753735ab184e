"""A release of Go: Debian's where that is new enough, and otherwise Go's own, from the module proxy."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from builder.cache import folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.twin.host_tools import host_archive
from builder.containers.twin.table import numbers_of
from builder.errors import NotReadyError
from builder.sources.debian import DebianArchive, unpack
from builder.sources.debian_mirrors import SUITE
from builder.sources.http import redacted

LICENSE = "LICENSE"
"""In the root of every Go here."""

# The user's settings say where modules come from. These must not vary with them.
_ON_THE_HOST = {"GOFLAGS": "-modcacherw -buildvcs=false", "GOTOOLCHAIN": "local", "GO111MODULE": "on"}
_NOT_INHERITED = ("GOROOT", "GOOS", "GOARCH", "GOWORK", "GOEXPERIMENT")


@dataclass(frozen=True)
class Go:
    root: Path
    origin: str

    @property
    def release(self) -> Version:
        return Version((self.root / "VERSION").read_text().split()[0].removeprefix("go"))

    def run(self, *arguments: str, cwd: Path, env: Mapping[str, str] | None = None) -> str:
        """On the host, and so only for commands that compile and run nothing of a project's."""
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        variables = {**inherited, **_ON_THE_HOST, **(env or {})}
        command = [str(self.root / "bin/go"), *arguments]
        done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True, check=False)
        if done.returncode:
            lines = [line for line in done.stderr.splitlines() if not line.startswith("go: downloading")]
            said = redacted("\n".join(lines[-12:]))
            raise NotReadyError(
                f"`go {' '.join(arguments[:2])}` failed:\n{said}", "check the network and GOPROXY"
            )
        return done.stdout.strip()


def debians_go(engine: Engine, generation: str, machine: str | None = None) -> Go:
    """Its programs are linked statically, so they run on the host and in any image."""
    archive = host_archive(engine.cache, SUITE, machine)
    minor = ".".join(map(str, numbers_of(archive.remembered_version("golang-go", generation))))
    version = archive.remembered_version(f"golang-{minor}-go", generation)

    def fill(folder: Path) -> None:
        engine.say(f"fetching Go {minor} for {archive.architecture} from Debian")
        _unpack_root(engine, archive, minor, folder)

    key = key_of(version, archive.architecture)
    return Go(folder_once(engine.cache / "twins" / f"go-{key[:16]}", fill), "Debian's")


def _unpack_root(engine: Engine, archive: DebianArchive, minor: str, root: Path) -> None:
    with engine.folder() as tree:
        unpack(archive.alone([f"golang-{minor}-go", f"golang-{minor}-src"]), tree)
        for part in ("share", "lib"):
            shutil.copytree(
                tree / f"usr/{part}/go-{minor}", root, dirs_exist_ok=True, ignore=_links_and_tests
            )
        shutil.copyfile(tree / f"usr/share/doc/golang-{minor}-src/copyright", root / LICENSE)


def _links_and_tests(folder: str, names: list[str]) -> list[str]:
    """Debian links its two halves of Go together. The tests are half of all files."""
    is_top = "VERSION" in names or "api" in names
    tests = [name for name in names if name.endswith(("_test.go", "testdata")) or (is_top and name == "test")]
    return tests + [name for name in names if Path(folder, name).is_symlink()]


def upstreams_go(engine: Engine, debians: Go, release: Version) -> Go:
    """Debian's Go fetches it, and checks it against Go's database of checksums."""
    name = f"go{release}.0" if len(release.release) == 2 and not release.pre else f"go{release}"

    def fill(folder: Path) -> None:
        engine.say(f"fetching Go {name.removeprefix('go')} from the module proxy")
        with engine.folder() as scratch:
            env = {"GOTOOLCHAIN": name, "GOMODCACHE": str(scratch / "modules")}
            fetched = debians.run("env", "GOROOT", cwd=scratch, env=env)
            shutil.copytree(fetched, folder, dirs_exist_ok=True, ignore=_links_and_tests)
            debians.run("clean", "-modcache", cwd=scratch, env={"GOMODCACHE": env["GOMODCACHE"]})
        for parent, _, _ in os.walk(folder):
            Path(parent).chmod(0o755)

    return Go(folder_once(engine.cache / "twins" / name, fill), "upstream's")
