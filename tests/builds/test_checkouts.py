"""`build PATH`. tests/slow/test_checkouts.py has upstream's own projects, and the action."""

import os
import subprocess

import pytest

from tests.support.cli import rvwheels
from tests.support.machine import mounted_read_only
from tests.support.projects import extension_project, log_of, members, record_of
from tests.support.upstream import Repository, names_in, write_files

PYPROJECT = """
[build-system]
requires = ["setuptools", "setuptools-scm"]
build-backend = "setuptools.build_meta"

[project]
name = "tiny"
dynamic = ["version"]

[dependency-groups]
test = ["iniconfig"]

[tool.setuptools_scm]
root = ".."

[tool.rvwheels]
image = "debian"
pythons = ["cp313", "cp314"]
env = {CONTESTED = "recipe"}
build.before-each = 'echo "recipe-before-each $CONTESTED [$HOST_SECRET] $(ls /sys/class/net)"'

[tool.cibuildwheel]
skip = "cp314-*"
before-all = "yum install -y libffi-devel && touch prepared && echo project-before-all"
before-build = "false"
environment-pass = ["HOST_SECRET"]
audit-command = "touch CANARY"
config-settings = {"--build-option" = "--build-number=7"}
test-groups = ["test"]
test-sources = ["check.py"]
before-test = "test -e {package}/tiny.c && echo before-test"
test-command = "python check.py && test -f {wheel} && test -f /project/check.py"
test-environment = {WORD = "$WORD-tests"}

[tool.cibuildwheel.environment]
CFLAGS = "-DANSWER=$(expr 6 '*' 7)"
CONTESTED = "project"

[[tool.cibuildwheel.overrides]]
select = "cp313-*riscv64"
inherit.environment = "append"
environment = {WORD = "overridden"}
"""
CHECK = "import iniconfig, os, tiny; print('tested', tiny.answer(), os.environ['WORD'])"
ON_THE_HOST = "import os\nif os.uname().machine != 'riscv64': open({canary!r}, 'w')\n"


def test_a_checkout_is_built_as_cibuildwheel_would_and_stays_clean(tmp_path):
    canary, checkout = tmp_path / "canary", Repository(tmp_path / "a checkout")
    files = extension_project(answer="ANSWER", top="#include <ffi.h>")
    files["pyproject.toml"] = PYPROJECT.replace("CANARY", str(canary))
    files["setup.py"] += ON_THE_HOST.format(canary=str(canary))
    checkout.commit({f"python/{name}": text for name, text in files.items()} | {"check.py": CHECK}, "v2.5")
    before_build = "test -e prepared && echo variable $WORD $CIBUILDWHEEL_BUILD_IDENTIFIER"
    env = {"HOST_SECRET": "hunter2", "CIBW_BEFORE_BUILD_LINUX": before_build}

    outcome = rvwheels("build", "./python", "--json", cwd=checkout.path, env=env)
    (job,) = outcome.json["jobs"]
    assert (job["name"], job["version"], job["python"]) == ("tiny", "2.5", "cp313")
    expected = ["project-before-all", "variable overridden cp313-manylinux_riscv64"]
    expected += ["recipe-before-each recipe [] lo", "before-test", "tested 42 overridden-tests"]
    assert [line for line in log_of(job).splitlines() if line in expected] == expected
    assert "interpreter's twin" in log_of(job) and "cibuildwheel version" not in log_of(job)
    assert "left out environment-pass" in outcome.err and "left out audit-command" in outcome.err
    (wheel,) = job["wheels"]
    assert "/wheelhouse/tiny-2.5-7-cp313-cp313-manylinux" in wheel
    assert "hunter2" not in str(record_of(wheel)) and not canary.exists()
    assert checkout.git("status", "--porcelain") == ""

    # Neither the version nor the wheel needs an engine a second time.
    env |= {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    again = rvwheels("build", "--source", "python", "--json", cwd=checkout.path, env=env)
    assert [job["status"] for job in again.json["jobs"]] == ["cached"]
    rvwheels("publish", "--to", f"dir:{tmp_path}/public", cwd=checkout.path)
    assert len(list(tmp_path.glob("public/files/tiny/*.whl"))) == 1


def test_a_name_from_setup_py_is_found_and_a_failing_test_command_delivers_nothing(tmp_path):
    files = extension_project(setup="name='From_Setup', version='.'.join('31'), setup_requires=['six']")
    del files["pyproject.toml"]
    env = {"CIBW_BUILD": "cp313-*", "CIBW_TEST_COMMAND": "exit 7", "RVWHEELS_IMAGE": "debian"}
    (job,) = rvwheels("build", "--json", cwd=write_files(tmp_path, files), env=env, expect=1).json["jobs"]
    assert (job["name"], job["version"], job["reason"]) == ("from-setup", "3.1", "test exited with code 7")
    assert not list(tmp_path.glob("wheelhouse/*.whl"))


TARGET = ("--image=debian", "--python=cp313")


def test_repair_gets_its_variables_and_optional_installs_do_not_stop_the_build(tmp_path):
    extension = "libraries=['core'], library_dirs=['out']"
    files = extension_project(top="#include <ffi.h>\nint core(void);", answer="core()", extension=extension)
    files["core.c"] = "int core(void) { return 7; }"
    files["setup.py"] = "import six\n" + files["setup.py"]
    files["pyproject.toml"] += """
        [tool.cibuildwheel]
        before-all = [
          "mkdir out && cc -shared -fPIC core.c -o out/libcore.so",
          "if [ $(uname -m) = x86_64 ]; then yum install -y rvw-x86-devel; fi",
          "(yum install -y libffi-devel rvw-absent-devel || true)",
        ]
        before-build = "pip install six || true; pip install 'six>=99' || true"
        repair-wheel-command = "LD_LIBRARY_PATH=$(pwd)/out auditwheel repair -w {dest_dir} {wheel}"
        test-command = "python -c 'import tiny; assert tiny.answer() == 7'"
    """
    project = write_files(tmp_path, files)
    said = rvwheels("build", ".", *TARGET, cwd=project).err
    assert "left out the package rvw-absent-devel" in said and "rvw-x86" not in said

    env = {"CIBW_BEFORE_ALL": "yum install -y epel-release rvw-absent-devel"}
    refusal = rvwheels("build", ".", *TARGET, cwd=project, env=env, expect=2).err
    assert "Debian has no package for dnf's rvw-absent-devel" in refusal and "epel" not in refusal


def test_inside_a_monorepo_the_wheel_has_the_tags_version_and_what_is_in_the_folder(tmp_path):
    checkout = Repository(tmp_path)
    files = extension_project(top='#include "made.h"', answer="MADE", setup="packages=['pages'], ")
    files["setup.py"] = files["setup.py"].replace("packages=", "package_data={'': ['*.html']}, packages=")
    files["pyproject.toml"] = PYPROJECT.partition("[tool.rvwheels]")[0] + (
        '[tool.cibuildwheel]\nbefore-build = "make && test -f {project}/setup.py"\n'
        "test-command = \"python -c 'import tiny; assert tiny.answer() == 2'\"\n"
    )
    files |= {"Makefile": "made.h: made.txt\n\tcp made.txt made.h\n", "made.txt": "#define MADE 2\n"}
    files |= {"pages/__init__.py": "", ".gitignore": "*.html\nmade.h\n"}
    del files["LICENSE"]
    project = write_files(tmp_path / "python", files)
    (project / "LICENSE").symlink_to("../LICENSE")
    checkout.commit({"LICENSE": "Do as you like.\n"}, "v2.5")
    write_files(project, {"pages/index.html": "from an earlier step", "made.h": "#define MADE 1\n"})
    os.utime(project / "made.h", (1e9, 1e9))
    checkout.git("config", "core.fileMode", "false")
    subprocess.run(["chmod", "+x", project / "tiny.c"], check=True)

    (job,) = rvwheels("build", ".", *TARGET, "--json", cwd=project).json["jobs"]
    assert job["version"] == "2.5"
    assert members(job["wheels"][0])["pages/index.html"] == b"from an earlier step"


def test_a_library_that_was_only_copied_into_the_tree_still_needs_a_licence(tmp_path):
    extension = "libraries=[':libffi.so.8'], library_dirs=['out']"
    files = extension_project(
        top="void *code, *ffi_closure_alloc(size_t, void **);",
        answer="!!ffi_closure_alloc(64, &code)",
        extension=extension,
    )
    files["pyproject.toml"] += """
        [tool.cibuildwheel]
        before-all = "mkdir out && cp /usr/lib/*/libffi.so.8 out"
        repair-wheel-command = "export LD_LIBRARY_PATH=/project/out; auditwheel repair -w {dest_dir} {wheel}"
    """
    outcome = rvwheels("build", ".", *TARGET, cwd=write_files(tmp_path, files), expect=1)
    assert "libffi has no known licence" in outcome.err


def test_a_read_only_folder_is_built_into_another(tmp_path):
    project = write_files(tmp_path / "project", extension_project())
    with mounted_read_only(project):
        rvwheels("build", ".", *TARGET, f"--out={tmp_path}/out", cwd=project)
    assert len(list(tmp_path.glob("out/*.whl"))) == 1
    assert names_in(project) == sorted(extension_project())


def logs_in(project):
    return "".join(log.read_text(errors="replace") for log in project.glob(".rvwheels/*/*/*.log"))


COUNTED = """
[tool.cibuildwheel]
before-all = "echo ran-before-$(echo all) && echo 4.2 >VERSION"
before-build = "echo ran-before-$(echo build)"
"""
READS_ITS_VERSION = "open('VERSION').read().strip()"


@pytest.mark.parametrize(
    ("version", "forecast"),
    [
        ("'.'.join('42')", "4.2"),
        (READS_ITS_VERSION, "0"),
        (f"{READS_ITS_VERSION} if os.path.exists('VERSION') else '0.1'", "0.1"),
        ("'4.2' if os.system('cc -x c -c /dev/null') == 0 else 1 / 0", "0"),
    ],
    ids=["told", "written by a script", "guessed wrongly", "needs a compiler"],
)
def test_a_dynamic_version_runs_no_script_twice_and_a_dry_run_runs_none(tmp_path, version, forecast):
    files = extension_project(setup=f"name='tiny', version={version}")
    files["setup.py"] = "import os\n" + files["setup.py"]
    project = write_files(tmp_path, files | {"pyproject.toml": COUNTED})

    (planned,) = rvwheels("build", ".", *TARGET, "--dry-run", "--json", cwd=project).json["jobs"]
    assert planned["version"] == forecast
    assert "ran-before-" not in logs_in(project) and "tiny.o" not in logs_in(project)

    (job,) = rvwheels("build", ".", *TARGET, "--json", cwd=project).json["jobs"]
    assert (job["name"], job["version"], job["status"]) == ("tiny", "4.2", "built")
    assert [logs_in(project).count(f"ran-before-{each}") for each in ("all", "build")] == [1, 1]
    assert "/wheelhouse/tiny-4.2-" in job["wheels"][0]

    env = {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    (again,) = rvwheels("build", ".", *TARGET, "--json", cwd=project, env=env).json["jobs"]
    assert (again["version"], again["status"]) == ("4.2", "cached")
    rvwheels("publish", "--partial", "--to", f"dir:{tmp_path}/.rvwheels/public", cwd=project)


BACKEND_THAT_ONLY_BUILDS = """
from setuptools import build_meta

def build_wheel(*arguments, **options):
    print("ran-the-" + "build")
    return build_meta.build_wheel(*arguments, **options)
"""


def test_a_backend_that_tells_nothing_beforehand_builds_once_and_its_wheel_verifies(tmp_path):
    files = extension_project(setup="name='Late_Name', version='7'") | {"only.py": BACKEND_THAT_ONLY_BUILDS}
    files["pyproject.toml"] = (
        '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "only"\nbackend-path = ["."]\n'
    )
    project = write_files(tmp_path, files)
    (job,) = rvwheels("build", ".", *TARGET, "--json", cwd=project).json["jobs"]
    assert (job["name"], job["version"]) == ("late-name", "7")
    assert "/wheelhouse/late_name-7-" in job["wheels"][0]
    assert logs_in(project).count("ran-the-build") == 1
    assert "identical" in rvwheels("verify", "late-name", cwd=project).out
