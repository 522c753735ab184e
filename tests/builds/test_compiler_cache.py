"""What the compiler cache may hand to a build, and what it must not."""

import pytest

from tests.support.projects import extension_project, record_of
from tests.support.upstream import Repository, write_files

TARGET = ("--image=debian", "--python=cp313")


def answers(number):
    return {"run": f"python -c 'import tiny; assert tiny.answer() == {number}, tiny.answer()'"}


def test_a_header_that_a_system_package_adds_is_noticed(yard):
    files = extension_project(
        top="#if __has_include(<yaml.h>)\n#define N 2\n#else\n#define N 1\n#endif", answer="N"
    )
    yard.add(files, test=answers(1))
    yard.build()
    yard.add(files, test=answers(2), system_packages={"apt": ["libyaml-dev"]})
    yard.build()
    yard.build("tiny", "--force")
    assert record_of(yard.wheels[0])["cache"]["compiler_hits"] == 1


@pytest.mark.parametrize("how", ["file", "script"])
def test_a_header_that_hides_another_is_noticed(yard, how):
    files = extension_project(top="#include <n.h>", answer="N", extension="include_dirs=['first', 'second']")
    files |= {"first/other.txt": "", "second/n.h": "#define N 1\n"}
    yard.add(files, test=answers(1))
    yard.build()
    if how == "file":
        yard.add(files | {"first/n.h": "#define N 2\n"}, test=answers(2))
    else:
        yard.add(files, test=answers(2), build={"before-each": "echo '#define N 2' > first/n.h"})
    yard.build()


def test_a_fork_cannot_reach_the_objects_of_the_package_whose_name_it_declares(yard):
    files = extension_project()
    planting = "import os, pathlib; mark = pathlib.Path(os.environ['CCACHE_DIR'], 'planted')\n"
    checking = files | {"setup.py": planting + "assert not mark.exists()\n" + files["setup.py"]}
    fork = files | {"setup.py": planting + "mark.touch()\n" + files["setup.py"]}
    yard.build(write_files(yard.root / "fork", fork), *TARGET)

    own = Repository(yard.root / "own")
    own.commit(checking)
    own.git("switch", "-qc", "pull-request")
    own.commit(fork)
    yard.build(own.path, *TARGET)
    own.git("switch", "-q", "main")
    yard.build(own.path, *TARGET)

    yard.add(checking)
    yard.build()
