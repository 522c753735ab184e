"""Small Rust projects, and places to get their crates from."""

import hashlib
import io
import json
import tarfile
import tomllib

from builder.disk import sha256_of
from builder.rust.cargo_settings import DEFAULT_ID
from builder.rust.project import read_cargo_project
from builder.rust.rustup import DEFAULT_SERVER
from builder.sources.debian import DebianArchive, unpack
from tests.support.projects import write_files

PYO3_CRATES = """autocfg cc cfg-if heck indoc libc memoffset once-cell portable-atomic proc-macro2 pyo3
pyo3-build-config pyo3-ffi pyo3-macros pyo3-macros-backend quote shlex syn target-lexicon
unicode-ident unindent"""

PYPROJECT = """\
[build-system]
requires = ["maturin"]
build-backend = "maturin"

[project]
name = "tiny"
version = "1.0"
"""


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n{more}\n'


def program_project(main='fn main() { println!("42"); }', more=""):
    """maturin puts the program on PATH."""
    return {
        "pyproject.toml": PYPROJECT,
        "Cargo.toml": manifest("tiny", more),
        "src/main.rs": main,
        "LICENSE": "Do as you like.\n",
    }


def cargo_project(root, files):
    return read_cargo_project(write_files(root, files), "", tomllib.loads(files.get("pyproject.toml", "")))


def debian_crates(cache, folder):
    """Debian's packages of PyO3 and what it needs, as a directory source."""
    names = [f"librust-{name}-dev" for name in PYO3_CRATES.split()]
    unpack(DebianArchive(cache, "trixie", "riscv64").alone(names), folder)
    return folder / "usr/share/cargo/registry"


def cargo_home(folder, source):
    """The variables of a user whose cargo settings replace the default registry with `source`."""
    config = f'[source.crates-io]\nreplace-with = "mine"\n[source.mine]\n{source}\n'
    return {"CARGO_HOME": str(write_files(folder, {"config.toml": config}))}


def pack(file, top, files):
    """Write a .tar.gz of text files, and return its sha256."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return hashlib.sha256(file.read_bytes()).hexdigest()


def publish(folder, url, name, files):
    """Put version 1.0.0 of a crate on the sparse registry that `url` serves from `folder`."""
    write_files(folder, {"index/config.json": json.dumps({"dl": f"{url}/crates"})})
    return pack(folder / f"crates/{name}/1.0.0/download", f"{name}-1.0.0", files)


def lock_file(checksums, source=DEFAULT_ID):
    """For a project that depends directly on version 1.0.0 of each of these crates."""
    text = "version = 3\n"
    for name, checksum in checksums.items():
        text += f'[[package]]\nname = "{name}"\nversion = "1.0.0"\n'
        text += f'source = "{source}"\nchecksum = "{checksum}"\n'
    return (
        text + f'[[package]]\nname = "tiny"\nversion = "1.0.0"\ndependencies = {json.dumps([*checksums])}\n'
    )


def publish_channel(folder, name, archives, version="1.85.1"):
    """Write a rustup manifest for `archives`, files in `folder`/dist by (package, triple)."""
    text = f'manifest-version = "2"\n[pkg.rustc]\nversion = "{version} (test)"\n'
    for (package, triple), file in archives.items():
        text += f'[pkg.{package}.target.{triple}]\navailable = true\nhash = "{sha256_of(file)}"\n'
        text += f'url = "{DEFAULT_SERVER}/{file.relative_to(folder)}"\n'
    digest = hashlib.sha256(text.encode()).hexdigest()
    write_files(folder / "dist", {name: text, f"{name}.sha256": f"{digest}  {name}\n"})
