"""Cython and Meson run on the host's CPU, and give what they give emulated."""

from tests.support.projects import PYPROJECT, log_of, members

MODULE = '''\
"""A docstring to leave out."""
from libc.stdlib cimport abs

DEF MACHINE = UNAME_MACHINE

def answer():
    return abs(-42), MACHINE
'''

SETUP = """\
from Cython.Build import cythonize
from Cython.Compiler import Options, Parsing
from setuptools import setup

Options.docstrings = False
{}
setup(py_modules=[], ext_modules=cythonize(["tiny.pyx", "other.pyx"]))
"""

MESON = """\
project('tiny', 'c', 'cython')
assert(not meson.is_cross_build() and build_machine.cpu_family() == 'riscv64')
run_command(find_program('probe.py'), check: true)
import('python').find_installation(pure: false).extension_module('tiny', 'tiny.pyx', install: true)
"""

PROBE = (
    "#!/usr/bin/env python3\nimport sysconfig\nassert 'riscv64' in sysconfig.get_config_var('EXT_SUFFIX')\n"
)

CHECK = {"run": "python -c 'import tiny; assert tiny.answer() == (42, \"riscv64\")'"}


def cythonized(more_setup=""):
    return {
        "pyproject.toml": PYPROJECT.format(
            name="tiny", requires='["setuptools<85", "cython<3.4"]', dependencies=[]
        ),
        "setup.py": SETUP.format(more_setup),
        "tiny.pyx": MODULE,
        "other.pyx": "pass\n",
    }


def modules_of(wheel):
    return [content for name, content in members(wheel).items() if name.endswith(".so")]


def test_cythonize_keeps_the_projects_options_and_the_emulated_bytes(yard):
    yard.add(cythonized(), test=CHECK)
    log = log_of(yard.build().json["jobs"][0])
    assert "on the interpreter's twin" in log and "starts again" not in log
    fast = modules_of(yard.wheels[0])
    assert len(fast) == 2 and not any(b"A docstring to leave out" in module for module in fast)

    yard.add(cythonized(), build={"emulate-python": True})
    assert log_of(yard.build().json["jobs"][0]).count("on the host's CPU") == 2
    assert modules_of(yard.wheels[0]) == fast

    # A project that has changed Cython gets the emulated one, which is the one that it changed.
    change = "real = Parsing.p_module\nParsing.p_module = lambda *a, **k: real(*a, **k)"
    yard.add(cythonized(change), build={"emulate-python": True})
    assert "on the host's CPU" not in log_of(yard.build().json["jobs"][0])
    assert modules_of(yard.wheels[0]) == fast


def test_cython_as_a_module_runs_on_the_host_and_finds_declarations_in_the_current_folder(yard):
    script = """
        mkdir -p away/deep; cd away; echo 'cdef enum: LIMIT = 7' >limits_of_mine.pxd
        echo 'from limits_of_mine cimport LIMIT' >deep/part.pyx
        PYTHONVERBOSE=1 python -m cython -3 deep/part.pyx 2>said
        grep -q numpy_stand_in said  # only on_host.py imports that
        test -s deep/part.c
    """
    yard.add(cythonized(), build={"before-each": script})
    yard.build()


def test_meson_and_its_scripts_see_riscv64(yard):
    pyproject = PYPROJECT.format(name="tiny", requires='["meson-python", "cython"]', dependencies=[])
    files = {"pyproject.toml": pyproject.replace("setuptools.build_meta", "mesonpy"), "meson.build": MESON}
    on_the_host = "for name in meson cython; do grep -q on_host.py $(command -v $name); done"
    yard.add(files | {"tiny.pyx": MODULE, "probe.py": PROBE}, build={"before-each": on_the_host}, test=CHECK)
    yard.build()
    assert any(name.endswith("riscv64-linux-gnu.so") for name in members(yard.wheels[0]))
