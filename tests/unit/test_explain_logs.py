"""Which line of a log is blamed. Tools that run on a test machine are in test_explain_tools.py."""

import gzip
import tracemalloc

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from builder.diagnosis.explain import explain_lines, explain_log
from builder.diagnosis.log import BLOCK
from builder.diagnosis.signatures import known_failures
from builder.recipe.model import Fields
from tests.support.cli import rvwheels

HEADER = "src/a.c:1:10: fatal error: openssl/ssl.h: No such file or directory"
SYNTAX = "src/b.c:7:3: error: expected ';' before 'return'"
MAKE = "make[1]: *** [Makefile:9: b.o] Error 1"
OWN = "rvwheels: error: "

# Step, cause, and the log's lines. Every signature needs one, which shows that a trigger finds it.
EXAMPLES = [
    (
        "image",
        "no-such-package",
        "No match for argument: hdf5-devel\nError: Unable to find a match: hdf5-devel",
    ),
    ("build", "timeout", f"{HEADER}\n{OWN}timed out after 45m (limits.timeout)"),
    (
        None,
        "timeout",
        "##[error]The job running on runner X has exceeded the maximum execution time of 360 minutes.",
    ),
    ("build", "out-of-memory", f"{OWN}out of memory"),
    ("build", "out-of-memory", "g++: fatal error: Killed signal terminated program cc1plus"),
    ("build", "out-of-memory", f"{OWN}build exited with code 137"),
    (None, "out-of-memory", "##[error]Process completed with exit code 137."),
    ("build", "pure-python-fallback", f"{OWN}the build fell back to pure Python"),
    (
        "build",
        "extension-left-out",
        f"{OWN}an extension failed to compile, and the build went on without it: demo._x; cure the error",
    ),
    (
        "test",
        "suite-failed",
        "OSError: No space left on device\nthe suite on cp313: 1 passed, 1 failed, 1 excused, 0 not run\n"
        f"{OWN}the suite fails on riscv64 in 1 test that upstream's wheel passes",
    ),
    ("test", "unloadable-library", f"{OWN}demo/plugin.so has an undefined symbol: nowhere"),
    ("test", "missing-libatomic", f"{OWN}demo/plugin.so has an undefined symbol: __atomic_load_16"),
    ("test", "native-crash", "qemu: uncaught target signal 11 (Segmentation fault) - core dumped"),
    ("test", "crashes-at-start", f"{OWN}bin/tool crashes at start: Segmentation fault"),
    ("test", "illegal-instruction", f"{OWN}bin/tool crashes at start: Illegal instruction"),
    ("test", "source-tree-imported", f"{OWN}the tests imported a from a.py, not from the installed wheel"),
    ("test", "image-only-library", f"{OWN}demo._x loads libssl.so.3, which only the image provides"),
    ("audit", "audit", f"{OWN}the audit found errors"),
    (
        "licenses",
        "unlicensed-library",
        f"{OWN}the bundled library libz-1a2b.so.1 (/x/libz.so.1) has no licence text: why",
    ),
    ("licenses", "license-file-missing", f'{OWN}licenses.files: "L": /src/L does not exist after the build'),
    ("fetch", "hash-mismatch", f"{OWN}https://example.org/a.tar.gz does not have the pinned sha256"),
    ("patch", "patch-failed", f"{OWN}patches/demo/1.0/01-fix.patch does not apply: setup.py:3"),
    ("patch", "patch-failed", f"{OWN}patches/demo/1.0/01-fix.patch is already applied in this source"),
    ("build", "wrong-version", "LookupError: setuptools-scm was unable to detect version for /project."),
    ("build", "wrong-version", "Successfully built demo-0.1.dev1+g1a2b3c-cp313-cp313-linux_riscv64.whl"),
    (None, "wrong-version", "Created wheel for demo: filename=demo-0+unknown-cp313-cp313-linux_riscv64.whl"),
    (
        "audit",
        "wrong-version",
        f"{OWN}the audit found errors\n  record: x.whl: has the version 0.1.dev1, but the recipe says 2.0",
    ),
    ("build", "dubious-ownership", "fatal: detected dubious ownership in repository at '/project'"),
    ("rust", "service-unavailable", f"{OWN}cannot download https://example.org/a.crate: timed out"),
    ("image", "no-emulation", "exec /bin/sh: exec format error"),
    ("build", "foreign-program", "bash: ./protoc: cannot execute binary file: Exec format error"),
    ("build", "disk-full", "a.c:9:1: fatal error: error writing to /tmp/cc.s: No space left on device"),
    (None, "no-engine", "Cannot connect to the Docker daemon at unix:///run/docker.sock."),
    ("fetch", "service-unavailable", f"{OWN}cannot download https://example.org/a.tar.gz: timed out"),
    ("test", "test-needs-network", "E   socket.gaierror: [Errno -3] Temporary failure in name resolution"),
    (
        "build",
        "needs-network",
        "fatal: unable to access 'https://example.org/x/': Could not resolve host: example.org",
    ),
    ("build", "needs-network", "<urlopen error [Errno 101] Network is unreachable>"),
    (
        "build",
        "needs-network",
        "WARNING: Retrying (Retry(total=0)) after 'NewConnectionError: Failed to establish a new "
        "connection'\nERROR: No matching distribution found for cython",
    ),
    ("build", "missing-requirement", "ERROR: No matching distribution found for cython"),
    (
        "build",
        "cmake-too-new",
        "CMake Error at CMakeLists.txt:1 (cmake_minimum_required):\n  Compatibility with CMake < "
        "3.5 has been removed from CMake.",
    ),
    ("build", "old-config-guess", "configure: error: cannot guess build type; you must specify one"),
    ("build", "rust-target", "Target triple not supported by rustup: riscv64-unknown-linux-gnu"),
    ("build", "missing-rust", "error: can't find Rust compiler"),
    (
        "build",
        "abi3-free-threaded",
        "AssertionError: would build wheel with unsupported tag ('cp39', 'abi3', 'linux_riscv64')",
    ),
    ("build", "march-native", "cc1: error: '-march=native': ISA string must begin with rv32 or rv64"),
    ("build", "x86-assumed", "gcc: error: unrecognized command-line option \u2018-msse4.2\u2019"),
    ("build", "missing-header", HEADER),
    ("build", "missing-library", "/usr/bin/ld: cannot find -lffi: No such file or directory"),
    (
        "build",
        "gcc14-strict-c",
        "a.c:2:9: error: assignment from incompatible pointer type [-Wincompatible-pointer-types]",
    ),
    ("test", "missing-libatomic", "ImportError: /x/_m.so: undefined symbol: __atomic_exchange_1"),
    (
        "build",
        "relocation-truncated",
        "a.c:(.text+0x4): relocation truncated to fit: R_RISCV_JAL against `far'",
    ),
    (
        "repair",
        "too-recent-symbols",
        'auditwheel: error: cannot repair "x.whl" to "manylinux_2_39_riscv64" ABI because of the '
        "presence of too-recent versioned symbols.",
    ),
    (
        "repair",
        "library-not-on-path",
        'ValueError: Cannot repair wheel, because required library "libfoo.so.1" could not be located',
    ),
    (
        "test",
        "executable-stack",
        "ImportError: libx.so: cannot enable executable stack as shared object requires: Invalid argument",
    ),
    ("test", "illegal-instruction", f"demo._x: Illegal instruction\n{OWN}test exited with code 1"),
    ("test", "illegal-instruction", f"{OWN}test exited with code 132"),
    ("build", "missing-program", "build.sh: line 3: ninja: command not found"),
    ("test", "import-failed", f"ModuleNotFoundError: No module named 'six'\n{OWN}test exited with code 1"),
    ("build", "missing-build-requirement", "ModuleNotFoundError: No module named 'Cython'"),
    ("build", "requirement-failed", f"{OWN}the requirement cffi 2.0 was not built: build exited with code 1"),
    ("requirements", "pin-excludes-riscv64", f'{OWN}x\nrvwheels: hint: add "cmake>=4.1" to build.overrides'),
    ("build", "no-libpython", "  Could NOT find Python (missing: Python_LIBRARIES Development"),
    ("build", "no-libpython", "/usr/bin/ld: cannot find -lpython3.13: No such file or directory"),
    ("build", "missing-library", "  Could NOT find Python (missing: Development.Module NumPy)"),
    ("build", "no-riscv64-branch", 'a.h:9:2: error: #error "Your CPU is not supported"'),
    ("build", "no-riscv64-branch", "RuntimeError: Unsupported architecture: riscv64"),
    ("build", "no-riscv64-branch", "  riscv64 is not supported"),
    ("build", "no-riscv64-branch", "KeyError: 'riscv64'"),
    ("build", "needs-gpu", "OSError: CUDA_HOME environment variable is not set."),
    ("build", "setuptools-too-new", "ModuleNotFoundError: No module named 'pkg_resources'"),
    ("build", "setuptools-too-new", "ModuleNotFoundError: No module named 'distutils.msvccompiler'"),
    (
        "build",
        "python-too-new-for-pyo3",
        "error: the configured Python interpreter version (3.15) is newer than PyO3's maximum "
        "supported version (3.14)",
    ),
    ("build", "rust-too-old", "error: rustc 1.85.0 is not supported\n  jiter@0.12.0 requires rustc 1.88"),
    ("build", "rust-too-old", "error[E0658]: `let` expressions in this position are unstable"),
    ("build", "rust-too-old", "Caused by:\n  feature `edition2024` is required"),
    ("build", "rust-nightly", "error[E0554]: `#![feature]` may not be used on the stable release channel"),
    ("build", "stale-cargo-lock", "error: no matching package named `itoa` found"),
    ("build", "missing-libclang", "  Unable to find libclang: \"couldn't find any valid shared libraries"),
    ("build", "missing-library", "  Could not find directory of OpenSSL installation, and this `-sys` crate"),
    ("build", "missing-program", "  Error: Could not find `protoc`. If `protoc` is installed, try setting"),
    ("build", "compiler-crashed", "a.cpp:7:1: internal compiler error: Segmentation fault"),
    ("build", "old-assembler", "a.s:1: Error: rv64gc_zvbb: unknown prefixed ISA extension `zvbb'"),
    ("build", "vector-intrinsics", "a.c:3:5: error: unknown type name 'vfloat32m1_t'"),
    (
        "build",
        "vector-intrinsics",
        "a.c:3:5: error: implicit declaration of function 'vsetvl_e32m1' [-Wimplicit-function-declaration]",
    ),
    (
        "build",
        "removed-python-api",
        "a.c:3:5: error: implicit declaration of function 'PyUnicode_GET_SIZE'; did you mean "
        "'PyDict_GET_SIZE'? [-Wimplicit-function-declaration]",
    ),
    ("build", "removed-python-api", "a.c:9:2: error: too few arguments to function '_PyLong_AsByteArray'"),
    ("test", "removed-python-api", "ImportError: /x/_m.so: undefined symbol: PyCFunction_Call"),
    ("build", "library-too-old", 'a.h:5:2: error: #error "demo requires libfoo v2.16 or later"'),
    (
        "build",
        "unsigned-char",
        "a.cc:1:1: error: narrowing conversion of '-2' from 'int' to 'char' [-Wnarrowing]",
    ),
    ("build", "c23-keyword", "a.h:2:13: error: 'bool' cannot be defined via 'typedef'"),
    ("build", "c23-keyword", "a.h:2:16: error: cannot use keyword 'false' as enumeration constant"),
    (
        "build",
        "not-pic",
        "ld: libx.a(x.o): relocation R_RISCV_HI20 against `n' can not be used; recompile with -fPIC",
    ),
    (
        "build",
        "static-system-library",
        "ld: /usr/lib/libx.a(x.o): relocation R_RISCV_JAL against `n' can not be used; recompile with -fPIC",
    ),
    ("build", "warning-as-error", "a.c:2:7: error: unused variable 'x' [-Werror=unused-variable]"),
    ("build", "missing-perl-module", "Can't locate FindBin.pm in @INC (you may need to install it)"),
    ("build", "missing-library", "No package 'cairo' found"),
    ("build", "missing-program", "Error: pg_config executable not found."),
    (
        "test",
        "gil-enabled",
        "E   RuntimeWarning: The global interpreter lock (GIL) has been enabled to load module 'x._y', which",
    ),
    ("test", "test-failed", f"FAILED test_a.py::test_b - assert 1 == 2\n{OWN}test exited with code 1"),
]

NOISE = """\
checking for zlib.h... no
conftest.c:9:10: fatal error: ac_nonexistent.h: No such file or directory
-- Performing Test HAVE_SSE2 - Failed
-- Could NOT find OpenSSL (missing: OPENSSL_CRYPTO_LIBRARY)
/tmp/b/CMakeFiles/CMakeScratch/TryCompile-x/src.c:1:10: fatal error: immintrin.h: No such file or directory
a.c:2:9: warning: assignment from incompatible pointer type [-Wincompatible-pointer-types]
   12 |   puts("Illegal instruction");
gcc -Werror=format -c src/error.c -o error.o
+ echo 'error: cannot guess build type'
WARNING: Retrying (Retry(total=4)) after 'NewConnectionError: Temporary failure in name resolution'
make: [Makefile:3: clean] Error 1 (ignored)"""


def explained(*parts):
    return explain_lines("\n".join(parts).splitlines())


def example(step, text):
    return explained(f"==> {step}" if step else "", text)


@pytest.mark.parametrize(("step", "cause", "text"), EXAMPLES)
def test_known_failure_gets_its_cause_and_a_valid_recipe_fix(step, cause, text):
    explanation = example(step, text)
    assert (explanation.cause, explanation.step) == (cause, step)
    assert explanation.infrastructure == (
        cause in ("no-emulation", "disk-full", "no-engine", "service-unavailable", "compiler-crashed")
    )
    Fields.model_validate(yaml.safe_load(explanation.fix.partition("\n")[2]) or {})


def test_every_signature_has_an_example_and_a_row_in_the_manual(request):
    known = {signature.id for signature in known_failures().signatures} - {"unknown"}
    assert known == {cause for _, cause, _ in EXAMPLES}
    page = (request.config.rootpath / "docs/reference/failures.md").read_text()
    assert [cause for cause in known if f"`{cause}`" not in page] == []


def test_missing_header_names_its_package_only_where_known():
    assert "system-packages: {dnf: [openssl-devel], apt: [libssl-dev]}" in explained(HEADER).fix
    assert "apt-file search odd.h" in explained(HEADER.replace("openssl/ssl.h", "odd.h")).fix


def test_noise_is_never_blamed():
    assert "no line" in explained(NOISE).summary
    explanation = explained(NOISE, "", "", "", SYNTAX, MAKE, f"{OWN}build exited with code 2")
    assert (explanation.cause, explanation.excerpt[3]) == ("unknown", SYNTAX)


@pytest.mark.parametrize(
    "went_on", ["==> build", "building 'demo._x' extension", "-- Configuring done (1.0s)"]
)
def test_error_that_the_build_survived_is_not_blamed(went_on):
    assert explained(HEADER, went_on, SYNTAX, MAKE).cause == "unknown"


def test_first_error_wins_over_what_follows_from_it():
    assert explained(HEADER, MAKE, "-- Configuring done", "ld: cannot find -lz").cause == "missing-header"
    assert explained(SYNTAX, MAKE, "ld: cannot find -ldemo").cause == "unknown"
    assert explained(SYNTAX, MAKE, f"{OWN}out of memory").cause == "out-of-memory"


def test_fallback_shows_the_error_that_the_project_passed_over():
    between = ["Successfully built demo-1-py3-none-any.whl", *["..."] * 20]
    explanation = explained("==> build", HEADER, *between, f"{OWN}the build fell back to pure Python")
    assert HEADER in explanation.excerpt
    assert "libssl-dev" in explanation.fix


@pytest.mark.parametrize(
    "prefix", ["2026-01-02T03:04:05.1234567Z ", "linux\tBuild\t2026-01-02T03:04:05.1234567Z "]
)
def test_actions_log_with_colours_and_timestamps_is_read_up_to_its_failure(tmp_path, prefix):
    lines = [
        "##[group]Run pypa/cibuildwheel@v4",
        "##[group]Building wheel...",
        "  \x1b[01m\x1b[Ka.c:1:10:\x1b[m\x1b[K \x1b[01;31m\x1b[Kfatal error: \x1b[m\x1b[Kffi.h: No "
        "such file or directory",
        "##[error]cibuildwheel: Command ['python', '-m', 'build'] failed with code 1.",
        "##[error]Process completed with exit code 1.",
        "Post job cleanup.",
        "fatal: detected dubious ownership in repository",
    ]
    (tmp_path / "log").write_text("\ufeff" + "".join(f"{prefix}{line}\r\n" for line in lines))
    explanation = explain_log(tmp_path / "log")
    assert (explanation.cause, explanation.step) == ("missing-header", "build")
    assert explanation.excerpt[:3] == (
        *lines[:2],
        "  a.c:1:10: fatal error: ffi.h: No such file or directory",
    )


def test_own_step_outranks_those_of_cibuildwheel_inside_it():
    assert explained("==> build", "Running before_all...", HEADER).step == "build"


@pytest.mark.parametrize("shift", range(-100, 20, 17))
def test_excerpt_is_the_same_across_the_edge_of_a_block(shift):
    wanted = ("one", "two", "three", HEADER, "1", "2", "3", "4", "5")
    assert explain_lines(["x" * (BLOCK + shift), *wanted, "6"]).excerpt == wanted


def test_huge_line_of_invalid_bytes_is_read_in_little_memory(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.writelines([b"\xff\0 x" * (BLOCK // 4)] * 12 + [b" " + HEADER.encode() + b" " + b"y" * BLOCK])
    known_failures()
    tracemalloc.start()
    explanation = explain_log(tmp_path / "log")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert explanation.cause == "missing-header"
    assert any("openssl/ssl.h" in line for line in explanation.excerpt)
    assert max(map(len, explanation.excerpt)) < 400
    assert peak < 16 * BLOCK


@given(st.lists(st.text() | st.sampled_from([HEADER, MAKE, "==> test", "\x1b[", OWN, "\r", "\ud800"])))
def test_any_text_gives_a_short_printable_excerpt(lines):
    excerpt = explain_lines(lines).excerpt
    assert len(excerpt) <= 9
    assert not set("".join(excerpt)) & set("\x1b\r\n\0")


def test_command_reads_a_gzipped_log_and_names_it(tmp_path):
    (tmp_path / "job.log.gz").write_bytes(gzip.compress(f"==> build\n{HEADER}\n".encode()))
    outcome = rvwheels("explain", "job.log.gz", "--json", cwd=tmp_path)
    assert (outcome.json["cause"], outcome.json["step"]) == ("missing-header", "build")
    assert outcome.err.endswith("log: job.log.gz\n")
    assert "gone.log: cannot read" in rvwheels("explain", "gone.log", cwd=tmp_path, expect=2).err


def test_a_compiler_error_is_blamed_for_a_pure_wheel_only_where_there_was_one():
    fell_back = f"{OWN}the build fell back to pure Python: a-1-py3-none-any.whl holds no riscv64 code"
    assert "no compiler error" in explained("==> build", fell_back).fix
    assert "fix this error" in explained("==> build", "a.c:1:2: error: odd", fell_back).fix


FAILED_CURL = "curl: (6) Could not resolve host: install.example.org"


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ("a.c:1:10: fatal error: yaml.h: No such file or directory", "missing-header"),
        ("a.c:3:1: error: expected declaration", "unknown"),
        ("ValueError: the table is too short", "unknown"),
        ("tar: Error is not recoverable: exiting now", "needs-network"),
        ("subprocess.CalledProcessError: Command 'curl' returned non-zero exit status 6.", "needs-network"),
    ],
)
def test_a_failed_curl_is_blamed_only_if_no_real_error_follows(later, cause):
    found = explain_lines(
        ["==> build", FAILED_CURL, *["working"] * 20, later, "rvwheels: error: build exited with code 1"]
    )
    assert found.cause == cause
    assert (FAILED_CURL if cause == "needs-network" else later) in found.excerpt
