"""A terminal of a given width, a disk that is nearly full, and a user whom permissions hold back."""

import fcntl
import os
import pty
import re
import signal
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

from tests.support.cli import COMMAND, Outcome

SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_FOOTER = re.compile(r"\x1b\[\?7l(.*?)\x1b\[\?7h", re.S)
_AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]


def on_terminal(*arguments, cwd, columns):
    """The exit code, the lines that stay on the screen, and each state of the live lines below them."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    written = b""
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *arguments], cwd=cwd, env=env, **streams) as process:
        os.close(theirs)
        with suppress(OSError):  # how a terminal tells that the last writer has gone
            while chunk := os.read(ours, 65536):
                written += chunk
    os.close(ours)
    text = written.decode().replace("\r", "")
    kept = re.sub(r"\x1b\[[AJ]", "", _FOOTER.sub("", text))
    return process.returncode, kept.splitlines(), _FOOTER.findall(text)


def signal_until_it_ends(process, pause=0.002):
    """One signal of each kind in turn, as long as the process lives. Returns its exit code."""
    while process.poll() is None:
        for number in SIGNALS:
            process.send_signal(number)
            time.sleep(pause)
    return process.returncode


@contextmanager
def small_disk(folder, limits):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run([*_AS_ROOT, "mount", "-t", "tmpfs", "-o", limits, "small", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run([*_AS_ROOT, "umount", "--lazy", folder], check=True)


@contextmanager
def mounted_read_only(folder):
    subprocess.run([*_AS_ROOT, "mount", "--bind", "-o", "ro", folder, folder], check=True)
    try:
        yield
    finally:
        subprocess.run([*_AS_ROOT, "umount", "--lazy", folder], check=True)


def unprivileged(*arguments, cwd, expect=0):
    """Run rvwheels such that a file's mode counts, which for root it does not."""
    prefix = [] if _AS_ROOT else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    done = subprocess.run(
        [*prefix, *COMMAND, *arguments], cwd=cwd, capture_output=True, text=True, check=False
    )
    outcome = Outcome(done.returncode, done.stdout, done.stderr)
    assert outcome.code == expect, outcome.text
    return outcome


@contextmanager
def with_mode(mode, *paths):
    before = {path: path.stat().st_mode for path in paths}
    for path in paths:
        path.chmod(mode)
    try:
        yield
    finally:
        for path, old in before.items():
            path.chmod(old)
