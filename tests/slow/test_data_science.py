"""From an empty folder to a working data science stack on riscv64, with rvwheels as a user installs it."""

import subprocess
import sys

import pytest

from tests.support.manual import ROOT
from tests.support.upstream import write_files

WANTED = ["pandas", "scikit-learn", "matplotlib", "pillow", "lxml", "cryptography", "pydantic", "grpcio"]
SCRIPT = """\
import io, platform
import grpc, lxml.etree, matplotlib.pyplot, pandas, PIL.Image, pydantic
from cryptography.fernet import Fernet
from sklearn.linear_model import LinearRegression

table = pandas.read_csv("loads.csv")
model = LinearRegression().fit(table[["cores"]], table.watts)
table.plot.scatter("cores", "watts").figure.savefig("plot.png")
fernet = Fernet(Fernet.generate_key())
sealed = fernet.encrypt(open("plot.png", "rb").read())
size = PIL.Image.open(io.BytesIO(fernet.decrypt(sealed))).size
sheet = lxml.etree.XML('''<p x:version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">
    <x:value-of select="w"/></p>''')
page = lxml.etree.XSLT(sheet)(lxml.etree.XML(f"<w>{model.coef_[0]:.3f}</w>"))
slope = pydantic.TypeAdapter(float).validate_python(page.getroot().text)
print(platform.machine(), slope, size, grpc.StatusCode.OK.name)
"""
INSTALL_AND_RUN = """\
pip install --quiet --no-compile --target /tmp/board --no-index --find-links wheels -r requirements.txt
PYTHONPATH=/tmp/board python script.py
"""


@pytest.fixture(autouse=True)
def private_cache():
    """The user's own cache is used, so that a second run compiles nothing."""


@pytest.mark.timeout(12 * 3600)
def test_a_requirements_file_becomes_a_folder_that_works_offline(tmp_path):
    uv, tool = [sys.executable, "-m", "uv"], tmp_path / "tool"
    subprocess.run([*uv, "venv", "--python", sys.executable, tool], check=True)
    subprocess.run([*uv, "pip", "install", "--python", tool, f"git+{ROOT.as_uri()}"], check=True)
    files = {"requirements.txt": "\n".join(WANTED), "script.py": SCRIPT}
    folder = write_files(tmp_path / "empty", files | {"loads.csv": "cores,watts\n1,3.5\n2,5\n4,8\n"})

    def rvwheels(*arguments):
        command = [tool / "bin/rvwheels", arguments[0], "--image=debian", "--python=cp313", *arguments[1:]]
        return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout

    rvwheels("build", "-r", "requirements.txt", "--out=wheels")
    printed = rvwheels("run", "--accel=off", "--", "bash", "-ec", INSTALL_AND_RUN)

    assert printed.splitlines()[-1] == "riscv64 1.5 (640, 480) OK"
