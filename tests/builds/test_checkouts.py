"""`build PATH`. tests/slow/test_checkouts.py has upstream's own projects, and the action."""

from tests.support.cli import rvwheels
from tests.support.projects import extension_project, log_of, record_of
from tests.support.upstream import Repository, write_files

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
