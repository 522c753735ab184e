import pytest

from tests.support.projects import extension_project, log_of, record_of

ABI3 = {
    "extension": "py_limited_api=True, define_macros=[('Py_LIMITED_API', '0x030D0000')]",
    "setup": "options={'bdist_wheel': {'py_limited_api': 'cp313'}}",
}

CIBUILDWHEEL = """
[tool.cibuildwheel]
build = "nothing*"
before-all = "echo project-before-all; touch {{project}}/prepared"
before-build = "echo project-before-build $FROM_OVERRIDE; test -e prepared"
environment-pass = ["HOST_SECRET"]
audit-command = "touch {canary} {{wheel}}"
repair-wheel-command = "false"
container-engine = {{ name = "docker", create-args = ["--volume=/:/host"] }}
config-settings = {{ "--build-option" = "--build-number=7" }}
test-requires = ["iniconfig"]
test-command = "python -c 'import iniconfig, tiny; print(\\"tested\\", tiny.answer())' && test -e {{project}}/setup.py"

[tool.cibuildwheel.environment]
CFLAGS = "-DANSWER=$(mkdir -p {canary}; expr 6 '*' 7)"
LEAK = "[$HOST_SECRET]"
CONTESTED = "project"

[[tool.cibuildwheel.overrides]]
select = "cp313-*riscv64"
inherit.environment = "append"
environment = {{ FROM_OVERRIDE = "overridden" }}
"""


def test_cibuildwheel_takes_the_projects_build_settings_and_nothing_of_the_host(yard):
    canary = yard.root / "canary"
    files = extension_project(answer="ANSWER", setup="setup_requires=['six']")
    files["pyproject.toml"] += CIBUILDWHEEL.format(canary=canary)
    before_each = 'echo "recipe-before-each $CONTESTED $LEAK [$HOST_SECRET] {project}"; [[ ! -e /host && $(ls /sys/class/net) == lo ]]'
    build = {"driver": "cibuildwheel", "before-all": "echo recipe-before-all", "before-each": before_each}
    yard.add(files, build=build, env={"CONTESTED": "recipe"})
    (job,) = yard.build(env={"HOST_SECRET": "hunter2", "CIBW_BEFORE_BUILD": "false"}).json["jobs"]
    log = log_of(job)
    expected = ["project-before-all", "recipe-before-all", "project-before-build overridden"]
    expected += ["recipe-before-each recipe [] [] {project}", "tested 42"]
    assert [line for line in log.splitlines() if line in expected] == expected
    assert "cibuildwheel version" in log and "hunter2" not in log
    assert not canary.exists()
    (wheel,) = yard.wheels
    assert wheel.name.startswith("tiny-1.0-7-cp313")
    assert "six" in [pin["name"] for pin in record_of(wheel)["requirements"]]


def test_script_driver_shares_repair_and_tests(yard):
    run = 'pip wheel --no-deps --no-build-isolation --wheel-dir "$WHEEL_DIR" .'
    yard.add(build={"driver": "script", "run": run})
    (job,) = yard.build("tiny", "--build-tag", "2").json["jobs"]
    assert "import tiny: ok" in log_of(job)
    assert yard.wheels[0].name.startswith("tiny-1.0-2-cp313-cp313-manylinux")


@pytest.mark.parametrize("kind", ["abi3", "per-python"])
def test_an_abi3_wheel_is_delivered_once_and_tested_on_each_python(yard, kind):
    yard.add(extension_project(**ABI3), pythons=["cp313", "cp314"], build={"kind": kind})
    for status in ("built", "cached"):
        jobs = yard.build().json["jobs"]
        (wheel,) = yard.wheels
        assert [(job["status"], job["wheels"]) for job in jobs] == [(status, [str(wheel)])] * 2
    assert "-cp313-abi3-" in wheel.name
    assert [test["python"] for test in record_of(wheel)["tested"]] == ["cp313", "cp314"]


def test_an_abi3_wheel_that_fails_on_one_python_is_not_delivered(yard):
    only_313 = {"run": "python -c 'import sys; sys.exit(sys.version_info >= (3, 14))'"}
    yard.add(extension_project(**ABI3), pythons=["cp313", "cp314"], build={"kind": "abi3"}, test=only_313)
    outcome = yard.build(expect=1)
    assert [job["status"] for job in outcome.json["jobs"]] == ["failed", "failed"]
    assert "failed in step test" in outcome.err
    assert not yard.wheels


def test_abi3audit_refuses_a_symbol_outside_the_stable_abi(yard):
    files = extension_project(top="int PyFrame_GetLasti(void *);", answer="PyFrame_GetLasti(self)", **ABI3)
    yard.add(files, build={"kind": "abi3"})
    outcome = yard.build(expect=1)
    assert "more than the stable ABI" in outcome.err
    assert "PyFrame_GetLasti" in log_of(outcome.json["jobs"][0])
