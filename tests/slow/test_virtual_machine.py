"""`nox -s vm`: real builds that are tested in the virtual machine, under limits and interrupts."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import rvwheels
from tests.support.cross_wheels import RDCYCLE, RESERVE, ZBB, CrossWheel
from tests.support.engines import wait_until
from tests.support.index_servers import served_folder
from tests.support.projects import Yard, extension_project, log_of, record_of, warm_cache

IN_VM = ("--test-machine=vm", "--jobs=1")
WAIVED = {"allow": dict.fromkeys(("privileged-counter", "isa-baseline", "low-load-address"), "on purpose")}
LOW_PROGRAM = """
echo 'int main(void) { return 0; }' | gcc -no-pie -xc - -o tool
patchelf --set-rpath "$(printf '/far%.0s' {1..200})" tool
"""
FAULTS = {
    "rdcycle": (RDCYCLE, "", "is rdcycle"),
    "zbb": (ZBB, "", "is from Zbb"),
    "sv39": (RESERVE.format(260), "", "MemoryError"),
    "low-address": ("", LOW_PROGRAM, "tool crashes at start"),
}
SUITE = """
import os
def test_passes_and_is_not_repeated():
    with open("/tmp/runs", "a") as runs: runs.write("passed ")
def test_fails_the_first_time():
    with open("/tmp/runs", "a") as runs: runs.write("tried ")
    assert os.uname().machine != "riscv64" or open("/tmp/runs").read() == "passed tried tried "
"""


@pytest.fixture
def yard(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    return Yard(tmp_path)


@pytest.fixture
def wheel(tmp_path):
    made = CrossWheel(tmp_path)
    made.module("demo.core")
    return made.write()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_build_whose_audit_is_waived_fails_there(yard, fault):
    on_import, before_each, expected = FAULTS[fault]
    setup = "data_files=[('bin', ['tool'])]" if before_each else ""
    files = extension_project(top="#include <sys/mman.h>", on_import=on_import, setup=setup)
    yard.add(files, build={"before-each": before_each}, audit=WAIVED, limits={"memory": "2G"})
    (job,) = yard.build("tiny", *IN_VM, expect=1).json["jobs"]
    assert expected in log_of(job).partition("in a virtual machine")[2]
    assert not yard.wheels


def test_only_the_tests_that_failed_are_repeated_there(yard):
    yard.add(extension_project() | {"tests/test_it.py": SUITE}, test={"suite": True})
    yard.build("tiny", *IN_VM)
    excuses = record_of(yard.wheels[0])["tested"][0]["suite"]["excuses"]
    assert excuses == {"tests/test_it.py::test_fails_the_first_time": "it passes when it is run again"}


@pytest.mark.parametrize("name", ["markupsafe", "ujson", "psutil", "lz4", "cffi"])
def test_a_package_of_the_catalogue_passes_there(yard, name):
    recipes = Path(__file__).parents[2]
    options = ["--image=debian", "--python=cp313", f"--out={yard.root}/wheelhouse", *IN_VM]
    (yard.root / "recipes").symlink_to(recipes / "recipes")
    (yard.root / "patches").symlink_to(recipes / "patches")
    rvwheels("build", name, *options, cwd=yard.root)
    tested = [test for wheel in yard.wheels for test in record_of(wheel)["tested"]]
    assert {(test["machine"], test["cpu"]) for test in tested} == {("vm", "sifive-u54")}


def test_the_guest_has_the_limits_and_the_network_that_the_recipe_asks_for(yard, wheel):
    with served_folder(yard.root) as url:
        # To the guest, the host's loopback is 10.0.2.2.
        fetch = f"curl --noproxy '*' -sSf {url.replace('127.0.0.1', '10.0.2.2')} >/dev/null"
        run = f"[[ $(nproc) == 1 ]]\n{fetch}\necho fetched\npython -c 'b\"x\" * (900 << 20)'"
        yard.add(name="demo", test={"run": run, "network": True}, limits={"memory": "1G"})
        outcome = yard.run("test", wheel, "--test-machine=vm", "--json", expect=1)
    assert "fetched" in log_of(outcome.json["tests"][0])
    assert "MemoryError" in outcome.err or "out of memory" in outcome.err


def machines_of(yard):
    """The mounts of QEMU's container name the cache."""
    found = subprocess.run(["pgrep", "-f", "qemu-system-riscv64"], capture_output=True, text=True).stdout
    return [pid for pid in found.split() if str(yard.root) in Path(f"/proc/{pid}/mountinfo").read_text()]


def test_the_time_limit_ends_the_machine(yard, wheel):
    yard.add(name="demo", test={"run": "sleep 9999", "machine": "vm"}, limits={"timeout": "10s"})
    assert "timed out after 10s" in yard.run("test", wheel, expect=1).err
    assert not machines_of(yard)


def test_an_interrupt_ends_the_machine(yard):
    yard.add(test={"run": "echo asleep; sleep 9999"})
    process = yard.start("build", "tiny", *IN_VM)
    logs = yard.root / ".rvwheels/runs"
    wait_until(lambda: any("asleep" in log.read_text() for log in logs.glob("*/*.log")), seconds=600)
    assert machines_of(yard)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert not machines_of(yard)
    assert not list(Path(os.environ["RVWHEELS_CACHE"], "runs").iterdir())
    assert [json.loads(path.read_text())["status"] for path in logs.glob("*/*.record.json")] == ["cancelled"]
