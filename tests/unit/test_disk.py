import errno
import os
import signal
import subprocess
import sys

import pytest

from builder.disk import ABANDONED_AFTER, listed, remove_abandoned, replacing, scratch_in, write_atomically
from builder.errors import DiskFullError, InputError

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from builder.disk import replacing, scratch_in

folder = pathlib.Path(sys.argv[1])
with replacing(folder / "a.whl") as partial, scratch_in(folder) as scratch:
    partial.write_text("half")
    (scratch / "download").write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_the_next_write_removes_what_a_killed_process_left(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path], check=False)
    assert (killed.returncode, len(listed(tmp_path))) == (-signal.SIGKILL, 2)
    write_atomically(tmp_path / "other", "whole")
    assert listed(tmp_path) == [tmp_path / "other"]


def test_what_may_still_be_written_stays_until_it_is_old(tmp_path, monkeypatch):
    foreign = tmp_path / ".a.whl.00000000-999999999-0123abcd.partial"
    theirs = tmp_path / ".notes.partial"
    for path in (foreign, theirs):
        path.touch()
    with scratch_in(tmp_path) as live:
        for path in (live, foreign):
            os.utime(path, (0, 0))  # as unpacking an old package into it does
        remove_abandoned(tmp_path)
        assert set(listed(tmp_path)) == {live, foreign, theirs}
    monkeypatch.setattr("time.time", lambda: foreign.stat().st_ctime + ABANDONED_AFTER + 1)
    remove_abandoned(tmp_path)
    assert listed(tmp_path) == [theirs]


def test_a_full_disk_is_found_behind_another_error_and_named_by_the_folder_written(tmp_path):
    with pytest.raises(InputError) as raised:
        try:
            with replacing(tmp_path / "out/a.whl"), open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
                full.write(b"x")
        except OSError as error:
            raise InputError("the archive is damaged") from error
    found = DiskFullError.behind(raised.value, [tmp_path])
    assert (found.message, found.exit_code) == (f"no space left on the disk of {tmp_path}/out", 3)
    assert DiskFullError.behind(OSError(errno.EIO, "other"), [tmp_path]) is None


def test_a_link_to_a_missing_folder_is_not_an_empty_one(tmp_path):
    (tmp_path / "link").symlink_to("unmounted")
    assert listed(tmp_path / "absent") == []
    with pytest.raises(FileNotFoundError):
        listed(tmp_path / "link")
