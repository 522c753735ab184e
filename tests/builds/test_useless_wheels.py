"""Wheels that import cleanly and are still of no use. Each is refused, or put right by porting."""

import pytest

from tests.support.audit_wheels import packed
from tests.support.projects import extension_project, members, record_of
from tests.support.upstream import FolderIndex, write_files

TARGET = ("--image", "debian", "--python", "cp313", "--json")
X86 = "cp313-cp313-manylinux_2_28_x86_64"
SUITE = """
import os, rvwsuite
def test_sound(): pass
def test_answer(): assert rvwsuite.answer() == -1
def test_fails_everywhere(): assert False
def test_fails_the_first_time():
    is_first = os.uname().machine == "riscv64" and not os.path.exists("/tmp/was-here")
    open("/tmp/was-here", "w").close()
    assert not is_first
"""
COUNT_BITS = (
    '({ long n = 255; __asm__(".option push\\n.option arch,+zbb\\ncpop %0,%0\\n.option pop" : "+r"(n)); n; })'
)


@pytest.fixture
def index(yard, monkeypatch):
    index = FolderIndex(yard.root / "index")
    monkeypatch.setenv("RVWHEELS_EXTRA_INDEXES", index.url)
    return index


def with_upstream(yard, index, ours, theirs, **fields):
    """A recipe for an sdist. Upstream's wheel is in Python, and so needs no compiler for the host."""
    pin = index.add_sdist("rvwsuite", "1.0", ours)
    wheel = packed(yard.root, theirs, tag=X86, project="rvwsuite")
    index.add("rvwsuite", wheel.name, wheel.read_bytes())
    yard.add({}, "rvwsuite", source={}, versions={"1.0": {"sha256": pin}}, **fields)


def test_a_bare_name_runs_the_suite_and_porting_makes_the_answers_agree(yard, index):
    # With a library, which the wheel that is built to judge ours does not bundle.
    uses_yaml = {
        "top": "#include <yaml.h>",
        "on_import": "yaml_get_version_string();",
        "extension": "libraries=['yaml']",
    }
    files = extension_project("rvwsuite", answer="(char) 255", **uses_yaml) | {"tests/test_it.py": SUITE}
    index.add_sdist("rvwsuite", "1.0", files)
    outcome = yard.run("port", "rvwsuite", *TARGET)
    assert "upstream has no wheel for cp313" in outcome.err
    recipe = (yard.root / "recipes/rvwsuite.yaml").read_text()
    assert "suite: true  # the source has tests" in recipe and "-fsigned-char" in recipe
    record = record_of(yard.wheels[0])
    suite = record["tested"][0]["suite"]
    assert (suite["passed"], suite["failed"], suite["not_run"]) == (2, 0, 0)
    assert suite["excuses"] == {
        "tests/test_it.py::test_fails_everywhere": "it fails on upstream's wheel too",
        "tests/test_it.py::test_fails_the_first_time": "it passes when it is run again",
    }
    assert record["comparison"]["not_compared"]
    assert yard.run("build", "rvwsuite", "--tests=smoke", *TARGET).json["jobs"][0]["status"] == "cached"


def test_a_wrong_answer_a_crash_and_a_hang_fail_the_wheel_but_slowness_does_not(yard, index):
    top = 'static long ask(void) { char c; switch (atoi(getenv("CASE"))) {'
    top += "case 0: return (char) 255; case 1: return *(volatile long *) 8;"
    top += "default: while ((c = getchar()) != EOF) sleep(1); return c; } }"
    tests = """
import os, time, pytest, rvwsuite
def test_sound(): pass
@pytest.mark.parametrize("case", "012")
def test_answer(case):
    os.environ["CASE"] = case
    assert rvwsuite.answer() == -1
def test_slow(): time.sleep(99 if os.uname().machine == "riscv64" else 0.5)
"""
    ours = extension_project("rvwsuite", top=top, answer="ask()") | {"tests/test_it.py": tests}
    with_upstream(
        yard,
        index,
        ours,
        {"rvwsuite/__init__.py": "def answer(): return -1"},
        test={"suite": True, "suite-timeout": "50s"},
        audit={"allow": {"upstream-data": {"rvwsuite/__init__.py": "ours is a native module"}}},
    )
    (job,) = yard.build("rvwsuite", "--tests", "smoke").json["jobs"]
    assert record_of(yard.wheels[0])["tested"][0]["level"] == "smoke"

    (job,) = yard.build("rvwsuite", expect=1).json["jobs"]
    assert "the suite fails on riscv64 in 3 tests that upstream's wheel passes" in job["reason"]
    assert "assert 255 == -1" in job["reason"] and "on upstream's wheel it passed" in job["reason"]
    assert "test_answer[1] crashed, with this native backtrace:\n  #0 answer" in job["reason"]
    assert yard.wheels == []


def test_a_test_requirement_with_no_wheel_for_the_host_is_built_for_the_judge(yard, index):
    index.add_sdist("rvwhelper", "1.0", extension_project("rvwhelper", answer="7"))
    for_riscv64 = packed(yard.root, {"rvwhelper/__init__.py": "def answer(): return 7"}, project="rvwhelper")
    index.add("rvwhelper", for_riscv64.name, for_riscv64.read_bytes())
    tests = """
import rvwhelper
def test_sound(): assert rvwhelper.answer() == 7
def test_fails_everywhere(): assert rvwhelper.answer() == 8
"""
    with_upstream(
        yard,
        index,
        extension_project("rvwsuite") | {"tests/test_it.py": tests},
        {},
        test={"suite": True, "requires": ["rvwhelper"]},
        audit={"allow": {"upstream-data": {"rvwsuite/__init__.py": "ours is a native module"}}},
    )
    assert "rvwhelper 1.0 has no wheel for cp313 on" in yard.build("rvwsuite").err
    assert record_of(yard.wheels[0])["tested"][0]["suite"]["excuses"] == {
        "tests/test_it.py::test_fails_everywhere": "it fails on upstream's wheel too"
    }


def test_a_suite_gives_up_on_a_requirement_that_keeps_conflicting(yard, index):
    for name, releases in (("rvwnear", 5), ("rvwfar", 150)):
        for version in range(releases):
            needs = "Requires-Dist: tiny>=2\n" if version else ""
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
            files = {f"{name}-{version}.dist-info/METADATA": metadata}
            wheel = packed(yard.root, files, tag="py3-none-any", project=name, version=str(version))
            index.add(name, wheel.name, wheel.read_bytes())
    own = {
        "tests/test_it.py": "def test_it(): import rvwnear\n",
        "requirements-test.txt": "rvwfar\nrvwnear\n",
    }
    yard.add(extension_project() | own, test={"suite": True})
    yard.build()
    (tested,) = record_of(yard.wheels[0])["tested"]
    assert tested["suite"]["passed"] == 1
    assert tested["notes"] == ["the suite ran without rvwfar, for want of a riscv64 wheel that fits"]


def test_the_tests_of_a_namespace_package_run_beside_the_others(yard):
    files = extension_project(answer="6", setup="package_dir={'': 'lib'}, packages=['plain', 'space.inner']")
    for package in ("plain", "space/inner", "unshipped"):
        files[f"lib/{package}/__init__.py"] = files[f"lib/{package}/tests/__init__.py"] = ""
        files[f"lib/{package}/tests/test_it.py"] = "import tiny\ndef test_it(): assert tiny.answer() == 6\n"
    yard.add(files, test={"suite": True})
    yard.build()
    (tested,) = record_of(yard.wheels[0])["tested"]
    assert (tested["suite"]["passed"], tested["suite"]["excused"], tested["notes"]) == (3, 0, [])


def test_a_file_that_upstream_ships_must_be_there_every_time(yard, index):
    with_upstream(yard, index, extension_project("rvwsuite"), {"rvwsuite/proj.db": ""})
    for _ in range(2):
        (job,) = yard.build("rvwsuite", expect=1).json["jobs"]
        assert "upstream-data" in job["reason"] and "rvwsuite/proj.db" in job["reason"]


def test_a_platform_wheel_without_native_code_is_pure(yard, index):
    files = {
        "setup.py": "from setuptools import setup; setup(name='rvwsuite', version='1.0', license_files=[])"
    }
    with_upstream(yard, index, files | {"rvwsuite/__init__.py": "", "COPYING": "ours"}, {})
    yard.build("rvwsuite")
    (wheel,) = yard.wheels
    assert wheel.name == "rvwsuite-1.0-py3-none-manylinux_2_39_riscv64.whl"
    assert members(wheel)["rvwsuite-1.0.dist-info/licenses/COPYING"] == b"ours"


def test_a_library_is_not_parted_from_its_data(yard, index):
    top = "#include <alsa/asoundlib.h>\nstatic snd_pcm_t *pcm;"
    answer = 'snd_pcm_open(&pcm, "null", SND_PCM_STREAM_PLAYBACK, 0)'
    files = extension_project(top=top, answer=answer, extension="libraries=['asound']")
    script = "python -c 'import tiny; assert tiny.answer() == 0'"
    yard.add(files, system_packages={"apt": ["libasound2-dev"]}, test={"run": script})
    (job,) = yard.build(expect=1).json["jobs"]
    assert "library-data" in job["reason"] and "/usr/share/alsa" in job["reason"]
    assert "libasound.so*" in yard.run("port", "tiny", "--json").json["packages"][0]["edit"]
    assert "needs libasound.so.2" in record_of(yard.wheels[0])["tested"][0]["notes"][0]


def test_a_tls_library_that_is_asked_for_the_systems_certificates_is_not_bundled(yard):
    answer = "SSL_CTX_set_default_verify_paths(SSL_CTX_new(TLS_method()))"
    files = extension_project(top="#include <openssl/ssl.h>", answer=answer, extension="libraries=['ssl']")
    yard.add(files, system_packages={"apt": ["libssl-dev"]})
    (job,) = yard.build(expect=1).json["jobs"]
    assert "library-data" in job["reason"] and "/usr/lib/ssl/certs" in job["reason"]


def test_a_build_sees_the_cpu_of_the_tests(yard):
    write_files(yard.root, {"src/tiny/probe.c": f"int main(void) {{ return {COUNT_BITS} != 8; }}"})
    probes = "gcc probe.c -o probe\nif ./probe; then exit 1; fi\ngrep -x 'isa.*: rv64imafdc' /proc/cpuinfo"
    yard.add(build={"before-each": probes}, test={"env": {"QEMU_CPU": "rv64"}})
    yard.build()
    assert [test["cpu"] for test in record_of(yard.wheels[0])["tested"]] == ["sifive-u54", "rv64"]


@pytest.mark.parametrize("is_chosen", [True, False])
def test_code_beyond_rv64gc_passes_only_if_it_is_chosen_at_run_time(yard, is_chosen):
    top = "#include <setjmp.h>\n#include <signal.h>\n"
    top += "static sigjmp_buf back; static void trap(int _) { siglongjmp(back, 1); }"
    guarded = f"(signal(SIGILL, trap), sigsetjmp(back, 1)) ? 8 : {COUNT_BITS}"
    files = extension_project(top=top, answer=guarded) if is_chosen else extension_project(answer=COUNT_BITS)
    script = "import tiny; assert tiny.answer() == 8" if is_chosen else "import tiny"
    yard.add(files, test={"run": f"python -c '{script}'"})
    (job,) = yard.build("tiny", "--tests", "smoke", expect=0 if is_chosen else 1).json["jobs"]
    if is_chosen:
        baseline, vector = (test["cpu"] for test in record_of(yard.wheels[0])["tested"])
        assert baseline == "sifive-u54" and "v=true" in vector
    else:
        assert "isa-baseline" in job["reason"]


def test_rust_learns_nothing_of_the_hosts_cpu(yard):
    files = {
        "Cargo.toml": '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n',
        "Cargo.lock": 'version = 3\n\n[[package]]\nname = "tiny"\nversion = "1.0.0"\n',
        ".cargo/config.toml": '[build]\nrustflags = ["-C", "target-cpu=native"]\n',
        "build.rs": 'fn main() { println!("cargo:rustc-env=LEAST={}", std::ffi::c_char::MIN); }',
        "src/main.rs": 'fn main() { println!("{}", env!("LEAST")); }',
        "pyproject.toml": '[build-system]\nrequires = ["maturin"]\nbuild-backend = "maturin"\n'
        '[project]\nname = "tiny"\nversion = "1.0"\n[tool.maturin]\nbindings = "bin"\n',
        "LICENSE": "Do as you like.\n",
    }
    yard.add(files, build={"kind": "py3-none"}, test={"run": "[[ $(tiny) == 0 ]]"})
    assert "target-cpu=native, which is taken as rv64gc" in yard.build().err
    assert [each for each in record_of(yard.wheels[0])["findings"] if each["rule"] == "isa-baseline"] == []
