"""`--test-machine vm`. tests/slow/test_virtual_machine.py has real builds, limits and interrupts."""

import re
import subprocess

from tests.support.audit_wheels import MAIN
from tests.support.cross_wheels import RDCYCLE, RESERVE, ZBB, CrossWheel
from tests.support.engines import wait_until
from tests.support.projects import log_of

SCRIPT = """
[[ $(id -un) == tester && $(ls /sys/class/net) == lo && $(</proc/sys/vm/mmap_min_addr) == 65536 ]]
[[ ! -e /tmp/mark ]] && touch /tmp/mark ~/mark mark "$VIRTUAL_ENV/mark"
echo "boot $(</proc/sys/kernel/random/boot_id) $ODD" >/dev/stderr
PYTHONFAULTHANDLER=1 demo-tool
"""
ODD = "it's `odd`; é"


def test_what_dies_on_a_board_dies_there_and_one_boot_serves_every_wheel(yard, tmp_path_factory):
    def wheel(python, tool="", program_flags=(), **modules):
        made = CrossWheel(tmp_path_factory.mktemp(python))
        for name, on_import in modules.items():
            made.module(f"demo.{name}", on_import)
        made.binary("demo/program", MAIN, "-no-pie", *program_flags)
        made.text("demo-1.0.data/scripts/demo-tool", tool)
        return made.write(python)

    wheels = [
        wheel("cp39", cycle=RDCYCLE, huge=RESERVE.format(260), zbb=ZBB),
        wheel("cp310", program_flags=["-Wl,-Ttext-segment=0xf000"], sound=""),
        wheel("cp311", "#!python\nimport demo.late", late='if (getenv("PYTHONFAULTHANDLER")) *(int *)8 = 0;'),
        wheel("cp312", "#!/bin/true", time=RDCYCLE.replace("rdcycle", "rdtime"), large=RESERVE.format(100)),
    ]
    yard.add(name="demo", test={"run": SCRIPT, "env": {"ODD": ODD}})
    results = yard.run("test", *wheels, "--test-machine=vm", "--json", expect=1).json["tests"]
    assert [result["status"] for result in results] == ["failed", "failed", "failed", "passed"]
    modules, low, late, sound = map(log_of, results)
    assert re.search(r"SIGILL .* in demo/cycle.abi3.so at offset 0x\w+: .* is rdcycle", modules)
    assert re.search(r"SIGILL .* in demo/zbb.abi3.so at offset 0x\w+: .* is from Zbb", modules)
    assert "import demo.huge: failed (MemoryError)" in modules
    assert "demo/program crashes at start: Segmentation fault" in low
    assert re.search(r"crash: demo-tool died of SIGSEGV .* in demo/late.abi3.so", late)
    assert re.search(r"#0 PyInit_late .*in late.abi3.so", late)
    assert re.findall(r"boot \S+ .*", late) == re.findall(rf"boot \S+ {ODD}", sound) != []
    assert results[-1]["cpu"] == "sifive-u54" and results[-1]["kernel"].endswith("-riscv64")


def test_a_virtual_machine_ends_when_its_run_is_killed(yard, tmp_path_factory, private_cache):
    made = CrossWheel(tmp_path_factory.mktemp("wheel"))
    made.module("demo.sound", "")
    yard.add(name="demo", test={"run": "sleep 3600"})
    process = yard.start("test", made.write("cp313"), "--test-machine=vm")

    def machines():
        """Only those whose container mounts a folder of this test's cache."""
        found = subprocess.run(["pgrep", "-f", "qemu-system-riscv64"], capture_output=True, check=False)
        return [pid for pid in found.stdout.decode().split() if private_cache.name in mounts_of(pid)]

    wait_until(machines)
    process.kill()
    process.wait()
    wait_until(lambda: not machines(), 60)


def mounts_of(pid):
    return subprocess.run(
        ["cat", f"/proc/{pid}/mountinfo"], capture_output=True, text=True, check=False
    ).stdout
