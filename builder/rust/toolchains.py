"""Rust for a build container: for the host's CPU where that can be had, and otherwise riscv64's own."""

import platform
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.version import Version

from builder.cache import code_key, folder_once, key_of
from builder.containers.engine.container import GUEST, HOME, Mount, Sink
from builder.containers.facts import Image
from builder.containers.images.layers import with_packages
from builder.containers.job_folder import JOB
from builder.containers.spec import ContainerSpec
from builder.containers.twin.host_tools import (
    HostTools,
    HostToolsPlan,
    get_host_tools,
    host_archive,
    patchelf,
)
from builder.containers.twin.python import TOOL_MINOR
from builder.containers.twin.table import same_release
from builder.errors import NotReadyError
from builder.pythons import oldest_first
from builder.recipe.model import SystemPackages
from builder.rust import rustup
from builder.rust.choice import SYSTEM
from builder.sources.debian import DebianArchive, name_and_version, unpack
from builder.sources.debian_mirrors import SUITE

TRIPLE = "riscv64gc-unknown-linux-gnu"
BIN = f"{HOME}/rust-bin"
"""`cargo` and `rustc`, at one path whatever the acceleration."""
COMPONENTS = f"{HOME}/rust/bin"
"""The further programs of a rustup toolchain."""
CARGO_HOME = "rust/cargo"
"""In the job folder."""
CARGO_VARIABLES = {
    "CARGO_HOME": f"{JOB}/{CARGO_HOME}",
    # Also where it is the host: paths under target/ and the reach of RUSTFLAGS then never vary.
    "CARGO_BUILD_TARGET": TRIPLE,
}
LINKED = f"{JOB}/rust/linked"
"""Where the compiler's wrapper keeps the licences of what it compiled."""
NATIVE_MARK = "rust-cpu-was-native"
"""The wrappers leave this file in the job folder when they have replaced `target-cpu=native`."""

_SYSROOT = f"{HOME}/rust"
_HEADERS = f"{HOME}/rust-host-headers"
_SUFFIXES = ("", "-web")
"""Beside its first Rust, a Debian release keeps a current one for its web browsers."""
_STD_LICENSES = {"apt": "/usr/share/doc/libstd-rust{}-dev", "dnf": "/usr/share/licenses/rust"}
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
    python: str
    """The container's fastest, for our own scripts."""
    toolchain: str
    """As `build.rust` would name it."""
    release: str
    description: str


@dataclass(frozen=True)
class RustSupply:
    """The compilers that a build can have."""

    spec: ContainerSpec
    on_host_cpu: bool
    refresh: bool
    sink: Sink

    @cached_property
    def packaged(self) -> dict[Version, str]:
        """Each release of the system's packages, with what their names end in."""
        if not self.on_host_cpu and not self.spec.image.kind.is_built_in:
            return {_release(_version_in(self._image_with(""))): ""}
        return {_release(version): suffix for suffix, version in self._debians_versions.items()}

    @cached_property
    def _debians_versions(self) -> dict[str, str]:
        archive, generation = DebianArchive(self.spec.engine.cache, SUITE, "riscv64"), self.spec.image.digest
        return {
            suffix: version
            for suffix in _SUFFIXES
            if (version := archive.remembered_version(f"rustc{suffix}", generation, refresh=self.refresh))
        }

    def get(self, choice: Version | str, components: Sequence[str] = ()) -> Rust:
        """One of `packaged`, or a rustup toolchain."""
        if isinstance(choice, str):
            return self._from_rustup(choice, components)
        return (self._from_debian if self.on_host_cpu else self._from_the_image)(self.packaged[choice])

    def _image_with(self, suffix: str) -> Image:
        packages = SystemPackages(apt=(f"cargo{suffix}", f"rustc{suffix}"), dnf=("cargo", "rust"))
        return with_packages(self.spec.engine, self.spec.image, packages, self.sink)

    def _from_the_image(self, suffix: str) -> Rust:
        image = self._image_with(suffix)
        licenses = _STD_LICENSES[str(image.facts.package_manager)].format(suffix)
        mounts, python = self._scripts({"TOOLS": "/usr/bin", "STD_LICENSES": licenses}, image.id)
        version = _version_in(image, suffix)
        return Rust(image, mounts, python, SYSTEM, str(_release(version)), f"the image's Rust {version}")

    def _from_debian(self, suffix: str) -> Rust:
        """Debian's rustc and cargo for the host's CPU, with its standard library for riscv64."""
        engine, library = self.spec.engine, f"lib/rustlib/{TRIPLE}"
        plan = replace(
            _LINKER,
            programs=(*_LINKER.programs, "usr/bin/cargo", "usr/bin/rustc"),
            packages=(*_LINKER.packages, f"cargo{suffix}", f"rustc{suffix}"),
            links=(
                *_LINKER.links,
                (f"usr/{library}", f"../rust/usr/{library}"),
                # LLVM looks for its libraries in $ORIGIN/../lib, and not where the program does.
                ("usr/lib/lib", f"usr/lib/{platform.machine()}-linux-gnu"),
            ),
            generation=self._debians_versions[suffix],
        )
        tools = get_host_tools(plan, engine.cache, engine.say)
        version = tools.versions[f"rustc{suffix}"]

        def fill(folder: Path) -> None:
            engine.say("fetching Rust's standard library for riscv64 from Debian")
            (deb,) = DebianArchive(engine.cache, SUITE, "riscv64").alone([f"libstd-rust{suffix}-dev"])
            if not same_release(found := name_and_version(deb.name)[1], version):
                raise NotReadyError(
                    f"Debian has Rust {found} for riscv64, but the host's is {version}",
                    "build with --force once Debian has both, or with --accel off",
                )
            unpack([deb], folder)

        sysroot = folder_once(engine.cache / "twins" / f"rust-std-{key_of(version)[:16]}", fill)
        licenses = _SYSROOT + _STD_LICENSES["apt"].format(suffix)
        settings = {"TOOLS": f"{tools.home}/usr/bin", "STD_LICENSES": licenses}
        mounts, python = self._scripts(settings, version, tools)
        mounts = (Mount(sysroot, _SYSROOT), *mounts)
        return Rust(
            self.spec.image, mounts, python, SYSTEM, str(_release(version)), f"Debian's Rust {version}"
        )

    def _from_rustup(self, name: str, components: Sequence[str]) -> Rust:
        engine, image = self.spec.engine, self.spec.image
        host = _host_triple(platform.machine()) if self.on_host_cpu else TRIPLE
        release = rustup.find_release(engine.cache, name, host, TRIPLE, components, refresh=self.refresh)
        tools = get_host_tools(_LINKER, engine.cache, engine.say) if self.on_host_cpu else None

        def fill(folder: Path) -> None:
            engine.say(f"fetching Rust {release.version} for {host}")
            with TemporaryDirectory(dir=engine.scratch) as scratch:
                rustup.install(engine.cache, release, folder, Path(scratch))
            if tools:
                _adopt(tools, folder)

        key = key_of(
            [part.sha256 for part in release.parts],
            tools and tools.folder.name,
            code_key("rust/toolchains.py"),
        )
        sysroot = folder_once(engine.cache / "twins" / f"rustup-{key[:16]}", fill)
        settings = {"TOOLS": COMPONENTS, "STD_LICENSES": f"{_SYSROOT}/{rustup.LICENSES}"}
        mounts, python = self._scripts(settings, key if tools else key + image.id, tools)
        mounts, number = (Mount(sysroot, _SYSROOT), *mounts), release.version.split()[0]
        return Rust(image, mounts, python, release.name, number, f"rustup's Rust {release.version}")

    def _scripts(
        self, settings: Mapping[str, str], identity: str, tools: HostTools | None = None
    ) -> tuple[tuple[Mount, ...], str]:
        """The wrappers with all that they run, and their Python. `identity` tells compilers apart."""
        cache, pythons = self.spec.engine.cache, self.spec.facts.pythons
        twin = self.spec.host_python(f"cp3{TOOL_MINOR}")
        python = twin.executable if twin else pythons[oldest_first(pythons)[-1]].executable
        code = code_key("rust/wrappers/*", "guest/rust/crate_cache.py")
        values = {"BIN": BIN, "GUEST": GUEST.target, "LINKED": LINKED, "PYTHON": python, "TRIPLE": TRIPLE}
        values["NATIVE_MARK"] = f"{JOB}/{NATIVE_MARK}"
        values |= {**settings, **(_host_settings(tools) if tools else {"HOST_TOOLS": ""})}
        values["IDENTITY"] = key_of(values, identity, tools and tools.folder.name, code)

        def fill(folder: Path) -> None:
            for script in Path(__file__).with_name("wrappers").iterdir():
                shutil.copyfile(script, folder / script.name)
                (folder / script.name).chmod(0o755)
            (folder / "settings").write_text("".join(f"{k}={shlex.quote(v)}\n" for k, v in values.items()))

        scripts = folder_once(cache / "twins" / f"rust-bin-{values['IDENTITY'][:16]}", fill)
        host = (tools.mount, _host_headers(cache, tools)) if tools else ()
        return (Mount(scripts, BIN), *host, *(twin.mounts if twin else ())), python


def _version_in(image: Image, suffix: str = "") -> str:
    return image.facts.packages.get(f"rustc{suffix}") or image.facts.packages.get("rust", "0")


def _release(package_version: str) -> Version:
    return Version(re.split(r"[^\d.]", package_version)[0])


def _host_triple(machine: str) -> str:
    return f"{machine}-unknown-linux-gnu"


def _adopt(tools: HostTools, sysroot: Path) -> None:
    # rustc links and strips with programs of its own, which lie among its libraries.
    files = (file for pattern in ("bin/*", "lib/rustlib/*/bin/**/*") for file in sysroot.glob(pattern))
    for program in (file for file in files if file.is_file() and _is_elf(file)):
        tools.adopt(program, f":{_SYSROOT}/lib")
    # A library with a search path of its own would not use the program's.
    for library in (sysroot / "lib").glob("*.so*"):
        if _is_elf(library) and patchelf("--print-rpath", library).strip():
            patchelf("--remove-rpath", library)


def _is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _host_headers(cache: Path, tools: HostTools) -> Mount:
    """Host tools keep no headers, and a build script's own dependencies may hold C."""

    def fill(folder: Path) -> None:
        unpack(host_archive(cache, SUITE).alone(["libc6-dev", "linux-libc-dev"]), folder)

    return Mount(folder_once(tools.folder.with_name(f"{tools.folder.name}-headers"), fill), _HEADERS)


def _host_settings(tools: HostTools) -> dict[str, str]:
    loader = next((tools.folder / tools.libraries).glob("ld-linux-*.so.?")).name
    return {
        "HOST_TOOLS": tools.home,
        "HOST_TRIPLE": _host_triple(tools.machine),
        "LOADER": f"{tools.home}/{tools.libraries}/{loader}",
    }
