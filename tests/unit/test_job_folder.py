import os

import pytest

from builder.containers.job_folder import JobFolder
from builder.errors import FailedError


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("secret")
    folder = JobFolder.create(tmp_path / "job")
    (folder.shared / "plain").write_text("plain")
    (folder.shared / "file-link").symlink_to(tmp_path / "outside/secret")
    (folder.shared / "folder-link").symlink_to(tmp_path / "outside")
    os.mkfifo(folder.shared / "pipe")
    return folder


def test_a_regular_file_is_read(folder):
    assert folder.read("plain") == b"plain"


@pytest.mark.parametrize(
    "path", ["file-link", "folder-link/secret", "pipe", "../../outside/secret", "/etc/passwd", ".", "gone"]
)
def test_nothing_else_is(folder, path):
    with pytest.raises(FailedError):
        folder.read(path)


def test_a_linked_folder_is_not_listed(folder):
    with pytest.raises(FailedError):
        folder.names("folder-link")
