"""A mirror on loopback that stands for every public host, as RVWHEELS_DOWNLOAD_MIRROR asks."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.index_servers import served_folder
from tests.support.upstream import Repository, run_git, write_files


@dataclass(frozen=True)
class DownloadMirror:
    root: Path
    url: str

    def add(self, address, content):
        write_files(self.root, {address.removeprefix("https://"): content})

    def add_repository(self, address, repository: Repository):
        """As plain files, which git can read too."""
        bare = self.root / address.removeprefix("https://")
        run_git(repository.path, "clone", "--quiet", "--bare", ".", bare)
        run_git(bare, "update-server-info")


@contextmanager
def download_mirror(folder, monkeypatch):
    folder.mkdir()
    with served_folder(folder) as url:
        monkeypatch.setenv("RVWHEELS_DOWNLOAD_MIRROR", url)
        yield DownloadMirror(folder, url)
