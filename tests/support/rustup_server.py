"""A mock of rustup's server with a true toolchain: upstream's own programs, as conda-forge repackages them.

conda-forge has no standard library for riscv64, so that is compiled from the toolchain's source.
"""

import os
import platform
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from builder.cache import folder_once
from builder.rust.toolchains import TRIPLE
from tests.support.index_servers import served_folder
from tests.support.projects import write_files
from tests.support.rust import manifest, publish_channel

RELEASE = "1.96"
HOST = f"{platform.machine()}-unknown-linux-gnu"


def true_toolchain():
    """A folder with `toolchain/`, which can be run where it is, and `served/`. It needs micromamba once."""

    def fill(folder):
        packages = [f"{name}={RELEASE}" for name in ("rust", "rust-src", f"rust-std-{HOST}")]
        create = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "--channel=conda-forge"]
        subprocess.run([*create, "--prefix", folder / "toolchain", *packages], check=True)
        _add_standard_library(folder / "toolchain")
        _pack(folder / "toolchain", folder / "served")

    return folder_once(platformdirs.user_cache_path("rvwheels") / "downloads" / f"true-rust-{RELEASE}", fill)


@contextmanager
def rustup_server():
    with served_folder(true_toolchain() / "served") as url:
        yield url


def _add_standard_library(toolchain):
    env = {"PATH": f"{toolchain}/bin:{os.environ['PATH']}", "RUSTC_BOOTSTRAP": "1"}
    env["RUSTFLAGS"] = "-Cembed-bitcode=yes"  # for projects that link with LTO
    with TemporaryDirectory() as scratch:
        crate = write_files(Path(scratch), {"Cargo.toml": manifest("empty"), "src/lib.rs": ""})
        build = ["cargo", "build", "--release", "-Zbuild-std=std,panic_abort", f"--target={TRIPLE}"]
        subprocess.run(build, cwd=crate, env=os.environ | env, check=True)
        (libraries := toolchain / "lib/rustlib" / TRIPLE / "lib").mkdir(parents=True)
        for file in crate.glob(f"target/{TRIPLE}/release/deps/lib*.r*"):
            if not file.name.startswith("libempty-"):
                shutil.copy(file, libraries)
    shutil.rmtree(toolchain / "lib/rustlib/src")


def _pack(toolchain, served):
    contents = {
        ("rustc", HOST): ["bin/rustc", "lib/lib*.so*", f"lib/rustlib/{HOST}/bin"],
        ("cargo", HOST): ["bin/cargo"],
        ("rust-std", HOST): [f"lib/rustlib/{HOST}/lib"],
        ("rust-std", TRIPLE): [f"lib/rustlib/{TRIPLE}"],
    }
    write_files(served, {"dist/manifest.in": "", "dist/LICENSE-MIT": "The terms of the toolchain.\n"})
    archives = {key: served / "dist" / f"{'-'.join(key)}.tar" for key in contents}
    for key, patterns in contents.items():
        with tarfile.open(archives[key], "w", dereference=True) as archive:
            archive.add(served / "dist/LICENSE-MIT", "top/LICENSE-MIT")
            archive.add(served / "dist/manifest.in", f"top/{key[0]}/manifest.in")
            for file in (file for pattern in patterns for file in toolchain.glob(pattern)):
                archive.add(file, f"top/{key[0]}/{file.relative_to(toolchain)}")
    version = subprocess.check_output([toolchain / "bin/rustc", "--version"], text=True).split()[1]
    publish_channel(served, f"channel-rust-{RELEASE}.toml", archives, version)
