"""`nox -s toolchains`: compilers and generators beyond GCC run on the host's CPU."""

import os
from pathlib import Path

import pytest

from tests.support.projects import (
    PYPROJECT,
    Yard,
    answering,
    extension_project,
    log_of,
    members,
    record_of,
    warm_cache,
)

GO_PROGRAM = """package main

import (
	"fmt"
	"runtime"

	"github.com/google/uuid"
)

func main() { fmt.Println(runtime.GOARCH, runtime.Version(), uuid.NewMD5(uuid.NameSpaceDNS, []byte("a"))) }
"""
GO_SUM = """github.com/google/uuid v1.6.0 h1:NIvaJDMOsjHA8n1jAhLSgzrAzy1Hgr+hNrb57e+94F0=
github.com/google/uuid v1.6.0/go.mod h1:TIyPZe4MgqvfeYDBFedMoGGpEw/LqOeaOT+nhxU+yHo=
"""
GO_INSTALL = """
test "$(go env GOARCH GOHOSTARCH | sort -u)" = riscv64
GOBIN=$PWD/tiny go install .
"""
GENERATORS = """
printf '%%%%\\nall: "a" all | ;\\n' >g.y && bison g.y
printf '%%%%\\na+ ;\\n' >g.l && flex g.l
printf '%%module g\\nlong twice(char);\\n' >g.i && swig -python g.i
printf 'syntax = "proto3"; message M { int64 n = 1; }' >g.proto && protoc --cpp_out=. g.proto
echo 'eval(2**31) sinclude(no)' | m4
perl -MConfig -MPOSIX -MErrno -MList::Util=sum -Mlib=. -e 'print "@Config{archname, longdblkind} ", sum(1, 2)'
printf 'AC_INIT([g], [1])\\nAC_PROG_CC\\nAC_OUTPUT\\n' >configure.ac && autoconf
sha256sum g.tab.c lex.yy.c g_wrap.c g.pb.cc configure
"""
ZIG_BUILD = """
pub fn build(b: *@import("std").Build) void {
    const module = b.createModule(.{ .target = b.standardTargetOptions(.{}), .link_libc = true });
    module.addCSourceFile(.{ .file = b.path("main.c") });
    b.installArtifact(b.addExecutable(.{ .name = "main", .root_module = module }));
}
"""
FORTRAN = "subroutine twice(x)\n  real(8), intent(inout) :: x\n  x = 2 * x\nend subroutine\n"


@pytest.fixture
def yard(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    return Yard(tmp_path)


def emulated(wheel):
    return record_of(wheel)["emulated"]["programs"]


def binaries(wheel):
    return {name: content for name, content in members(wheel).items() if content.startswith(b"\x7fELF")}


def add_go_project(yard, release="1.21", go_sum=GO_SUM, expected="go1.24"):
    pyproject = PYPROJECT.format(name="tiny", requires=["setuptools"], dependencies=[])
    files = {
        "pyproject.toml": pyproject + '[tool.setuptools]\npackages = ["tiny"]\npackage-data.tiny = ["*"]\n',
        "tiny/__init__.py": "",
        "LICENSE": "Do as you like.\n",
        "main.go": GO_PROGRAM,
        "go.mod": f"module example.test/tiny\n\ngo {release}\n\nrequire github.com/google/uuid v1.6.0\n",
        "go.sum": go_sum,
    }
    run = f"$VIRTUAL_ENV/lib/*/site-packages/tiny/tiny | grep '^riscv64 {expected}.* 4c104dd0-4821-30d5'"
    yard.add(files, build={"kind": "py3-none", "before-each": GO_INSTALL}, test={"run": run})


def test_porting_finds_that_go_is_needed_and_its_modules_come_with_their_licences(yard):
    add_go_project(yard)
    yard.run("port", "tiny", "--write")
    assert "go: auto" in (yard.root / "recipes/tiny.yaml").read_text()
    (wheel,) = yard.wheels
    texts = {name.partition("licenses/go/")[2]: text for name, text in members(wheel).items()}
    assert b"Google Inc" in texts["github.com/google/uuid@v1.6.0/LICENSE"]
    assert [each["package"] for each in record_of(wheel)["bundled"]] == ["go-std", "github.com/google/uuid"]
    assert not {"go", "compile", "link"} & emulated(wheel).keys()


def test_a_go_mod_that_needs_a_newer_go_than_debians_gets_upstreams(yard):
    add_go_project(yard, release="1.27.3", expected="go1.27.3")
    assert "upstream's Go 1.27.3" in yard.run("port", "tiny").err


def test_a_module_that_differs_from_go_sum_is_refused(yard):
    add_go_project(yard, go_sum=GO_SUM.replace("NIvaJ", "AAAAA"))
    assert "checksum mismatch" in yard.run("port", "tiny", expect=1).err


def test_a_real_go_package_from_its_bare_name(yard):
    yard.build("starlark-go==1.0.1", "--image=debian", "--python=cp313", "--tests=smoke")
    code = "from starlark_go import Starlark; print(Starlark().eval('sorted([6 * 7, 1])'))"
    assert "[1, 42]" in yard.run("test", yard.wheels[0], "--", "python", "-c", code).out


def test_zig_runs_on_the_hosts_cpu_and_compiles_for_rv64gc(yard):
    files = extension_project(requires=["setuptools-zig", "ziglang<0.16"], setup="build_zig=True")
    yard.add(files, test=answering(42))
    yard.build()
    assert not any(name.startswith("zig") for name in emulated(yard.wheels[0]))


def test_zig_build_gets_the_target_and_runs_on_the_hosts_cpu(yard):
    files = extension_project(requires=["ziglang>=0.15,<0.16"])
    files |= {"build.zig": ZIG_BUILD, "main.c": "int main(void) { return __riscv_xlen - 64; }\n"}
    yard.add(files, build={"before-each": "python -m ziglang build && zig-out/bin/main"})
    assert "tried again" not in log_of(yard.build().json["jobs"][0])
    assert not any(name.startswith(("zig", "build")) for name in emulated(yard.wheels[0]))


def test_clang_and_lld_give_the_emulated_bytes_and_use_the_compiler_cache(yard):
    files = extension_project(language="cpp", top="#include <string>", answer='std::stol("42")')
    env = {"CC": "clang", "CXX": "clang++", "LDFLAGS": "-fuse-ld=lld"}
    yard.add(files, env=env, system_packages={"apt": ["clang", "lld"]}, test=answering(42))
    yard.build()
    assert not any("clang" in name or "lld" in name for name in emulated(yard.wheels[0]))
    assert record_of(yard.wheels[0])["cache"]["compiler_misses"] == 1
    (fast,) = binaries(yard.wheels[0]).values()
    assert b"Linker: Debian LLD" in fast
    yard.build("tiny", "--accel=off")
    assert list(binaries(yard.wheels[0]).values()) == [fast]


def test_code_that_thinlto_has_generated_is_not_generated_again(yard):
    flags = {"CFLAGS": "-flto=thin", "LDFLAGS": "-flto=thin -fuse-ld=lld"}
    yard.add(env={"CC": "clang", **flags}, system_packages={"apt": ["clang", "lld"]}, test=answering(42))
    yard.build()
    cache = Path(os.environ["RVWHEELS_CACHE"])
    kept = {path: path.stat().st_ino for path in cache.glob("ccache/*/thinlto/llvmcache-*")}
    first = binaries(yard.wheels[0])
    yard.build("tiny", "--force")
    assert kept and kept == {path: path.stat().st_ino for path in cache.glob("ccache/*/thinlto/llvmcache-*")}
    assert binaries(yard.wheels[0]) == first


def test_generators_write_what_they_write_emulated(yard):
    kinds = 'for name in bison flex m4 perl protoc swig; do file -bL "$(command -v $name)"; done\n'
    script = f"mkdir /tmp/g; cd /tmp/g\n{kinds}echo BEGIN\n{GENERATORS}\necho END"
    packages = {"apt": ["bison", "flex", "protobuf-compiler", "swig"]}
    yard.add(build={"before-each": script}, system_packages=packages)
    fast, slow = (
        log_of(yard.build("tiny", accel).json["jobs"][0]) for accel in ("--accel=auto", "--accel=off")
    )
    assert (fast.count("UCB RISC-V"), slow.count("UCB RISC-V")) == (0, 6)
    written = [log.partition("BEGIN")[2].partition("END")[0] for log in (fast, slow)]
    assert "riscv64-linux-gnu" in written[0] and written[0] == written[1]


def test_mypyc_runs_on_the_twin_also_in_a_setup_script_that_the_backend_starts(yard):
    pyproject = PYPROJECT.format(name="tiny", requires=["hatchling", "hatch-mypyc"], dependencies=[])
    pyproject = pyproject.replace("setuptools.build_meta", "hatchling.build")
    files = {
        "pyproject.toml": pyproject + "[tool.hatch.build.targets.wheel.hooks.mypyc]\n",
        "tiny/__init__.py": "def answer() -> int:\n    return 42\n",
        "LICENSE": "Do as you like.\n",
    }
    yard.add(files, test=answering(42))
    assert "starts again" not in yard.build().err
    assert binaries(yard.wheels[0]) and emulated(yard.wheels[0]).get("python", 0) < 2


def test_cffi_writes_its_module_on_the_twin_and_may_not_load_a_library_there(yard):
    builder = 'import cffi\nffi = cffi.FFI()\nffi.cdef("int answer(void);")\n'
    builder += 'ffi.set_source("tiny", "int answer(void) { return __riscv_xlen; }")\n'
    files = extension_project(requires=["cffi"], dependencies=["cffi"])
    files["setup.py"] = 'import setuptools; setuptools.setup(py_modules=[], cffi_modules=["made.py:ffi"])'
    test = {"run": "python -c 'import tiny; assert tiny.lib.answer() == 64'"}
    yard.add(files | {"made.py": builder}, test=test)
    assert "starts again" not in yard.build("tiny", "--tests=smoke").err
    yard.add(files | {"made.py": builder + 'ffi.dlopen("z")\n'}, test=test)
    assert "starts again" in yard.build().err


@pytest.mark.timeout(3600)  # it compiles NumPy
def test_numpy_tells_its_headers_and_runs_f2py_on_the_hosts_cpu_but_computes_on_riscv64(yard):
    files = extension_project(
        top="#include <numpy/npy_common.h>",
        answer="NPY_SIZEOF_LONGDOUBLE",
        extension="include_dirs=[numpy.get_include()]",
        requires=["numpy"],
    )
    files |= {"setup.py": f"import numpy\n{files['setup.py']}", "twice.f90": FORTRAN}
    f2py = "f2py twice.f90 -m one; python -m numpy.f2py twice.f90 -m one --build-dir slow\n"
    f2py += "diff <(grep -v -i date onemodule.c) <(grep -v -i date slow/onemodule.c)"
    yard.add(files, build={"before-each": f2py}, test=answering(16))
    log = log_of(yard.build("tiny", "--tests=smoke").json["jobs"][0])
    assert "starts again" not in log and "stays emulated" not in log

    files["setup.py"] += "assert numpy.finfo(numpy.longdouble).nmant == 112\n"
    yard.add(files)
    assert "the build uses numpy.finfo" in log_of(yard.build("tiny", "--tests=smoke").json["jobs"][0])
