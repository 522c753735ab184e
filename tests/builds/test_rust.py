import json

from tests.support.index_servers import served_folder
from tests.support.projects import members, record_of
from tests.support.rust import (
    PYPROJECT,
    cargo_home,
    debian_crates,
    lock_file,
    manifest,
    program_project,
    publish,
)

MODULE = """\
use pyo3::prelude::*;

extern "C" { fn width() -> i32; }

#[pyfunction]
fn facts() -> (i32, &'static str) { (unsafe { width() }, env!("SEEN")) }

#[pymodule]
fn tiny(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(facts, module)?)
}
"""

BUILD_SCRIPT = """\
fn main() {
    cc::Build::new().file("width.c").compile("width");
    println!("cargo:rustc-env=SEEN={}", std::env::var("HOST").unwrap());
}
"""

DEPENDENCIES = """\
[lib]
crate-type = ["cdylib"]
[dependencies]
pyo3 = { version = "0.22", features = ["extension-module"] }
[build-dependencies]
cc = "1"
[profile.release]
opt-level = 0
"""


def crates_in(wheel):
    sbom = json.loads(members(wheel)["tiny-1.0.dist-info/sboms/rvwheels.cdx.json"])
    return {part["name"]: part for part in sbom["components"] if part["bom-ref"].endswith(".crate")}


def test_pyo3_project_sees_riscv64_and_carries_the_licences_of_its_crates(yard, private_cache):
    files = {
        "pyproject.toml": PYPROJECT,
        "Cargo.toml": manifest("tiny", DEPENDENCIES),
        "src/lib.rs": MODULE,
        "build.rs": BUILD_SCRIPT,
        "width.c": "int width(void) { return __riscv_xlen; }\n",
    }
    check = "python -c \"import tiny; assert tiny.facts() == (64, 'riscv64gc-unknown-linux-gnu')\""
    yard.add(files, build={"rust": "system"}, test={"run": check})
    registry = debian_crates(private_cache, yard.root / "debian")
    yard.build(env=cargo_home(yard.root / "cargo", f'directory = "{registry}"'))
    (wheel,) = yard.wheels
    crates, content = crates_in(wheel), members(wheel)
    assert {"pyo3", "pyo3-ffi", "libc", "rust-std"} <= set(crates)
    assert not {"tiny", "cc", "syn", "pyo3-macros"} & set(crates)
    assert crates["pyo3"]["licenses"] == [{"expression": "MIT OR Apache-2.0"}]
    text = f"crates/pyo3-{crates['pyo3']['version']}/LICENSE-MIT"
    assert b"Permission is hereby granted" in content[f"tiny-1.0.dist-info/licenses/{text}"]
    assert f"License-File: {text}".encode() in content["tiny-1.0.dist-info/METADATA"]
    assert "tiny-1.0.dist-info/licenses/crates/std/copyright" in content
    acceleration = record_of(wheel)["acceleration"]
    assert acceleration["used"] == "compatible"
    assert "Rust ran on the host's CPU" in acceleration["note"]


def test_maturin_project_gets_rust_unasked_and_its_locked_crates_from_a_sparse_registry(yard):
    registry = yard.root / "registry"
    forty = {
        "Cargo.toml": manifest("forty", 'license = "MIT/Apache-2.0"'),
        "src/lib.rs": "pub const N: i32 = 40;",
        "native/COPYING": "The terms of forty.\n",
    }
    # C inside a proc-macro is compiled for the CPU that rustc runs on.
    two = {
        "Cargo.toml": manifest("two", "[lib]\nproc-macro = true"),
        "two.c": '#include <stdlib.h>\n#include <errno.h>\nint two_in_c(void) { return atoi("2"); }\n',
        "build.rs": """fn main() {
            let get = |name: &str| std::env::var(name).unwrap();
            let cc = std::env::var(format!("CC_{}", get("TARGET").replace('-', "_"))).unwrap_or("cc".into());
            let object = get("OUT_DIR") + "/two.o";
            let arguments = ["-fPIC", "-c", "two.c", "-o", &object];
            assert!(std::process::Command::new(cc).args(arguments).status().unwrap().success());
            println!("cargo:rustc-link-arg={object}");
        }""",
        "src/lib.rs": """use proc_macro::TokenStream;
            extern "C" { fn two_in_c() -> i32; }
            #[proc_macro]
            pub fn two(_: TokenStream) -> TokenStream {
                unsafe { two_in_c() }.to_string().parse().unwrap()
            }""",
    }
    files = program_project(
        'fn main() { println!("{}", forty::N + two::two!()); }', '[dependencies]\nforty = "1"\ntwo = "1"'
    )
    with served_folder(registry) as url:
        checksums = {
            "forty": publish(registry, url, "forty", forty),
            "two": publish(registry, url, "two", two),
        }
        yard.add(
            files | {"Cargo.lock": lock_file(checksums)},
            build={
                "kind": "py3-none",
                "before-all": "rustc -vV | grep -x 'host: riscv64gc-unknown-linux-gnu'",
            },
            test={"run": 'test "$(tiny)" = 42'},
        )
        yard.build(env=cargo_home(yard.root / "cargo", f'registry = "sparse+{url}/index/"'))
    (wheel,) = yard.wheels
    assert set(crates_in(wheel)) == {"forty", "rust-std"}
    assert crates_in(wheel)["forty"]["licenses"] == [{"expression": "MIT OR Apache-2.0"}]
    assert (
        members(wheel)["tiny-1.0.dist-info/licenses/crates/forty-1.0.0/native-COPYING"]
        == b"The terms of forty.\n"
    )
