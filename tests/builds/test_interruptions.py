import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from builder.containers.engine import client
from tests.support.engines import derived_image, own_engine, wait_until
from tests.support.machine import signal_until_it_ends
from tests.support.projects import log_of

MARK = "86399"
HANGS = {"before-each": f"echo asleep; sleep {MARK}{os.getpid()}"}


def sleepers():
    """Processes of this test's containers, which the host sees like any other."""
    return subprocess.run(
        ["pgrep", "-f", f"sleep {MARK}{os.getpid()}"], capture_output=True, check=False
    ).stdout.split()


def start_hanging_build(yard, *arguments, **streams):
    yard.add(build=HANGS)
    process = yard.start("build", "tiny", *arguments, **streams)
    wait_until(lambda: any("asleep" in log.read_text() for log in yard.root.glob(".rvwheels/runs/*/*.log")))
    assert sleepers()
    return process


def statuses(yard):
    return [
        json.loads(path.read_text())["status"] for path in yard.root.glob(".rvwheels/runs/*/*.record.json")
    ]


@pytest.mark.parametrize("is_repeated", [False, True])
def test_an_interrupt_leaves_no_container_and_no_wheel(yard, private_cache, is_repeated):
    yard.add(name="waiting")
    process = start_hanging_build(yard, "waiting", "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.send_signal(signal.SIGINT)
    if is_repeated:
        signal_until_it_ends(process)
    out, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert [(job["name"], job["status"]) for job in json.loads(out)["jobs"]] == [
        ("tiny", "cancelled"),
        ("waiting", "cancelled"),
    ]
    assert b"failed" not in err and b"Traceback" not in err
    assert not sleepers()
    assert not list((private_cache / "runs").iterdir())
    assert not list(yard.root.glob("wheelhouse/*"))
    assert statuses(yard) == ["cancelled"]


def test_a_killed_run_leaves_nothing_and_a_live_one_is_not_disturbed(yard, private_cache):
    process = start_hanging_build(yard)
    yard.run("image", "list")
    assert sleepers()
    process.kill()
    process.wait()
    wait_until(lambda: not sleepers(), 60)
    wait_until(lambda: not list((private_cache / "runs").iterdir()), 60)


def test_a_test_that_floods_its_output_leaves_a_small_log_with_the_start_and_the_end(yard):
    yard.add(test={"run": "echo first words; head -c 40M < <(yes flood); echo last words; exit 1"})
    outcome = yard.build("tiny", "--verbose", expect=1)
    for text in (log_of(outcome.json["jobs"][0]), outcome.err):
        assert len(text) < 20_000_000
        assert text.index("first words") < text.index("of output are left out") < text.rindex("last words")


def test_cleaning_up_spares_the_users_own_container_on_our_image(yard, debian_image, private_cache):
    with derived_image(debian_image["reference"], "true") as image, own_engine() as own:
        theirs = own.api.create_container(image)["Id"]
        try:
            (private_cache / "runs/dead").mkdir()
            yard.run("image", "list")
            assert not (private_cache / "runs/dead").exists()
            assert own.api.inspect_container(theirs)["Config"]["Cmd"] == ["/bin/bash"]
        finally:
            own.remove(theirs)


def test_no_process_outlives_its_container_and_another_containers_are_spared(debian_image):
    def processes(container):
        return subprocess.run(["pgrep", "-f", container.id], capture_output=True, check=False).stdout.split()

    with own_engine() as own, own.container(debian_image["reference"]) as staying:
        with own.container(debian_image["reference"]) as leaving:
            leaving.output(["true"], "run")
            staying.output(["true"], "run")
            assert processes(leaving)
        wait_until(lambda: not processes(leaving), seconds=30)
        assert processes(staying)
        assert staying.output(["echo", "alive"], "run") == "alive\n"


def test_a_warning_says_when_podmans_monitors_are_not_found(debian_image, monkeypatch, capsys):
    end_monitors = client.end_monitors
    for takes in (True, False):
        monkeypatch.setattr(client, "end_monitors", lambda name, takes=takes: end_monitors(name) and takes)
        with own_engine() as own, own.container(debian_image["reference"]) as container:
            container.output(["true"], "run")
        assert ("conmon processes were not found" in capsys.readouterr().out) == (own.private and not takes)


def test_a_timeout_ends_the_build_and_names_the_limit(yard):
    yard.add(build=HANGS, limits={"timeout": "4s"})
    outcome = yard.build(expect=1)
    assert "timed out after 4s (limits.timeout)" in outcome.err
    (record,) = yard.root.glob(".rvwheels/runs/*/*.record.json")
    assert json.loads(record.read_text())["failure"]["timed_out"]
    assert not sleepers()


def test_the_memory_limit_holds(yard):
    yard.add(build={"before-each": "python -c 'bytearray(b\"x\") * (900 << 20)'"}, limits={"memory": "400M"})
    outcome = yard.build(expect=1)
    assert "exited with code 137" in outcome.err and "memory" in outcome.err
    assert "rvwheels: error: out of memory" in log_of(outcome.json["jobs"][0])


def test_a_build_whose_compiles_do_not_fit_side_by_side_goes_on_with_fewer(yard):
    # Each compile holds 1.2 GB for a while, and the script asks make for all of them at once.
    hog = "dd if=/dev/zero bs=1200M count=1 iflag=fullblock | (head -c 1; sleep 2; cat) >/dev/null"
    makefile = f"SHELL = bash\n.SHELLFLAGS = -o pipefail -c\nall: a b c\na b c:\n\t{hog}\n"
    script = f"echo '{makefile}' >Makefile; make -j"
    yard.add(build={"before-each": script}, limits={"memory": "2G"})
    outcome = yard.build("tiny", "--jobs=2")
    assert "out of memory on 2 cores, so it goes on with 1" in outcome.err
    assert [job["status"] for job in outcome.json["jobs"]] == ["built"]


def test_a_gigabyte_of_output_fills_neither_the_memory_nor_the_disk(yard):
    line = "x" * 199
    yard.add(
        build={
            "before-each": f"for i in {{1..1000}}; do echo {line}; done >/tmp/block; cat $(printf '/tmp/block %.0s' {{1..5400}})"
        }
    )
    process = yard.start("build", "tiny")
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max([peak, *(int(row.split()[1]) for row in status.splitlines() if row.startswith("VmHWM"))])
        time.sleep(0.2)
    (log,) = yard.root.glob(".rvwheels/runs/*/*.log")
    size = log.stat().st_size
    log.unlink()
    assert (process.returncode, len(yard.wheels)) == (0, 1)
    assert size < 16 << 20
    assert 0 < peak < 300 * 1024


def test_shell_on_failure_opens_where_the_command_failed(yard):
    yard.add(env={"OWN": "value"}, build={"before-each": "touch evidence; false"})
    process = yard.start(
        "build", "tiny", "--shell-on-failure", stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    _, err = process.communicate('echo "found $(ls evidence) $OWN in $PWD"\n')
    assert "found evidence value in /job/src" in err
    assert process.returncode == 1
