"""From an empty folder to a working application on riscv64, with rvwheels as a user installs it.

Each folder of `stacks/` has the requirements, and a script that uses them. To leave a large package's
compile out, name a folder with its wheel in `PIP_FIND_LINKS`.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import ROOT

pytestmark = pytest.mark.timeout(12 * 3600)

INSTALL_AND_RUN = """\
python -m venv --without-pip /tmp/board
pip --python /tmp/board install --quiet --no-compile --no-index --find-links wheels -r requirements.txt
source /tmp/board/bin/activate
python script.py
"""


@pytest.fixture(autouse=True)
def private_cache():
    """The user's own cache is used, so that a second run compiles nothing."""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    uv, tool = [sys.executable, "-m", "uv"], tmp_path_factory.mktemp("tool")
    subprocess.run([*uv, "venv", "--python", sys.executable, tool], check=True)
    subprocess.run([*uv, "pip", "install", "--python", tool, f"git+{ROOT.as_uri()}"], check=True)
    return tool / "bin/rvwheels"


@pytest.mark.parametrize(
    ("stack", "answer"),
    [
        ("dashboard", "upb {'board': ['large', 'small'], 'watts': [8.0, 4.25]}"),
        ("notebook", "riscv64 9592"),
        ("data_science", "riscv64 1.5 (640, 480) OK"),
        ("vision", "riscv64 (9, 8, 2, 20) (39, 8, 2, 20)"),
    ],
    ids=["dashboard", "notebook", "data_science", "vision"],
)
def test_a_requirements_file_becomes_a_folder_that_works_offline(installed, tmp_path, stack, answer):
    folder = shutil.copytree(Path(__file__).parent / "stacks" / stack, tmp_path / stack)

    def rvwheels(command, *arguments):
        typed = [installed, command, "--image=debian", "--python=cp313", *arguments]
        return subprocess.run(typed, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout

    rvwheels("build", "-r", "requirements.txt", "--out=wheels")
    printed = rvwheels("run", "--accel=off", "--", "bash", "-ec", INSTALL_AND_RUN)

    assert printed.splitlines()[-1] == answer
