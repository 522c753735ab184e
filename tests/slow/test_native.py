"""`nox -s native`: rvwheels on a riscv64 machine, where nothing is emulated as far as it can tell.

Its disk is kept in pytest's cache, so a second run goes on from the first. `--cache-clear` starts over.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from builder.containers.twin.host_tools import HostToolsPlan, get_host_tools
from tests.support.cli import rvwheels
from tests.support.engines import own_engine
from tests.support.projects import Yard, record_of
from tests.support.riscv64_host import CACHE, Riscv64Host

pytestmark = pytest.mark.timeout(6 * 3600)

INSTALL = """
if command -v cc gcc; then exit 1; fi
[ -d venv ] || python3.13 -m venv --without-pip venv
pip() { /opt/python/cp313-cp313/bin/python -m pip --python venv/bin/python --disable-pip-version-check "$@"; }
[ -x venv/bin/rvwheels ] && again=(--force-reinstall --no-deps)
pip install --no-compile "${again[@]}" /share/dist/*.whl
"""


@pytest.fixture(scope="module")
def image():
    return rvwheels("image", "prepare", "debian", "--json").json["reference"]


@pytest.fixture(scope="module")
def board(request, image):
    host = Riscv64Host(request.config.cache.mkdir("riscv64-host"))
    host.prepare(image)
    shutil.rmtree(host.share / "dist", ignore_errors=True)
    build = [sys.executable, "-m", "build", "--wheel", "--outdir", host.share / "dist"]
    subprocess.run([*build, Path(__file__).parents[2]], check=True, capture_output=True)
    host.run(INSTALL)
    return host


def test_ccache_is_set_up_for_a_riscv64_host(image):
    """Needs no machine: a container runs these tools as that host would."""
    plan = HostToolsPlan("ccache", ("usr/bin/ccache",), ("ccache",))
    tools = get_host_tools(plan, CACHE, print, "riscv64")
    with own_engine() as engine, engine.container(image, [tools.mount]) as container:
        assert "ccache version" in container.output([f"{tools.home}/usr/bin/ccache", "--version"], "run it")


def test_a_wheel_is_built_and_tested_with_the_machines_own_podman_and_ccache(board):
    shutil.rmtree(board.share / "workspace", ignore_errors=True)
    yard = Yard(board.share / "workspace")
    yard.add(test={"run": "python -c 'import tiny; assert tiny.answer() == 42'"})
    board.run("""
        rvwheels doctor --json >/share/doctor.json
        cd /share/workspace
        rvwheels build tiny --force
    """)
    assert json.loads((board.share / "doctor.json").read_text())["ok"]
    (wheel,) = yard.wheels
    record = record_of(wheel)
    assert (record["host"]["architecture"], record["acceleration"]["used"]) == ("riscv64", "native")
    assert [(test["cpu"], test["kernel"].endswith("riscv64")) for test in record["tested"]] == [(None, True)]
    assert record["cache"]["compiler_hits"] + record["cache"]["compiler_misses"] > 0
