"""Running the guest's scripts on the host, against real releases of the tools that they patch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import builder.guest

GUEST = Path(builder.guest.__file__).parent


def install(folder, *requirements):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--no-deps", "--no-compile", "--target", folder, *requirements], check=True)
    return folder


def altered(site, copy, file, old, new):
    """A copy of the folder `site`, with `old` replaced in one file."""
    shutil.copytree(site, copy)
    text = (copy / file).read_text()
    assert old in text
    (copy / file).write_text(text.replace(old, new))
    return copy


def run_python(*arguments, cwd, python=(sys.executable, "-S"), **env):
    """With none of the tests' own packages or variables, and with both streams in `stdout`, as in a log."""
    return subprocess.run(
        [*python, *arguments],
        cwd=cwd,
        env={"PATH": os.environ["PATH"]} | {name: str(value) for name, value in env.items()},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def notices(done):
    return [
        line.removeprefix("rvwheels: ") for line in done.stdout.splitlines() if line.startswith("rvwheels: ")
    ]
