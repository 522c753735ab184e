"""Rust for a build container: on the host's CPU where the image has a twin, and otherwise riscv64's own."""

import platform
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import unquote

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.client import Engine
from builder.containers.engine.container import HOME, Mount, Sink
from builder.containers.facts import Image
from builder.containers.images.layers import with_packages
from builder.containers.job_folder import JOB
from builder.containers.twin.compiler import same_release
from builder.containers.twin.host_tools import SUITE, HostTools, HostToolsPlan, get_host_tools, patchelf
from builder.errors import NotReadyError
from builder.recipe.model import SystemPackages
from builder.rust import rustup
from builder.sources.debian import DebianArchive, unpack

SYSTEM = "system"
TRIPLE = "riscv64gc-unknown-linux-gnu"
BIN = f"{HOME}/rust-bin"
"""`cargo` and `rustc`, at one path whatever the acceleration."""
CARGO_HOME = "rust/cargo"
"""In the job folder."""
CARGO_VARIABLES = {
    "CARGO_HOME": f"{JOB}/{CARGO_HOME}",
    # Also where it is the host: paths under target/ and the reach of RUSTFLAGS then never vary.
    "CARGO_BUILD_TARGET": TRIPLE,
}
LINKED = f"{JOB}/rust/linked"
"""Where the compiler's wrapper keeps the licences of what it compiled."""

_SYSROOT = f"{HOME}/rust"
_HEADERS = f"{HOME}/rust-host-headers"
_PACKAGES = SystemPackages(apt=("cargo", "rustc"), dnf=("cargo", "rust"))
_STD_LICENSES = {"apt": "/usr/share/doc/libstd-rust-dev", "dnf": "/usr/share/licenses/rust"}
_STD = "libstd-rust-dev"
_LINKER = HostToolsPlan(
    "rust-host",
    programs=("usr/bin/gcc", "usr/bin/ld", "usr/bin/as", "usr/bin/ar", "usr/libexec/gcc/*/*/c[co][1l]*"),
    packages=("gcc", "libc6-dev", "zlib1g"),
    links=(("lib", "usr/lib"), ("lib64", "usr/lib64"), ("usr/include", "../rust-host-headers/usr/include")),
)


@dataclass(frozen=True)
class Rust:
    image: Image
    """With Rust's system packages, where those are used."""
    mounts: tuple[Mount, ...]
    description: str
    on_host_cpu: bool


def get_rust(engine: Engine, image: Image, name: str, sink: Sink, *, has_twin: bool, refresh: bool) -> Rust:
    """`name` is that of `build.rust`."""
    if name != SYSTEM:
        return rustup_rust(engine, image, name, on_host_cpu=has_twin, refresh=refresh)
    if has_twin and image.name == "debian":
        try:
            return debian_rust(engine, image)
        except NotReadyError as error:
            sink(f"no Rust for the host's CPU: {error.message}\n".encode())
    return image_rust(engine, image, sink)


def image_rust(engine: Engine, image: Image, sink: Sink) -> Rust:
    """The image's own packages."""
    image = with_packages(engine, image, _PACKAGES, sink)
    manager, packages = image.facts.package_manager, image.facts.packages
    scripts = _scripts(engine, {"TOOLS": "/usr/bin", "STD_LICENSES": _STD_LICENSES[str(manager)]})
    version = packages.get("rustc") or packages.get("rust")
    return Rust(image, (scripts,), f"the image's Rust {version}", on_host_cpu=False)


def debian_rust(engine: Engine, image: Image) -> Rust:
    """Debian's rustc and cargo for the host's CPU, with its standard library for riscv64."""
    library = f"lib/rustlib/{TRIPLE}"
    plan = replace(
        _LINKER,
        programs=(*_LINKER.programs, "usr/bin/cargo", "usr/bin/rustc"),
        packages=(*_LINKER.packages, "cargo", "rustc"),
        links=(
            *_LINKER.links,
            (f"usr/{library}", f"../rust/usr/{library}"),
            # LLVM looks for its libraries in $ORIGIN/../lib, and not where the program does.
            ("usr/lib/lib", f"usr/lib/{platform.machine()}-linux-gnu"),
        ),
        generation=image.digest,
    )
    tools = get_host_tools(plan, engine.cache, engine.say)
    version = tools.versions["rustc"]

    def fill(folder: Path) -> None:
        engine.say("fetching Rust's standard library for riscv64 from Debian")
        (deb,) = DebianArchive(engine.cache, SUITE, "riscv64").alone([_STD])
        if not same_release(found := unquote(deb.name).split("_")[1], version):
            raise NotReadyError(f"Debian has Rust {found} for riscv64, but the host's is {version}")
        unpack([deb], folder)

    sysroot = folder_once(engine.cache / "twins" / f"rust-std-{key_of(version)[:16]}", fill)
    settings = {"TOOLS": f"{tools.home}/usr/bin", "STD_LICENSES": _SYSROOT + _STD_LICENSES["apt"]}
    mounts = (Mount(sysroot, _SYSROOT), *_host_mounts(engine, tools, settings))
    return Rust(image, mounts, f"Debian's Rust {version}", on_host_cpu=True)


def rustup_rust(engine: Engine, image: Image, name: str, *, on_host_cpu: bool, refresh: bool) -> Rust:
    host = _host_triple(platform.machine()) if on_host_cpu else TRIPLE
    release = rustup.find_release(engine.cache, name, host, TRIPLE, refresh=refresh)
    tools = get_host_tools(_LINKER, engine.cache, engine.say) if on_host_cpu else None

    def fill(folder: Path) -> None:
        engine.say(f"fetching Rust {release.version} for {host}")
        with TemporaryDirectory(dir=engine.scratch) as scratch:
            rustup.install(engine.cache, release, folder, Path(scratch))
        if tools:
            _adopt(tools, folder)

    key = key_of([part.sha256 for part in release.parts], tools and tools.folder.name)
    sysroot = folder_once(engine.cache / "twins" / f"rustup-{key[:16]}", fill)
    settings = {"TOOLS": f"{_SYSROOT}/bin", "STD_LICENSES": f"{_SYSROOT}/{rustup.LICENSES}"}
    mounts = _host_mounts(engine, tools, settings) if tools else (_scripts(engine, settings),)
    return Rust(image, (Mount(sysroot, _SYSROOT), *mounts), f"rustup's Rust {release.version}", on_host_cpu)


def _host_triple(machine: str) -> str:
    return f"{machine}-unknown-linux-gnu"


def _adopt(tools: HostTools, sysroot: Path) -> None:
    for program in ("cargo", "rustc"):
        tools.adopt(sysroot / "bin" / program, f":{_SYSROOT}/lib")
    # A library with a search path of its own would not use the program's.
    for library in (sysroot / "lib").glob("*.so*"):
        with library.open("rb") as file:
            is_elf = file.read(4) == b"\x7fELF"
        if is_elf and patchelf("--print-rpath", library).strip():
            patchelf("--remove-rpath", library)


def _host_mounts(engine: Engine, tools: HostTools, settings: Mapping[str, str]) -> tuple[Mount, ...]:
    """Host tools keep no headers, and a build script's own dependencies may hold C."""

    def fill(folder: Path) -> None:
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[tools.machine]
        unpack(
            DebianArchive(engine.cache, SUITE, architecture).alone(["libc6-dev", "linux-libc-dev"]), folder
        )

    headers = folder_once(tools.folder.with_name(f"{tools.folder.name}-headers"), fill)
    loader = next((tools.folder / tools.libraries).glob("ld-linux-*.so.?")).name
    host = {
        "HOST_TOOLS": tools.home,
        "HOST_TRIPLE": _host_triple(tools.machine),
        "LOADER": f"{tools.home}/{tools.libraries}/{loader}",
    }
    return tools.mount, Mount(headers, _HEADERS), _scripts(engine, {**settings, **host})


def _scripts(engine: Engine, settings: Mapping[str, str]) -> Mount:
    values = {"BIN": BIN, "TRIPLE": TRIPLE, "LINKED": LINKED, "HOST_TOOLS": "", **settings}

    def fill(folder: Path) -> None:
        for script in Path(__file__).with_name("wrappers").iterdir():
            shutil.copyfile(script, folder / script.name)
            (folder / script.name).chmod(0o755)
        (folder / "settings").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in values.items()))

    key = key_of(values, code_key("rust/wrappers/*"))
    return Mount(folder_once(engine.cache / "twins" / f"rust-bin-{key[:16]}", fill), BIN)
