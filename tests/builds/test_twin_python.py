"""The build backend runs on the interpreter's twin, until it needs what only the emulated one can do."""

from dataclasses import replace

import pytest

from builder.containers.images.prepare import prepare_image
from builder.containers.twin.python import get_host_python, objection_to
from tests.support.engines import own_engine
from tests.support.projects import extension_project, log_of, members

ON_THE_TWIN = "calls the backend on the interpreter's twin"

LOOKS_AROUND = """
import bz2, importlib.machinery, platform, subprocess, sys, sysconfig
child = subprocess.check_output([sys.executable, "-c", "import sys; print(sys.implementation._multiarch)"])
seen = [sys.executable, sys.prefix, sys.version, platform.machine(), platform.libc_ver(), child,
        importlib.machinery.EXTENSION_SUFFIXES, sysconfig.get_config_var("SOABI"), bz2.compress(b"")]
open("seen.py", "w").write(f"SEEN = {seen!r}")
"""

# A project that would leave a feature out in silence, were the twin only to raise an error.
OPTIONAL_FEATURE = """
open("attempts", "a").write("+")
try:
    {}
except BaseException as error:
    seen = error
open("seen.py", "w").write(f"SEEN = {{seen!r}}, {{open('attempts').read()!r}}")
"""


def with_preamble(preamble, **options):
    files = extension_project(**options)
    return files | {"setup.py": preamble + files["setup.py"].replace("py_modules=[]", 'py_modules=["seen"]')}


def test_a_setup_script_sees_the_same_on_the_twin_and_emulated(yard):
    yard.add(with_preamble(LOOKS_AROUND), pythons=["cp313", "cp314"])
    logs = [log_of(job) for job in yard.build().json["jobs"]]
    assert [ON_THE_TWIN in log and "starts again" not in log for log in logs] == [True, True]
    on_the_twin = [wheel.read_bytes() for wheel in yard.wheels]
    seen = members(yard.wheels[0])["seen.py"].decode()
    assert "cpython-313-riscv64-linux-gnu.so" in seen and "x86_64" not in seen and "aarch64" not in seen

    yard.add(with_preamble(LOOKS_AROUND), pythons=["cp313", "cp314"], build={"emulate-python": True})
    assert not any(ON_THE_TWIN in log_of(job) for job in yard.build().json["jobs"])
    assert [wheel.read_bytes() for wheel in yard.wheels] == on_the_twin


@pytest.mark.parametrize(
    ("feature", "requires", "reason"),
    [
        ("from charset_normalizer import md; seen = md.__file__.endswith('riscv64-linux-gnu.so') and 4", ["charset-normalizer"], "imports charset_normalizer."),
        ("import ctypes; seen = ctypes.CDLL('libz.so.1').zlibCompileFlags() and 4", [], "loads libz.so.1 with ctypes"),
        ("seen = len(open('/proc/cpuinfo').read(4))", [], "reads /proc/cpuinfo"),
    ],
    ids=["extension", "ctypes", "cpuinfo"],
)  # fmt: skip
def test_a_build_that_needs_riscv64_code_starts_again_from_a_clean_tree(yard, feature, requires, reason):
    # With a newer setuptools than was tested, setup.py runs twice in one attempt.
    yard.add(with_preamble(OPTIONAL_FEATURE.format(feature), requires=[*requires, "setuptools<85"]))
    outcome = yard.build()
    assert f"rvwheels: the build {reason}" in log_of(outcome.json["jobs"][0])
    assert "build.emulate-python: true" in outcome.err
    assert members(yard.wheels[0])["seen.py"] == b"SEEN = 4, '+'"


def test_ctypes_and_the_twins_of_modules_need_no_emulation(yard):
    feature = (
        "import ctypes.util, markupsafe._speedups as native; "
        "seen = len(native._escape_inner('<')), ctypes.sizeof(ctypes.c_long), 'riscv64' in native.__file__"
    )
    files = with_preamble(OPTIONAL_FEATURE.format(feature), requires=["markupsafe", "setuptools<85"])
    goes_with_its_package = "test $(grep -c -i 'speedups.cpython' $VIRTUAL_ENV/lib/*/*/mark*/RECORD) = 2"
    yard.add(files, build={"before-each": goes_with_its_package})
    assert "starts again" not in yard.build().err
    assert members(yard.wheels[0])["seen.py"] == b"SEEN = (4, 8, False), '+'"


def test_a_difference_is_remembered_and_a_check_that_could_not_run_is_not(debian_image, tmp_path):
    with own_engine() as own:
        image = prepare_image(own, "debian", debian_image["reference"])
        host = get_host_python(13, own.cache, print)
        first, second = (replace(own, cache=tmp_path / name) for name in ("first", "second"))
        (tmp_path / "empty").mkdir()

        without_modules = replace(host, library=tmp_path / "empty")
        assert "cannot run the probe" in objection_to(without_modules, first, image, "cp313")
        assert objection_to(host, first, image, "cp313") == ""

        misdescribed = replace(image, facts=image.facts.model_copy(update={"glibc": "2.17"}))
        objection = objection_to(host, second, misdescribed, "cp313")
        assert objection.endswith("differs from the emulated result in platform")
        assert objection_to(host, second, image, "cp313") == objection
