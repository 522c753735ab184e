"""Finding a project's tests and what they need, in the layouts that projects have."""

import pytest

from builder.pipeline.environment.project import project_in
from builder.pipeline.suite.finding import find_suite
from builder.pipeline.suite.requirements import imported_by, requirements_of
from builder.sources.index.target import usual_target
from tests.support.upstream import pinned, write_files

TEST = "def test_it():\n    pass\n"
CIBUILDWHEEL = '[tool.cibuildwheel]\ntest-command = "{}"\ntest-requires = ["own"]\n'


def suite_of(root, files):
    project = project_in(write_files(root, files), ".")
    return find_suite(pinned(), project, "cp313"), project


@pytest.mark.parametrize(
    ("tests", "ending"),
    [
        (["tests/unit/test_a.py", "test_stray.py", "deps/zlib/tests/test_z.py"], " ./test_stray.py ./tests)"),
        (["tests.py"], " ./tests.py)"),
        (["Tests/test_a.py", "Tests/__init__.py"], "' ./Tests)"),
        (["python/test/a_test.py", "a/b/c/tests/test_z.py"], "' ./python/test)"),
        (["src/demo/sub/tests/test_a.py"], " --pyargs demo.sub.tests"),
        (["docs/test_a.py", "examples/tests/test_b.py"], None),
    ],
)
def test_the_projects_own_tests_are_found_and_no_others(tmp_path, tests, ending):
    packages = dict.fromkeys(("src/demo/__init__.py", "src/demo/sub/__init__.py", "tests/test_empty.py"), "")
    suite, _ = suite_of(tmp_path, packages | dict.fromkeys(tests, TEST))
    assert suite.scripts[0].endswith(ending) if ending else suite is None


@pytest.mark.parametrize(("command", "place"), [("pytest {project}/t", 0), ("sh check.sh", -1)])
def test_the_projects_command_goes_first_if_it_can_name_each_test(tmp_path, command, place):
    suite, _ = suite_of(tmp_path, {"tests/test_a.py": TEST, "pyproject.toml": CIBUILDWHEEL.format(command)})
    assert command.replace("{project}", "/job/src") in suite.scripts[place]


def test_requirements_come_from_every_list_without_linters_pins_or_addresses(tmp_path):
    files = {
        "tests/test_a.py": "import os, yaml\nimport yaml\nimport helper\nfrom attr import s\n" + TEST,
        "tests/helper.py": "",
        "pyproject.toml": CIBUILDWHEEL.format("pytest") + '[dependency-groups]\ntest = ["grouped", "ruff"]\n',
        "requirements-test.txt": "\ufeffpinned==1\r\nfar @ https://downloads.invalid/far-1-py3-none-any.whl\r\n",
        "requirements-dev.txt": "PyYAML>=6\nipython\npytest-mock\n",
        "tox.ini": "[testenv]\ndeps =\n  of-tox\n  py27: mock\n",
    }
    metadata = b"""Provides-Extra: testing\nProvides-Extra: docs
Requires-Dist: extra; extra == "testing"\nRequires-Dist: furo; extra == "docs"
Requires-Dist: windows; sys_platform == "win32" and extra == "testing"\n"""
    suite, project = suite_of(tmp_path, files)
    found = requirements_of(suite, project, metadata, usual_target("debian", "cp313"))
    assert sorted(found) == ["PyYAML>=6", "extra", "grouped", "of-tox", "own", "pinned", "pytest-mock"]
    assert imported_by(suite, project) == {"yaml", "attr"}
