"""Signatures against what the tools really print."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from builder.diagnosis.explain import explain_lines
from tests.support.audit_wheels import FUNCTION, MAIN, MODULE, compiled, packed

CC = "riscv64-linux-gnu-gcc -fdiagnostics-color=always"
SYSROOT = "$(dirname $(riscv64-linux-gnu-gcc -print-file-name=libc.so.6))/.."
QEMU = f'qemu-riscv64-static -cpu sifive-u54 -L "{SYSROOT}"'
ATOMIC = "__int128 x; int main(void) { return __atomic_exchange_n(&x, 1, 5); }"
CMAKE = "cmake_minimum_required(VERSION {})\nproject(demo NONE)\n"


def explained_run(folder, script, step="build"):
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=folder,
        env=os.environ | {"LC_ALL": "C.UTF-8", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode, done.stdout
    ending = f"rvwheels: error: {step} exited with code 1"
    return explain_lines([f"==> {step}", *done.stdout.splitlines(), ending])


@pytest.mark.parametrize(
    ("cause", "source", "script", "shown"),
    [
        ("march-native", MAIN, f"{CC} -march=native a.c", "-march=native"),
        ("x86-assumed", MAIN, f"{CC} -msse4.2 a.c", "-msse4.2"),
        ("x86-assumed", "#include <immintrin.h>", f"{CC} a.c", "immintrin.h"),
        ("missing-header", "#include <openssl/ssl.h>", f"{CC} -nostdinc -I. a.c", "libssl-dev"),
        ("missing-library", MAIN, f"{CC} a.c -lyaml", "libyaml-dev"),
        (
            "warning-as-error",
            "void f(void) { int x; }",
            f"{CC} -Wall -Werror -c a.c",
            "-Wno-error=unused-variable",
        ),
        ("no-riscv64-branch", "#error Please port this to your architecture", f"{CC} -c a.c", "patch"),
        ("vector-intrinsics", "vint8m1_t x;", f"{CC} -c a.c", "vint8m1_t"),
        ("old-assembler", '.attribute arch, "rv64gc_zfuture"\n', f"{CC} -x assembler -c a.c", "zfuture"),
        ("c23-keyword", "typedef unsigned bool;", f"{CC} -include stdbool.h -c a.c", "-std=gnu17"),
        (
            "not-pic",
            "int n; int f(void) { return n; }",
            f"{CC} -fno-pic -c a.c; ar rc liba.a a.o; {CC} -shared -Wl,-u,f liba.a",
            "-fPIC",
        ),
        ("missing-perl-module", "", "perl -MNo::Such -e 1", "No/Such.pm"),
        ("missing-libatomic", ATOMIC, f"{CC} a.c", "-latomic"),
        (
            "missing-libatomic",
            ATOMIC,
            f"{CC} -shared -fPIC a.c -o liba.so; echo '{MAIN}' > b.c; {CC} b.c "
            f"-Wl,--no-as-needed,--allow-shlib-undefined ./liba.so; LD_BIND_NOW=1 {QEMU} a.out",
            "undefined symbol",
        ),
        (
            "gcc14-strict-c",
            "long x; int *p = &x;",
            f"{CC} -Werror=incompatible-pointer-types -c a.c",
            "-Wno-error=incompatible-pointer-types",
        ),
        (
            "relocation-truncated",
            ".globl main, far\nmain: jal far\n.space 0x200000\nfar: ret\n",
            f"{CC} -x assembler a.c",
            "R_RISCV_JAL",
        ),
        (
            "out-of-memory",
            "#!/bin/sh\nkill -9 $$",
            f"install a.c cc1; echo > b.c; {CC} -B. b.c",
            "Killed signal",
        ),
        (
            "illegal-instruction",
            'int main(void) { __asm__(".word 0x20b56533"); }',
            f"{CC} a.c; ulimit -c 0; {QEMU} a.out; true",
            "Illegal instruction",
        ),
        ("foreign-program", "\x7fELF\0\0\0\0", "chmod +x a.c; ./a.c", "cannot execute"),
        ("disk-full", MAIN, "cp a.c /dev/full", "No space"),
        ("missing-program", "", "PATH=/none; ninja", "ninja-build"),
        (
            "cmake-too-new",
            CMAKE.format("2.8"),
            "mv a.c CMakeLists.txt; cmake .",
            "CMAKE_POLICY_VERSION_MINIMUM",
        ),
        (
            "missing-library",
            CMAKE.format("3.20") + "find_package(BZip2)\nfind_package(ZLIB REQUIRED)",
            "mv a.c CMakeLists.txt; cmake . -DCMAKE_FIND_ROOT_PATH=/none "
            "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY",
            "zlib1g-dev",
        ),
        (
            "patch-failed",
            "--- a/b\n+++ b/b\n@@ -1 +1 @@\n-old\n+new\n",
            "echo other > b; git apply a.c",
            "does not apply",
        ),
        (
            "dubious-ownership",
            "",
            "git init -q; GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 "
            "GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status",
            "safe.directory",
        ),
        ("missing-requirement", "", "python -m pip --isolated download --no-index demo", "release of demo"),
        ("missing-build-requirement", "import not_installed", "python a.c", "requires: [not_installed]"),
        ("unknown", "int f(void) { int *p = 1.5; }", f"{CC} -Wall -c a.c", "incompatible types"),
    ],
)
def test_real_output_is_explained(tmp_path, cause, source, script, shown):
    (tmp_path / "a.c").write_text(source)
    explanation = explained_run(tmp_path, script)
    assert explanation.cause == cause, explanation
    assert shown in "\n".join(explanation.lines())


@pytest.mark.parametrize(
    ("cause", "source", "script"),
    [
        ("import-failed", "from os import nothing", "python"),
        ("test-failed", "def test(): assert 1 == 2", "pytest"),
    ],
)
def test_real_test_failure_is_explained(tmp_path, cause, source, script):
    (tmp_path / "test_a.py").write_text(source)
    explanation = explained_run(tmp_path, f"{script} test_a.py", step="test")
    assert explanation.cause == cause
    assert any(source in line for line in explanation.excerpt[:4])


def test_real_auditwheel_refusal_is_explained(tmp_path):
    library = compiled(tmp_path / "libanswer.so", FUNCTION, "-Wl,-soname,libanswer.so")
    source = '#include <stdio.h>\nint answer(void); int f(void) { return answer() + puts("x"); }'
    wheel = packed(
        tmp_path, {MODULE: compiled(tmp_path / "m.so", source, library)}, tag="cp313-cp313-linux_riscv64"
    )
    explanation = explained_run(tmp_path, f"auditwheel repair {wheel}", step="repair")
    assert explanation.cause == "library-not-on-path"
    assert "libanswer.so" in explanation.summary


def test_real_refusal_of_new_symbols_is_explained(tmp_path):
    """With the host's compiler: auditwheel accepts a --plat only for the host's architecture."""
    (tmp_path / "a.c").write_text('#include <dlfcn.h>\nvoid *f(void) { return dlopen("", 1); }')
    subprocess.run(["gcc", "-shared", "-fPIC", "a.c", "-o", "m.so"], cwd=tmp_path, check=True)
    machine = os.uname().machine
    wheel = packed(tmp_path, {"demo/m.so": tmp_path / "m.so"}, tag=f"cp313-cp313-linux_{machine}")
    explanation = explained_run(
        tmp_path, f"auditwheel repair --plat manylinux_2_31_{machine} {wheel}", "repair"
    )
    assert explanation.cause == "too-recent-symbols"


def test_suggested_flags_link_libatomic_even_ahead_of_the_objects(tmp_path):
    (tmp_path / "a.c").write_text(ATOMIC)
    recipe = yaml.safe_load(explained_run(tmp_path, f"{CC} a.c").fix.partition("\n")[2])
    command = f"{CC} -Wl,--as-needed {recipe['env']['LDFLAGS']} a.c"
    assert subprocess.run(command.split(), cwd=tmp_path).returncode == 0
