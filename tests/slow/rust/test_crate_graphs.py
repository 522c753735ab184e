"""Crate graphs of every ordinary kind, built offline. Named crates come from the user's registry."""

import re
import shutil

import pytest
import yaml

from tests.support.index_servers import served_folder
from tests.support.projects import Yard, log_of, members, record_of, warm_cache
from tests.support.rust import PYPROJECT, lock_file, manifest, program_project
from tests.support.upstream import Repository

PROGRAM = {"build": {"kind": "py3-none"}, "test": {"run": 'test "$(tiny)" = 42'}}
USES_ITOA = program_project(
    'fn main() { println!("{}", itoa::Buffer::new().format(42)); }', '[dependencies]\nitoa = "1"'
)
MODULE = """\
use pyo3::prelude::*;

#[pymodule]
fn tiny(module: &Bound<'_, PyModule>) -> PyResult<()> { module.add("answer", 42) }
"""


@pytest.fixture
def yard(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    return Yard(tmp_path)


def test_a_missing_lock_is_resolved_and_recorded_and_can_be_pinned(yard):
    yard.add(USES_ITOA, **PROGRAM)
    (patch,) = re.findall(r"copy (\S+) to patches/tiny/1.0/", yard.build().err)
    (wheel,) = yard.wheels
    record = record_of(wheel)
    assert 'name = "itoa"' in record["rust"]["locks"]["Cargo.lock"]
    assert yard.run("verify", "tiny", "--json").json["wheels"][0]["status"] == "identical"

    (yard.root / "patches/tiny/1.0").mkdir(parents=True)
    shutil.copy(yard.root / patch, yard.root / "patches/tiny/1.0")
    yard.build()
    pinned = record_of(wheel)
    assert not pinned["rust"]["locks"]
    assert (record["cache"]["compiler_hits"], pinned["cache"]["compiler_hits"]) == (0, 1)


def test_a_git_dependency_comes_from_its_locked_commit_with_its_workspace_and_licence(yard):
    repository = Repository(yard.root / "served/numbers")
    commit = repository.commit(
        {
            "Cargo.toml": '[workspace]\nmembers = ["forty"]\npackage.license = "MIT"',
            "LICENSE": "The terms of numbers.\n",
            "forty/Cargo.toml": manifest("forty", "license.workspace = true"),
            "forty/src/lib.rs": "pub const N: i32 = 42;",
        }
    )
    repository.commit({"forty/src/lib.rs": "pub const N: i32 = 0;"})
    repository.git("update-server-info")
    with served_folder(yard.root / "served") as server:
        url = f"{server}/numbers/.git"
        files = program_project(
            'fn main() { println!("{}", forty::N); }',
            f'[dependencies]\nforty = {{ git = "{url}", branch = "main" }}',
        )
        lock = lock_file({"forty": ""}, f"git+{url}?branch=main#{commit}").replace('checksum = ""\n', "")
        yard.add(files | {"Cargo.lock": lock}, **PROGRAM)
        yard.build()
    text = members(yard.wheels[0])["tiny-1.0.dist-info/licenses/crates/forty-1.0.0/LICENSE"]
    assert text == b"The terms of numbers.\n"


def test_vendored_crates_need_no_registry_and_a_build_script_that_asks_finds_riscv64(yard):
    files = program_project('fn main() { println!("{}", forty::N); }', '[dependencies]\nforty = "1"') | {
        "Cargo.lock": lock_file({"forty": "0" * 64}),
        ".cargo/config.toml": 'source.crates-io.replace-with = "own"\nsource.own.directory = "vendor"',
        "vendor/forty/.cargo-checksum.json": f'{{"files": {{}}, "package": "{"0" * 64}"}}',
        "vendor/forty/Cargo.toml": manifest("forty"),
        "vendor/forty/src/lib.rs": "pub const N: i32 = if cfg!(right) { 42 } else { 0 };",
        "vendor/forty/build.rs": (
            'fn main() { if cfg!(target_arch = "riscv64") { println!("cargo:rustc-cfg=right"); } }'
        ),
    }
    yard.add(files, **PROGRAM)
    yard.build()
    assert "Rust ran on the host's CPU" in record_of(yard.wheels[0])["acceleration"]["note"]


def test_port_gives_bindgen_its_libclang_and_the_bindings_are_riscv64s(yard):
    script = """fn main() {
        let out = std::env::var("OUT_DIR").unwrap() + "/n.rs";
        bindgen::builder().header("n.h").generate().unwrap().write_to_file(out).unwrap();
    }"""
    files = program_project(
        'include!(concat!(env!("OUT_DIR"), "/n.rs"));\nfn main() { println!("{}", N); }',
        '[build-dependencies.bindgen]\nversion = "0.72"\ndefault-features = false\nfeatures = ["runtime"]',
    )
    yard.add(files | {"build.rs": script, "n.h": "enum { N = __riscv_xlen - 22 };\n"}, **PROGRAM)
    yard.run("port", "tiny", "--write")
    written = yaml.safe_load((yard.root / "recipes/tiny.yaml").read_text())
    assert written["system-packages"]["apt"] == ["libclang-dev"]
    assert yard.wheels


def test_port_takes_an_old_pyo3_to_a_newer_python(yard):
    more = '[lib]\ncrate-type = ["cdylib"]\n[profile.release]\nopt-level = 0\n'
    more += '[dependencies]\npyo3 = { version = "=0.22.6", features = ["extension-module"] }'
    files = {"pyproject.toml": PYPROJECT, "Cargo.toml": manifest("tiny", more), "src/lib.rs": MODULE}
    yard.add(files, pythons=["cp314"], test={"run": "python -c 'import tiny; assert tiny.answer == 42'"})
    (job,) = yard.build(expect=1).json["jobs"]
    assert yard.run("explain", job["log"], "--json").json["cause"] == "python-too-new-for-pyo3"
    yard.run("port", "tiny", "--write")
    assert "PYO3_USE_ABI3_FORWARD_COMPATIBILITY" in (yard.root / "recipes/tiny.yaml").read_text()
    assert record_of(yard.wheels[0])["cache"]["compiler_hits"] > 0


def test_when_no_compiler_fits_it_says_so_before_building(yard):
    yard.add(program_project(more='rust-version = "1.999"') | {"Cargo.lock": lock_file({})}, **PROGRAM)
    with served_folder(yard.root / "nothing") as url:
        outcome = yard.build(env={"RUSTUP_DIST_SERVER": url}, expect=3)
    assert "tiny 1.0.0 needs Rust 1.999" in outcome.err
    assert "==> build" not in log_of(outcome.json["jobs"][0])
