"""Finding a project's tests and what they need, in the layouts that projects have."""

from pathlib import PurePosixPath

import pytest

from builder.pipeline.environment.project import project_in
from builder.pipeline.suite.finding import find_suite
from builder.pipeline.suite.requirements import imported_by, requirements_of
from builder.sources.index.target import usual_target
from tests.support.upstream import pinned, write_files

TEST = "def test_it():\n    pass\n"
CIBUILDWHEEL = '[tool.cibuildwheel]\ntest-command = "{}"\ntest-requires = ["own"]\n'


def suite_of(root, files, installed=None):
    project = project_in(write_files(root, files), ".")
    return find_suite(pinned(), project, "cp313", installed), project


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


@pytest.mark.parametrize(
    ("package", "installed", "ending"),
    [
        ("lib/space/demo", ["space", "space/demo"], " --pyargs space.demo.tests"),
        ("space/demo", ["space", "space/demo", "demo"], " --pyargs space.demo.tests"),
        ("lib/demo", ["demo"], " --pyargs demo.tests"),
        ("lib/helpers", ["demo"], "' ./lib/helpers/tests)"),
    ],
)
def test_the_wheel_says_where_a_packages_tests_belong(tmp_path, package, installed, ending):
    files = {f"{package}/__init__.py": "", f"{package}/tests/test_a.py": TEST}
    suite, _ = suite_of(tmp_path, files, set(map(PurePosixPath, installed)))
    assert suite.scripts[0].endswith(ending)


def test_a_way_to_start_that_loses_tests_gets_a_note(tmp_path):
    own = {"pyproject.toml": CIBUILDWHEEL.format("sh check.sh")}
    suite, _ = suite_of(tmp_path / "with", own | {"tests/test_a.py": TEST})
    usual, without_settings, without_conftest, command = map(suite.notes_on, suite.scripts)
    assert usual == without_settings == []
    assert "without conftest.py" in without_conftest[0] and "only the project's command" in command[0]

    suite, _ = suite_of(tmp_path / "without", own)
    assert suite.notes_on(suite.scripts[0]) == []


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
