import subprocess

import pytest

from builder.containers.twin.compiler import filled_script


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        (["all", "a b", ""], ["all", "a b", ""]),
        (["-j", "all"], ["-j4", "all"]),
        (["-j", "2nd"], ["-j4", "2nd"]),
        (["-j64", "--jobs=9", "-j0"], ["-j4", "-j4", "-j4"]),
        (["-j1"], ["-j1"]),
        (["--jobs", "2", "8"], ["-j4", "-j2", "8"]),
        (["-j", "64", "--", "all"], ["-j4", "-j4", "--", "all"]),
    ],
)
def test_make_and_ninja_get_no_more_jobs_than_the_build_has(given, passed):
    script = filled_script("bounded-jobs.sh", {"PROGRAM": "/usr/bin/printf '%s\\n'", "UNASKED": ""})
    said = subprocess.check_output(["/bin/sh", "-c", script, "make", *given], env={"JOBS": "4"}, text=True)
    assert said.splitlines() == passed
