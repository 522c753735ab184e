"""What every wheel is put through: imports, libraries, programs, and the installed copy before the source's."""

import pytest

from tests.support.cross_wheels import CrossWheel
from tests.support.projects import extension_project, log_of, record_of

NEEDS = 'if (!PyImport_ImportModule("{}")) return NULL;'
CALLS = "int {0}(void); int call(void) {{ return {0}(); }}"
CRASHES = "int main(void) { return *(volatile int *)8; }"
ONE_PYTHON = ("--image=debian", "--python=cp313")


@pytest.fixture
def wheel(tmp_path):
    return CrossWheel(tmp_path)


def test_each_fault_among_the_modules_is_reported_and_hides_no_other(yard, wheel):
    wheel.module("demo.a_crash", "*(volatile int *)8 = 0;")
    wheel.module("demo.b_exit", "exit(0);")
    wheel.module("demo.c_lost_sibling", NEEDS.format("demo._lost"))
    wheel.module("demo.d_lost_companion", NEEDS.format("_demo"))
    wheel.module("demo.e_null", "return NULL;")
    wheel.module("demo.f_sound")
    wheel.text("demo/g/__init__.py", "try: import absent\nexcept ImportError: 1 / 0")
    wheel.module("demo.g.one")
    wheel.module("demo.g.two")
    wheel.cycle("demo.h_cycle", "lost")
    wheel.cycle("demo.i_sound_cycle", "late")
    (result,) = yard.run("test", wheel.write(), *ONE_PYTHON, "--json", expect=1).json["tests"]
    assert [line for line in log_of(result).splitlines() if line.startswith("import ")] == [
        "import demo.a_crash: failed (Segmentation fault)",
        "import demo.b_exit: failed (exit code 0)",
        "import demo.c_lost_sibling: failed (ModuleNotFoundError)",
        "import demo.d_lost_companion: failed (ModuleNotFoundError)",
        "import demo.e_null: failed (SystemError)",
        "import demo.f_sound: ok",
        "import demo.g.one: failed (ZeroDivisionError)",
        "import demo.g.two: failed (ZeroDivisionError)",
        "import demo.h_cycle: failed (ImportError)",
        "import demo.i_sound_cycle: ok",
    ]


def test_a_sound_wheel_passes_whatever_its_files_need_from_their_users(yard, wheel):
    wheel.module("demo.core")
    wheel.module("demo.gui", NEEDS.format("tkinter"))
    wheel.module("demo.capsule", 'if (!PyCapsule_Import("arrays._api", 0)) return NULL;')
    wheel.text("demo/tests/__init__.py", "import psutil")
    wheel.module("demo.tests.helper")
    wheel.module("space.speedups", NEEDS.format("space.parent"))
    wheel.binary("demo/_raw.abi3.so", "void *PyInit__raw(void) { return 0; }")
    wheel.binary("demo/plugin.so", CALLS.format("of_the_host"))
    wheel.binary("demo/host", "int of_the_host(void) { return 0; } int main(void) { return 2; }", "-rdynamic")
    wheel.binary("demo/careless", "int main(int count, char **given) { return count > 1 ? *given[2] : 0; }")
    path = wheel.write()
    (result,) = yard.run("test", path, *ONE_PYTHON, "--json").json["tests"]
    assert [note.partition(",")[0] for note in result["notes"]] == [
        "importing demo.capsule needs arrays",
        "importing demo.tests.helper needs psutil",
        "importing space.speedups needs space.parent",
        "importing demo.gui needs tkinter",
    ]
    for line in ("_raw.abi3.so: loaded", "plugin.so: resolved", "host: started", "careless: started"):
        assert f"check demo/{line}" in log_of(result)

    yard.add(name="demo", test={"imports": ["demo.gui"]})
    assert "tkinter" in yard.run("test", path, expect=1).err


def test_libraries_and_programs_that_no_import_reaches_must_work_unless_excused(yard, wheel):
    wheel.text("demo/extra/__init__.py", "import psutil")
    wheel.module("demo.extra.unreached", "extern int lost(void); lost();")
    wheel.binary("demo/plugin.so", CALLS.format("nowhere"))
    wheel.binary("demo/trap.so", "__attribute__((constructor)) void early(void) { *(volatile int *)8 = 0; }")
    wheel.binary("demo-1.0.data/scripts/tool", CRASHES)
    wheel.binary("demo/crasher", CRASHES)
    yard.add(name="demo", test={"may-fail": {"crash*": "it is there to crash"}})
    (result,) = yard.run("test", wheel.write(), "--json", expect=1).json["tests"]
    assert [line for line in log_of(result).splitlines() if line.startswith("rvwheels: error: ")][:-1] == [
        "rvwheels: error: bin/tool crashes at start: Segmentation fault",
        "rvwheels: error: demo/extra/unreached.abi3.so has an undefined symbol: lost",
        "rvwheels: error: demo/plugin.so has an undefined symbol: nowhere",
        "rvwheels: error: demo/trap.so crashes when it is loaded: Segmentation fault",
    ]
    assert "demo/crasher: excused" in log_of(result)


def test_a_library_of_the_image_is_a_fault_unless_it_is_a_bundled_librarys_plugin(yard, wheel):
    opens = 'void *dlopen(const char *, int); if (!dlopen("{}", 2)) __builtin_trap();'
    plugin = opens.format("/usr/lib/riscv64-linux-gnu/engines-3/afalg.so")
    wheel.binary("demo.libs/libhost.so", f"__attribute__((constructor)) void scan(void) {{ {plugin} }}")
    wheel.module("demo.a_scans", opens.format("$ORIGIN/../demo.libs/libhost.so"))
    wheel.module("demo.b_needs", opens.format("libsqlite3.so.0"))
    (result,) = yard.run("test", wheel.write(), *ONE_PYTHON, "--json", expect=1).json["tests"]
    assert "import demo.a_scans: ok" in log_of(result)
    assert "import demo.b_needs: failed (it loads libsqlite3" in log_of(result)


def test_a_wheel_whose_native_code_never_ran_says_so(yard, wheel):
    wheel.binary("demo/libcore.so", "int answer(void) { return 42; }")
    outcome = yard.run("test", wheel.write(), *ONE_PYTHON)
    assert "none of the wheel's native code ran" in outcome.err


def test_the_tests_get_the_installed_package_and_not_the_copy_among_their_sources(yard):
    files = extension_project(setup="packages=['wrapper']") | {"wrapper/__init__.py": ""}
    run = """
        python -c 'import wrapper; assert "site-packages" in wrapper.__file__'
        if python -c 'import importlib.util as u, sys
        sys.modules["wrapper"] = u.module_from_spec(u.spec_from_file_location("wrapper", "wrapper/__init__.py"))'
        then exit 1; fi
    """.replace("        ", "")
    yard.add(files, test={"sources": ["wrapper"], "run": run})
    (job,) = yard.build().json["jobs"]
    assert "imported wrapper from /job/test/wrapper/__init__.py, not from the installed wheel" in log_of(job)
    assert record_of(yard.wheels[0])["tested"][0]["notes"] == []
