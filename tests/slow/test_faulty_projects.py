"""`nox -s faults`: projects that compile and whose wheel would be bad, each beside its sound counterpart."""

import pytest

from tests.support.projects import Yard, extension_project, log_of, record_of, warm_cache

SHIPPED = "packages=['parts'], package_data={'parts': ['*']}"
PLUGIN = "int helper(void); int call(void) { return helper(); }"
HELPER = "int helper(void) { return 1; }"


@pytest.fixture
def yard(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    return Yard(tmp_path)


def add_with_part(yard, source, flags):
    """The project ships a file that no import loads."""
    files = extension_project(setup=SHIPPED) | {"parts/__init__.py": "", "part.c": source}
    yard.add(files, build={"before-each": f"gcc part.c {flags}"})


def rules_of(wheel):
    return [finding["rule"] for finding in record_of(wheel)["findings"]]


def test_a_plugin_with_an_undefined_symbol_fails(yard):
    add_with_part(yard, PLUGIN, "-shared -fPIC -o parts/plugin.so")
    assert "parts/plugin.so has an undefined symbol: helper" in yard.build(expect=1).err
    assert not yard.wheels
    add_with_part(yard, PLUGIN + HELPER, "-shared -fPIC -o parts/plugin.so")
    assert "check parts/plugin.so: loaded" in log_of(yard.build().json["jobs"][0])


def test_a_program_that_crashes_at_start_fails(yard):
    add_with_part(yard, "int main(void) { return *(volatile int *)8; }", "-o parts/tool")
    assert "parts/tool crashes at start: Segmentation fault" in yard.build(expect=1).err
    assert not yard.wheels
    add_with_part(yard, "int main(void) { return 2; }", "-o parts/tool")
    assert "check parts/tool: started" in log_of(yard.build().json["jobs"][0])


def test_a_wheel_is_not_silently_called_tested_when_none_of_its_native_code_ran(yard):
    setup = "from setuptools import Distribution, setup\n"
    setup += "Native = type('Native', (Distribution,), {'has_ext_modules': lambda self: True})\n"
    files = extension_project() | {"parts/__init__.py": "", "part.c": HELPER}
    files["setup.py"] = f"{setup}setup({SHIPPED}, distclass=Native)\n"
    build = {"before-each": "gcc part.c -shared -fPIC -o parts/libpart.so"}
    yard.add(files, build=build)
    assert "none of the wheel's native code ran" in yard.build().err
    call = "import ctypes, parts; assert ctypes.CDLL(parts.__path__[0] + '/libpart.so').helper() == 1"
    yard.add(files, build=build, test={"run": f'python -c "{call}"'})
    assert "native code ran" not in yard.build().err


def test_a_module_that_is_mostly_debug_sections_gets_a_finding_whose_fix_works(yard):
    fields = "".join(f"int a_member_with_a_long_name_{number};" for number in range(25000))
    files = extension_project(top=f"struct big {{ {fields} }} *big;")
    files["setup.py"] = "import os; os.environ['CC'] = '/usr/bin/gcc'\n" + files["setup.py"]
    yard.add(files)
    assert "set repair: {strip: true}" in yard.build().err
    assert rules_of(yard.wheels[0]) == ["debug-sections"]
    yard.add(files, repair={"strip": True})
    yard.build()
    assert rules_of(yard.wheels[0]) == []


def test_a_library_with_a_misaligned_segment_fails_the_audit(yard):
    flags = "-shared -fPIC -o parts/plugin.so -Wl,-z,max-page-size={0},-z,common-page-size={0}"
    add_with_part(yard, HELPER, flags.format(16))
    assert "misaligned-segment: parts/plugin.so" in yard.build(expect=1).err
    assert not yard.wheels
    add_with_part(yard, HELPER, flags.format(4096))
    yard.build()
    assert rules_of(yard.wheels[0]) == []


def test_a_test_that_takes_all_the_memory_is_ended_by_the_default_limit(yard):
    hog = "#include <string.h>\nstatic long fill(long blocks) { while (blocks--) { char *volatile block = "
    hog += "malloc(1 << 28); for (long at = 0; at < 1 << 28; at += 4096) block[at] = 1; } return 0; }"
    test = {"run": "python -c 'import tiny; tiny.answer()'"}
    yard.add(extension_project(top=hog, answer="fill(1 << 20)"), test=test)
    (job,) = yard.build(expect=1).json["jobs"]
    assert "rvwheels: error: out of memory" in log_of(job)
    yard.add(extension_project(top=hog, answer="fill(1)"), test=test)
    yard.build()
