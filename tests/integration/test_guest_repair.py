"""repair.py with the installed auditwheel, and with copies of it that its patches do not fit."""

import json
import os
import platform
import subprocess
import sys
import sysconfig
from functools import partial
from pathlib import Path

import auditwheel
import pytest

from tests.support.guest_tools import GUEST, altered, notices, run_python
from tests.support.projects import members
from tests.support.upstream import write_files


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Its module needs libanswer, and no C library."""
    folder = tmp_path_factory.mktemp("wheel")
    tag = f"cp39-abi3-linux_{platform.machine()}"
    files = {
        "answer.c": "int answer(void) { return 42; }",
        "tiny.c": "int answer(void); int PyInit_tiny(void) { return answer(); }",
        "tree/tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tree/tiny-1.0.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    write_files(folder, files)
    gcc = ["gcc", "-shared", "-fPIC", "-nostdlib"]
    for command in (
        [*gcc, "answer.c", "-o", "libanswer.so"],
        [*gcc, "tiny.c", "-o", "tree/tiny.abi3.so", "-L.", "-lanswer"],
        [sys.executable, "-m", "wheel", "pack", "tree"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    return folder / f"tiny-1.0-{tag}.whl"


def repair(wheel, folder, *arguments, **env):
    """With the auditwheel in `folder`, or else the installed one."""
    return run_python(
        *(GUEST / "repair/repair.py", folder, "bundled.json", "repair", "--wheel-dir=out", *arguments, wheel),
        cwd=folder,
        python=[sys.executable],
        PATH=f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}",
        AUDITWHEEL_LD_LIBRARY_PATH=wheel.parent,
        **env,
    )


def test_each_bundled_library_is_listed_with_its_source(wheel, tmp_path):
    done = repair(wheel, tmp_path)
    assert done.returncode == 0, done.stdout
    ((name, source),) = json.loads((tmp_path / "bundled.json").read_text()).items()
    (repaired,) = (tmp_path / "out").iterdir()
    assert f"tiny.libs/{name}" in members(repaired)
    assert source == str(wheel.with_name("libanswer.so"))


def test_library_that_the_policy_allows_can_be_bundled_anyway(wheel, tmp_path):
    module = tmp_path / "tiny-1.0/tiny.abi3.so"
    run = partial(subprocess.run, cwd=tmp_path, check=True)
    run([sys.executable, "-m", "wheel", "unpack", wheel])
    gcc = ["gcc", "-shared", "-fPIC", "-nostdlib"]
    run([*gcc, wheel.with_name("answer.c"), "-o", "libICE.so.6", "-Wl,-soname,libICE.so.6"])
    run([*gcc, wheel.with_name("tiny.c"), "-o", module, "libICE.so.6"])
    run([sys.executable, "-m", "wheel", "pack", module.parent])
    for sonames, expected in (("", []), ("libICE.so.6", [str(tmp_path / "libICE.so.6")])):
        done = repair(tmp_path / wheel.name, tmp_path, BUNDLE_ANYWAY=sonames)
        assert done.returncode == 0, done.stdout
        assert list(json.loads((tmp_path / "bundled.json").read_text()).values()) == expected


def test_bundling_nothing_is_no_error(wheel, tmp_path):
    done = repair(wheel, tmp_path, "--exclude=libanswer.so")
    assert done.returncode == 0, done.stdout
    assert json.loads((tmp_path / "bundled.json").read_text()) == {}


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("copylib", "graft", "has no repair.copylib"),
        ("= copylib(", "= graft(", "libanswer.so without calling copylib"),
        ("= create_sbom_for_wheel(", "= None and dict(", "did not call create_sbom_for_wheel"),
    ],
    ids=["renamed", "bypassed", "not-called"],
)
def test_a_patch_that_does_not_take_fails_the_repair(wheel, tmp_path, old, new, problem):
    copy = altered(Path(auditwheel.__file__).parent, tmp_path / "auditwheel", "repair.py", old, new)
    with (copy / "repair.py").open("a") as file:
        file.write("graft = globals().get('copylib') or graft\n")
    done = repair(wheel, tmp_path)
    assert done.returncode == 1
    (notice,) = notices(done)
    assert notice.startswith("error: auditwheel") and problem in notice
    assert not (tmp_path / "bundled.json").exists()
