"""Debian's programs for the host's CPU, with their own loader and libraries, to run in any image."""

import importlib.metadata
import json
import platform
import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from builder.cache import code_key, folder_once, key_of
from builder.containers import DATA
from builder.containers.engine.container import HOME, Mount
from builder.errors import NotReadyError
from builder.sources.debian import DebianArchive, name_and_version, unpack

SUITE = "trixie"

_SHIM = "libriscv64-uname.so"
_HOSTS = {
    "x86_64": ("amd64", "ld-linux-x86-64.so.2"),
    "aarch64": ("arm64", "ld-linux-aarch64.so.1"),
    "riscv64": ("riscv64", "ld-linux-riscv64-lp64d.so.1"),
}


@dataclass(frozen=True)
class HostToolsPlan:
    name: str
    programs: tuple[str, ...]
    """Globs of the files that will be run."""
    packages: tuple[str, ...] = ()
    """Taken with their dependencies."""
    bare_packages: tuple[str, ...] = ()
    """Taken alone: a cross compiler's dependencies are headers and libraries that the image has."""
    links: tuple[tuple[str, str], ...] = ()
    """Symbolic links to add, each as (link, target) inside their folder."""
    suite: str = SUITE
    generation: str = ""
    """Changes when they are to be fetched again."""


@dataclass(frozen=True)
class HostTools:
    name: str
    folder: Path
    machine: str

    @property
    def home(self) -> str:
        return f"{HOME}/{self.name}"

    @property
    def mount(self) -> Mount:
        return Mount(self.folder, self.home)

    @property
    def libraries(self) -> str:
        return f"usr/lib/{self.machine}-linux-gnu"

    @property
    def needs_shim(self) -> bool:
        """Whether `uname` would give the host away. Debian has no tcc for riscv64 to compile the shim."""
        return self.machine != "riscv64"

    @property
    def versions(self) -> dict[str, str]:
        return dict(json.loads((self.folder / "versions.json").read_text()))

    def adopt(self, program: Path, run_path_suffix: str = "") -> None:
        """Make `program` use these tools' loader and libraries. DT_RPATH also serves what it loads later."""
        libraries = f"{self.home}/{self.libraries}"
        patchelf("--set-interpreter", f"{libraries}/{_HOSTS[self.machine][1]}", program)
        patchelf("--force-rpath", "--set-rpath", libraries + run_path_suffix, program)
        if self.needs_shim and _SHIM not in patchelf("--print-needed", program):
            patchelf("--add-needed", _SHIM, program)

    def run_on_host(self, program: str, *arguments: str | Path) -> str:
        libraries = self.folder / self.libraries
        loader = libraries / _HOSTS[self.machine][1]
        return _run(loader, "--library-path", libraries, self.folder / program, *arguments)


def host_patchelf() -> Path:
    """The static program from the patchelf wheel, which is installed beside rvwheels."""
    files = importlib.metadata.files("patchelf") or []
    return next(Path(file.locate()).resolve() for file in files if file.name == "patchelf")


def patchelf(*arguments: str | Path) -> str:
    return _run(host_patchelf(), *arguments)


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise NotReadyError(f"{' '.join(map(str, command))} failed: {done.stderr.strip()}")
    return done.stdout


def host_archive(cache: Path, suite: str, machine: str | None = None) -> DebianArchive:
    machine = machine or platform.machine()
    if machine not in _HOSTS:
        raise NotReadyError(f"there are no host tools for {machine}")
    return DebianArchive(cache, suite, _HOSTS[machine][0])


def get_host_tools(
    plan: HostToolsPlan, cache: Path, say: Callable[[str], None], machine: str | None = None
) -> HostTools:
    machine = machine or platform.machine()
    archive = host_archive(cache, plan.suite, machine)
    key = key_of(plan, machine, code_key("containers/twin/host_tools.py", "containers/data/uname.c"))

    def fill(folder: Path) -> None:
        say(f"fetching {plan.name} for {machine} from Debian")
        _assemble(plan, HostTools(plan.name, folder, machine), archive)

    return HostTools(plan.name, folder_once(cache / "twins" / f"{plan.name}-{key[:16]}", fill), machine)


def _assemble(plan: HostToolsPlan, tools: HostTools, archive: DebianArchive) -> None:
    debs = [*archive.with_dependencies(plan.packages), *archive.alone(plan.bare_packages)]
    if tools.needs_shim:
        debs += replace(archive, suite=SUITE).alone(["tcc"])  # the host need not have a compiler
    unpack(debs, tools.folder)
    versions = dict(name_and_version(deb.name) for deb in debs)
    (tools.folder / "versions.json").write_text(json.dumps(versions))
    if tools.needs_shim:
        shim = tools.folder / tools.libraries / _SHIM
        tools.run_on_host("usr/bin/tcc", "-shared", "-nostdlib", "-nostdinc", "-o", shim, DATA / "uname.c")
        # tcc writes no stack note, and without one the loader would make every stack executable.
        patchelf("--clear-execstack", shim)
    for unused in ("etc", "usr/share", "usr/include", "var"):
        shutil.rmtree(tools.folder / unused, ignore_errors=True)
    for link, target in plan.links:
        (tools.folder / link).parent.mkdir(parents=True, exist_ok=True)
        (tools.folder / link).unlink(missing_ok=True)
        (tools.folder / link).symlink_to(f"{tools.home}/{target}")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tools.adopt, _files(tools.folder, plan.programs)))


def _files(folder: Path, patterns: Sequence[str]) -> set[Path]:
    found = {pattern: list(folder.glob(pattern)) for pattern in patterns}
    if missing := [pattern for pattern, files in found.items() if not files]:
        raise NotReadyError(f"Debian's packages no longer hold {', '.join(missing)}")
    # One name for each file: two threads must not patch hard links to the same one.
    return set({file.stat().st_ino: file.resolve() for files in found.values() for file in files}.values())
