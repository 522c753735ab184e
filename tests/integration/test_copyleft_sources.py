"""Real apt fetches a real source package, through a mirror that has lost some of its files."""

import pytest

from builder.errors import NotReadyError
from builder.sources.debian import DebianArchive, find_mirror
from tests.support.upstream import web_server


def test_a_lost_signature_costs_no_archive_and_a_lost_archive_is_an_error(tmp_path, monkeypatch):
    mirror, lost = find_mirror().rstrip("/"), [".asc"]

    def answer(request):
        is_lost = request.path.endswith(tuple(lost))
        return (404, {}, b"") if is_lost else (302, {"Location": mirror + request.path}, b"")

    archive = DebianArchive(tmp_path / "cache", "trixie", "riscv64", sources=True)
    with web_server(answer) as address:
        monkeypatch.setattr("builder.sources.debian.find_mirror", lambda: address)
        files = archive.source_files("libgpg-error", None, tmp_path / "sources")
        assert sorted(file.suffix for file in files) == [".bz2", ".dsc", ".xz"]
        lost.append(".debian.tar.xz")
        with pytest.raises(NotReadyError, match=r"debian\.tar\.xz"):
            archive.source_files("libgpg-error", None, tmp_path / "again")
