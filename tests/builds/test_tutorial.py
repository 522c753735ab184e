"""The tutorial's commands, as typed and in one shell."""

import os
import re
import subprocess

from tests.support.manual import ROOT

END = "--- end of a command ---"


def steps_of(page):
    """Each command, with the lines of output that the page shows for it."""
    blocks = "".join(re.findall(r"(?s)```console\n(.*?)```", page))
    return [(step.partition("\n")[0], step.splitlines()[1:]) for step in re.split(r"(?m)^\$ ", blocks)[1:]]


def test_the_tutorial_runs_as_typed_and_prints_what_it_shows(tmp_path):
    steps = steps_of((ROOT / "docs/tutorial.md").read_text())
    assert len(steps) > 10
    script = ['sudo() { "$@"; }'] if os.geteuid() == 0 else []  # as the tutorial tells root
    script += [f"{{ {command}; }} || exit; echo '{END}'" for command, _ in steps]
    # A new user's home, with this machine's own settings for pip.
    config = os.environ.get("XDG_CONFIG_HOME", os.path.expanduser("~/.config"))  # noqa: PTH111
    env = os.environ | {"HOME": str(tmp_path), "XDG_CONFIG_HOME": config, "PYTHONPATH": ""}
    done = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=ROOT,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    assert (tmp_path / ".local/bin/rvwheels").exists()
    for (command, shown), output in zip(steps, done.stdout.split(END), strict=False):
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(pattern, output), f"`{command}` did not print: {line}\n{output}"
