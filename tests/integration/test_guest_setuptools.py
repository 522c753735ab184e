"""The scripts that patch setuptools, with real releases of it and the host's gcc."""

import functools
import json
import tempfile
from pathlib import Path

import pytest

from tests.support.guest_tools import GUEST, altered, install, notices, run_python
from tests.support.projects import members
from tests.support.upstream import write_files

# One on each side of SINGLE_RUN_SETUPTOOLS' lower bound. The first runs commands through `spawn`.
OLD, NEWEST = "69.5.1", "84.2.1"
UNIX = "setuptools/_distutils/compilers/C/unix.py"
BASE = "setuptools/_distutils/compilers/C/base.py"
OWN_COMPILE = "def compile(self, *rest, **more): return super().compile(*rest, **more)"
NEEDS_A_NAME = "def new_compiler(*, compiler, **more): return _new_compiler(compiler=compiler, **more)"

SETUP = """\
from setuptools import Extension, setup
open("runs", "a").write("+")
modules, options = [Extension("tiny", ["a.c", "b.c"])], {{}}
{}
setup(name="tiny", version="1.0", py_modules=[], ext_modules=modules, **options)
"""

# Notes each compile's start and end, and waits up to 10 s until MEET of them have started.
COMPILER = """\
#!/bin/sh
case " $* " in *" -c "*) ;; *) exec gcc "$@" ;; esac
printf '(' >>compiles
for _ in $(seq 200); do
    [ "$(tr -cd '(' <compiles | wc -c)" -ge "$MEET" ] && break
    sleep 0.05
done
gcc "$@" || exit
printf ')' >>compiles
"""

# `single` is compiled and linked while another thread is inside compile() for `tiny`.
INTERLEAVED = """
import os, threading
from distutils.ccompiler import CCompiler
from setuptools.command.build_ext import build_ext

inside, linked = threading.Event(), threading.Event()
real = CCompiler.object_filenames

def object_filenames(self, sources, *rest, **more):
    if "a.c" in sources:
        inside.set()
        assert linked.wait(30)
    return real(self, sources, *rest, **more)

class Build(build_ext):
    def build_extension(self, extension):
        if extension.name == "tiny":
            return super().build_extension(extension)
        assert inside.wait(30)
        try:
            super().build_extension(extension)
            assert os.path.exists(self.get_ext_fullpath("single")), "its commands went to the other thread"
        finally:
            linked.set()

CCompiler.object_filenames = object_filenames
modules.append(Extension("single", ["c.c"]))
options = {"cmdclass": {"build_ext": Build}, "options": {"build_ext": {"parallel": 4}}}
"""

READS_EACH_OBJECT = """
import functools, os
from distutils.unixccompiler import UnixCCompiler
real = UnixCCompiler._compile

@functools.wraps(real)
def _compile(self, obj, *rest):
    real(self, obj, *rest)
    assert os.path.exists(obj)

UnixCCompiler._compile = _compile
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    @functools.cache
    def site(version):
        more = ["wheel==0.45.1"] if version == OLD else []
        return install(tmp_path_factory.mktemp("site"), f"setuptools=={version}", *more)

    return site


@pytest.fixture(scope="module")
def serial_wheel(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    build(folder, release(NEWEST), JOBS=1)
    return wheel_in(folder)


def build(folder, site, more_setup="", expect=0, parallel=True, **env):
    request = {"backend": "setuptools.build_meta", "backend_path": [], "config_settings": {}}
    request |= {"parallel": parallel}
    files = {f"{name}.c": f"int {name}(void) {{ return 1; }}\n" for name in "abcd"}
    files |= {"request.json": json.dumps(request | {"requires": ["wheel"]}), "cc": COMPILER}
    write_files(folder, files | {"setup.py": SETUP.format(more_setup)})
    (folder / "cc").chmod(0o755)
    usual = {"PYTHONPATH": site, "WHEEL_DIR": "dist", "CC": "./cc", "CFLAGS": "-g0", "JOBS": 2, "MEET": 0}
    done = run_python(GUEST / "building/backend.py", "build", "request.json", cwd=folder, **usual | env)
    assert done.returncode == expect, done.stdout
    return done


def wheel_in(folder):
    (wheel,) = (folder / "dist").iterdir()
    return members(wheel)


def modules_in(wheel):
    return {name.partition(".")[0]: content for name, content in wheel.items() if name.endswith(".so")}


def test_sources_compile_at_the_same_time_and_give_the_serial_bytes(release, serial_wheel, tmp_path):
    assert notices(build(tmp_path, release(NEWEST), MEET=2)) == []
    assert (tmp_path / "compiles").read_text() == "(())"
    assert (tmp_path / "runs").read_text() == "+"
    assert wheel_in(tmp_path) == serial_wheel


def test_the_off_switch_compiles_one_source_at_a_time(release, serial_wheel, tmp_path):
    assert notices(build(tmp_path, release(NEWEST), parallel=False)) == []
    assert (tmp_path / "compiles").read_text() == "()()"
    assert wheel_in(tmp_path) == serial_wheel


GUARDED = """
import os, runpy, sys
sys.path.append({!r})
__import__("setuptools_guard").enable(os.path.abspath("failures"))
sys.argv[1:] = ["build_ext", "--build-lib=out"]
runpy.run_path("setup.py", run_name="__main__")
"""

CATCHES_ERRORS = """
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, extension):
        for each in (Extension("probe", ["bad.c"]), extension):
            try:
                super().build_extension(each)
            except Exception:
                pass

modules = [Extension("tiny", ["a.c", "b.cpp"]), Extension("caught", ["bad.c"])]
options = {"cmdclass": {"build_ext": Build}, "ext_package": "tiny"}
"""


@pytest.mark.parametrize(
    ("version", "flag"), [(OLD, "-DGIVEN"), (NEWEST, "-DGIVEN"), (NEWEST, "-O0 -UNDEBUG")]
)
def test_flags_follow_the_interpreters_own_and_a_caught_failure_is_noted(release, tmp_path, version, flag):
    defaults = "defined __OPTIMIZE__ && defined NDEBUG"
    right = f"{defaults} && GIVEN" if flag == "-DGIVEN" else "!defined __OPTIMIZE__ && !defined NDEBUG"
    source = f"#if !({right})\n#error wrong flags\n#endif\n"
    files = {"a.c": source, "b.cpp": source, "bad.c": "#error bad\n"}
    setup = SETUP.format(CATCHES_ERRORS + f"assert os.environ['CFLAGS'] == {flag!r}")
    write_files(tmp_path, files | {"setup.py": "import os\n" + setup})
    script = GUARDED.format(str(GUEST / "building"))
    done = run_python("-c", script, cwd=tmp_path, PYTHONPATH=release(version), CFLAGS=flag, CXXFLAGS=flag)
    assert (done.returncode, notices(done)) == (0, []), done.stdout
    assert [line.split("\t")[:2] for line in (tmp_path / "failures").read_text().splitlines()] == [
        ["tiny", "tiny.caught"]
    ], done.stdout


RUNS_ITS_OWN_TOOL = """
from distutils.errors import CompileError
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def run(self):
        try:
            super().run()
        except CompileError:
            pass

    def build_extension(self, extension):
        raise CompileError("cmake failed")

modules = [Extension("optional", [], optional=True), Extension("fatal", []), Extension("untried", [])]
options = {"cmdclass": {"build_ext": Build}}
"""


def test_a_failure_of_the_projects_own_method_is_noted_with_all_that_it_kept_from_being_tried(
    release, tmp_path
):
    write_files(tmp_path, {"setup.py": SETUP.format(RUNS_ITS_OWN_TOOL)})
    done = run_python("-c", GUARDED.format(str(GUEST / "building")), cwd=tmp_path, PYTHONPATH=release(NEWEST))
    assert done.returncode == 0, done.stdout
    noted = [line.split("\t")[1] for line in (tmp_path / "failures").read_text().splitlines()]
    assert noted[:2] == ["optional", "fatal"] and "untried" in noted


def test_an_old_setuptools_compiles_in_parallel_and_is_asked_for_its_requirements(release, tmp_path):
    done = build(tmp_path, release(OLD), MEET=2)
    assert notices(done) == [f"running setup.py only once is off: it was not tested with setuptools {OLD}"]
    assert (tmp_path / "compiles").read_text() == "(())"
    assert (tmp_path / "runs").read_text() == "++"


def test_no_thread_of_build_ext_links_before_its_objects_exist(release, tmp_path):
    assert notices(build(tmp_path, release(NEWEST), INTERLEAVED)) == []
    assert set(modules_in(wheel_in(tmp_path))) == {"tiny", "single"}


def test_the_threads_of_build_ext_share_one_allowance_of_jobs(release, tmp_path):
    two = 'modules.append(Extension("other", ["c.c", "d.c"]))\n'
    build(tmp_path, release(NEWEST), two + 'options = {"options": {"build_ext": {"parallel": 4}}}', MEET=2)
    compiles = (tmp_path / "compiles").read_text()
    assert max(compiles[:end].count("(") - compiles[:end].count(")") for end in range(len(compiles))) == 2


@pytest.mark.parametrize(
    ("version", "turned_off", "compiles"),
    [
        ("999.0", ["running setup.py only once"], "(())"),
        ("58.0", ["running setup.py only once", "parallel compiling"], "()()"),
    ],
)
def test_an_untested_setuptools_loses_only_what_cannot_be_checked(
    release, serial_wheel, tmp_path, version, turned_off, compiles
):
    renumbered = ("setuptools/__init__.py", "\ndef setup(", f"\n__version__ = {version!r}\ndef setup(")
    site = altered(release(NEWEST), tmp_path / "site", *renumbered)
    done = build(tmp_path, site, MEET=2 if compiles == "(())" else 0)
    assert notices(done) == [
        f"{what} is off: it was not tested with setuptools {version}" for what in turned_off
    ]
    assert (tmp_path / "compiles").read_text() == compiles
    assert (tmp_path / "runs").read_text() == "++"
    assert modules_in(wheel_in(tmp_path)) == modules_in(serial_wheel)


@pytest.mark.parametrize(
    ("file", "old", "new", "reason"),
    [
        (UNIX, "+ extra_postargs)\n        except", "+ extra_postargs, cwd='.')\n        except", "'cwd'"),
        (UNIX, "self.call(compiler_so +", "subprocess.check_call(compiler_so +", "0 commands for 2 objects"),
        (UNIX, "def _compile(", OWN_COMPILE + "\n    def _compile(", "own compile()"),
        (BASE, "def new_compiler(", NEEDS_A_NAME + "\ndef _new_compiler(", "no compiler class"),
    ],
    ids=["command-with-options", "hook-bypassed", "compile-overridden", "factory-changed"],
)
def test_a_setuptools_with_other_internals_compiles_serially_and_says_why(
    release, serial_wheel, tmp_path, file, old, new, reason
):
    (notice,) = notices(build(tmp_path, altered(release(NEWEST), tmp_path / "site", file, old, new)))
    assert notice.startswith("parallel compiling is off") and reason in notice
    assert "((" not in (tmp_path / "compiles").read_text()
    assert wheel_in(tmp_path) == serial_wheel


def test_a_project_that_wraps_the_compiler_sees_each_object_at_once(release, serial_wheel, tmp_path):
    done = build(tmp_path, release(NEWEST), READS_EACH_OBJECT)
    assert notices(done) == [
        "parallel compiling is off: the compiler's _compile() or call() is not distutils' own"
    ]
    assert wheel_in(tmp_path) == serial_wheel


@pytest.mark.parametrize("compiler", ["false", "./missing"])
def test_a_failed_compile_is_forgiven_in_an_optional_extension(release, tmp_path, compiler):
    done = build(tmp_path, release(NEWEST), "modules[0].optional = True", CC=compiler)
    assert f"command {compiler!r} failed" in done.stdout
    assert modules_in(wheel_in(tmp_path)) == {}


def test_a_tempfile_that_cannot_be_seeded_is_reported(release, serial_wheel, tmp_path):
    source = Path(tempfile.__file__).read_text()
    write_files(tmp_path, {"library/tempfile.py": source.replace("_rng", "_generator")})
    (notice,) = notices(build(tmp_path, f"{tmp_path / 'library'}:{release(NEWEST)}"))
    assert "the wheel may not be reproducible" in notice
    assert wheel_in(tmp_path) == serial_wheel
