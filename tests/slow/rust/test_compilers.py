"""Rust under emulation, and from a rustup server."""

import platform
import tarfile

import pytest

from builder.containers.twin.host_tools import patchelf
from builder.rust.toolchains import TRIPLE
from builder.sources.debian import DebianArchive, unpack
from tests.support.index_servers import served_folder
from tests.support.projects import Yard, members, record_of, warm_cache, write_files
from tests.support.rust import program_project, publish_channel

CHECK = {"run": 'test "$(tiny)" = 42'}
BUILD_SCRIPT = {"build.rs": 'fn main() { println!("cargo:rustc-env=N=42"); }'}
MAIN = 'fn main() { println!(env!("N")); }'


@pytest.fixture
def cache(tmp_path, private_cache, monkeypatch):
    folder = warm_cache(tmp_path / "warm")
    monkeypatch.setenv("RVWHEELS_CACHE", str(folder))
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    return folder


def test_crate_without_dependencies_has_the_same_bytes_on_the_hosts_cpu_and_emulated(tmp_path, cache):
    yard = Yard(tmp_path)
    yard.add(program_project(), build={"rust": "system", "kind": "py3-none"}, test=CHECK)
    (fast,) = yard.build().json["jobs"][0]["wheels"]
    (slow,) = yard.build("tiny", "--accel", "off", "--out", "emulated").json["jobs"][0]["wheels"]
    acceleration = record_of(slow)["acceleration"]
    assert acceleration["used"] == "emulated"
    assert "the image's Rust" in acceleration["note"]
    assert members(fast) == members(slow)


def libraries_of(program, folder):
    found, pending = {}, [program]
    while pending:
        for name in patchelf("--print-needed", pending.pop()).split():
            if f"lib/{name}" not in found and not name.startswith(("libc.", "libm.", "ld-", "libgcc_s")):
                found[f"lib/{name}"] = (folder / name).resolve()
                pending.append(folder / name)
    return found


def pack_toolchain(cache, scratch, served):
    """Debian's files, in the archives and the layout of rustup's server."""
    machine = platform.machine()
    host, usr = f"{machine}-unknown-linux-gnu", scratch / "usr"
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[machine]
    unpack(DebianArchive(cache, "trixie", architecture).with_dependencies(["rustc", "cargo"]), scratch)
    unpack(DebianArchive(cache, "trixie", "riscv64").alone(["libstd-rust-dev"]), scratch)
    contents = {
        (name, host): {f"bin/{name}": usr / "bin" / name}
        | libraries_of(usr / "bin" / name, usr / f"lib/{machine}-linux-gnu")
        for name in ("rustc", "cargo")
    }
    for triple in (host, TRIPLE):
        contents["rust-std", triple] = {f"lib/rustlib/{triple}": usr / "lib/rustlib" / triple}
    write_files(scratch, {"manifest.in": "", "LICENSE-MIT": "The terms of the toolchain.\n"})
    (served / "dist").mkdir(parents=True)
    archives = {key: served / "dist" / f"{'-'.join(key)}.tar" for key in contents}
    for key, files in contents.items():
        with tarfile.open(archives[key], "w", dereference=True) as archive:
            archive.add(scratch / "LICENSE-MIT", "top/LICENSE-MIT")
            for name, file in (files | {"manifest.in": scratch / "manifest.in"}).items():
                archive.add(file, f"top/{key[0]}/{name}")
    publish_channel(served, "channel-rust-1.85.1.toml", archives)


def test_rustup_toolchain_builds_on_the_hosts_cpu_and_is_fetched_once(tmp_path, cache):
    yard = Yard(tmp_path)
    pack_toolchain(cache, tmp_path / "debian", tmp_path / "served")
    # The packed toolchain is no use to anybody else, so it stays out of the user's cache.
    for part in ("downloads", "twins"):
        (cache / part).unlink()
    yard.add(program_project(MAIN) | BUILD_SCRIPT, build={"rust": "1.85.1", "kind": "py3-none"}, test=CHECK)
    with served_folder(tmp_path / "served") as url:
        yard.build(env={"RUSTUP_DIST_SERVER": url})
    (wheel,) = yard.wheels
    assert "rustup's Rust 1.85.1 (test)" in record_of(wheel)["acceleration"]["note"]
    content = members(wheel)
    assert content["tiny-1.0.dist-info/licenses/crates/std/LICENSE-MIT"] == b"The terms of the toolchain.\n"

    yard.add(program_project(MAIN) | BUILD_SCRIPT, build={"rust": "1.85.1", "kind": "py3-none"})
    assert yard.build(env={"RUSTUP_DIST_SERVER": url}).json["jobs"][0]["status"] == "built"
