"""`nox -s aarch64`: the twins of an aarch64 host, which QEMU runs here in place of that CPU."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from builder.containers import DATA
from tests.support import cli
from tests.support.projects import Yard, answering, extension_project, log_of, record_of, warm_cache

AS_ON_AARCH64 = (
    "import platform; platform.machine = lambda: 'aarch64'; from builder.cli.main import main; main()"
)
ARE_THE_TWINS = """
for program in "$(gcc -print-prog-name=as)" bash; do
    file -bL "$(command -v "$program")" | grep -q aarch64
done
test "$(uname -m)" = riscv64
"""


@pytest.fixture
def aarch64_programs():
    script = (DATA / "register-qemu.sh").read_text().replace("riscv64", "aarch64")
    if not Path("/proc/sys/fs/binfmt_misc/qemu-aarch64").exists():
        sudo = ["sudo"] if os.geteuid() else []
        subprocess.run([*sudo, "sh", "-c", script, "sh", "/usr/lib/binfmt.d"], check=True)


def cpu_of_both_qemus(yard):
    """Both read QEMU_CPU. For riscv64, an old QEMU lacks `max` and a new one lacks `any`."""
    trial = yard.run("run", "--image=debian", "--accel=off", "--", "env", "QEMU_CPU=max", "true", expect=None)
    return "max" if trial.code == 0 else "any"


@pytest.mark.timeout(1800)
@pytest.mark.usefixtures("aarch64_programs")
def test_they_pass_their_checks_and_give_the_same_wheel(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    yard = Yard(tmp_path)
    files = extension_project(language="cpp", top="#include <string>", answer='std::stoi("42")')
    yard.add(files, env={"QEMU_CPU": cpu_of_both_qemus(yard)}, test=answering(42))
    yard.build("tiny", "--out=usual")

    monkeypatch.setattr(cli, "COMMAND", [sys.executable, "-c", AS_ON_AARCH64])
    yard.run("run", "--image=debian", "--", "bash", "-ec", ARE_THE_TWINS)
    (job,) = yard.build("tiny", "--force").json["jobs"]
    (wheel,) = yard.wheels
    record = record_of(wheel)
    assert (record["host"]["architecture"], record["acceleration"]["used"]) == ("aarch64", "exact")
    assert "calls the backend on the interpreter's twin" in log_of(job)
    assert wheel.read_bytes() == (yard.root / "usual" / wheel.name).read_bytes()
