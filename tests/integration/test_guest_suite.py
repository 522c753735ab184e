"""The script that runs a suite, with the real pytest."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from builder.containers.engine.container import GUEST
from builder.guest.testing.run_suite import COMMAND, MARK
from tests.support.upstream import write_files

PYTEST = f"{sys.executable} -m pytest -q -p no:cacheprovider"
TESTS = """
import os, time, pytest
def test_passes(): pass
def test_fails(): assert 255 == -1
def test_crashes(): os.abort()
def test_hangs(): time.sleep(99)
def test_skips(): pytest.skip()
def test_last(): pass
"""


def outcomes(root, files, *scripts, **plan):
    write_files(root, files)
    shutil.copyfile(GUEST.source / "testing/suite_plugin.py", root / "_rvwheels_suite.py")
    (root / "plan").write_text(
        json.dumps({"scripts": scripts, "seconds": 90, "patience": 3, "only": None, "explains": False} | plan)
    )
    command = [sys.executable, "-IS", GUEST.source / "testing/run_suite.py", "plan"]
    output = subprocess.check_output(command, cwd=root, env=os.environ | {"PYTHONPATH": str(root)}, text=True)
    report = json.loads(output.rpartition(MARK)[2])
    tests = {name.rpartition("/")[2]: test["outcome"] for name, test in report["tests"].items()}
    return tests, report


def test_every_test_gets_its_outcome_whatever_the_others_do(tmp_path):
    files = {"test_a.py": TESTS, "test_b.py": "import os; os.abort()", "test_c.py": "import absent"}
    tests, report = outcomes(tmp_path, files, f"{PYTEST} -x -n 2 && touch went-on")
    assert tests == {
        "test_a.py": "imported",
        "test_b.py": "crashed",
        "test_c.py": "failed",
        "test_a.py::test_passes": "passed",
        "test_a.py::test_fails": "failed",
        "test_a.py::test_crashes": "crashed",
        "test_a.py::test_hangs": "slow",
        "test_a.py::test_skips": "skipped",
        "test_a.py::test_last": "passed",
    }
    assert report["unreached"] == 0 and (tmp_path / "went-on").exists()


def test_only_the_named_tests_run_and_a_script_that_finds_none_gives_way(tmp_path):
    only = [f"{tmp_path}/test_a.py::test_last"]
    tests, report = outcomes(
        tmp_path, {"test_a.py": TESTS, "test_b.py": "1 / 0"}, f"{PYTEST} gone", PYTEST, only=only
    )
    assert (tests, report["script"]) == ({"test_a.py": "imported", "test_a.py::test_last": "passed"}, 1)


@pytest.mark.parametrize(("script", "outcome"), [("true", "passed"), ("false", "failed"), ("sleep 99", None)])
def test_a_script_without_pytest_is_one_test_and_none_fails_for_want_of_time(tmp_path, script, outcome):
    tests, report = outcomes(tmp_path, {}, script, seconds=2)
    assert (tests.get(COMMAND), report["unreached"]) == (outcome, outcome is None)


def test_a_suite_that_takes_too_long_to_collect_runs_the_files_that_it_reached(tmp_path):
    slow = "import time; time.sleep(4)\ndef test_it(): pass"
    files = {f"test_{number}.py": slow for number in range(5)}
    tests, report = outcomes(tmp_path, files, PYTEST, seconds=12, patience=12)
    assert tests == {"test_0.py": "imported", "test_0.py::test_it": "passed"}
    assert report["unreached"] == 4


def test_the_import_of_a_file_is_timed_so_that_a_slow_one_is_told_from_a_hang(tmp_path):
    files = {"test_a.py": "import time; time.sleep(0.5)\ndef test_it(): pass"}
    _, report = outcomes(tmp_path, files, PYTEST, patience=30)
    assert report["tests"][f"{tmp_path}/test_a.py"]["seconds"] >= 0.5


def test_a_repeat_shows_the_values_in_an_assertion(tmp_path):
    name = f"{tmp_path}/test_a.py::test_it"
    _, report = outcomes(
        tmp_path, {"test_a.py": "def test_it(n=6): assert n * 7 == 0"}, PYTEST, explains=True
    )
    assert "(6 * 7) == 0" in report["tests"][name]["text"]
