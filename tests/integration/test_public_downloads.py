"""What the host fetches for a build, and what it refuses. Every address leads to a mirror on loopback."""

import socket

import pytest

from builder.errors import InputError, NotReadyError
from builder.recipe.model import Download
from builder.sources import public
from builder.sources.download import HashMismatchError
from builder.sources.downloads import fetch_downloads, hash_at, refs_at
from builder.sources.public import RefusedAddressError, require_public
from tests.support.mirrors import download_mirror
from tests.support.upstream import Repository, lay_out, member, pinned, run_git, sha256, tarball, web_server


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with download_mirror(tmp_path / "mirror", monkeypatch) as mirror:
        yield mirror


@pytest.mark.parametrize(
    "address",
    [
        "https://127.0.0.1/a",
        "https://[::1]/a",
        "https://2130706433/a",
        "https://localhost/a",
        "https://wiki.internal/a",
        "https://example.org:8443/a",
        "https://me:word@example.org/a",
        "ftp://example.org/a",
    ],
)
def test_only_public_https_without_a_login_is_allowed(mirror, address):
    with pytest.raises(RefusedAddressError) as refusal:
        require_public(address)
    assert "word" not in refusal.value.message


def test_a_public_name_for_a_private_address_is_refused(monkeypatch):
    monkeypatch.delenv("RVWHEELS_DOWNLOAD_MIRROR", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(None, None, None, "", ("127.0.0.1", 443))])
    with pytest.raises(RefusedAddressError, match="not a public address"):
        require_public("https://example.org/a")


def test_redirects_are_checked_too_and_no_login_is_sent(tmp_path, monkeypatch):
    (tmp_path / ".netrc").write_text("default login me password word\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    redirects = {
        "/example.org/good": "https://files.example.org/a",
        "/example.org/bad": "https://localhost/a",
    }
    heard = []

    def answer(request):
        heard.append((request.path, request.headers["Authorization"]))
        return (
            (302, {"Location": redirects[request.path]}, b"")
            if request.path in redirects
            else (200, {}, b"a")
        )

    with web_server(answer) as url:
        monkeypatch.setenv("RVWHEELS_DOWNLOAD_MIRROR", url)
        assert hash_at("http://example.org/good", tmp_path) == sha256(b"a")
        with pytest.raises(RefusedAddressError, match="no public name"):
            hash_at("https://example.org/bad", tmp_path)
    assert heard == [
        (path, None) for path in ("/example.org/good", "/files.example.org/a", "/example.org/bad")
    ]


def test_a_file_must_be_there_have_its_hash_and_be_small_enough(mirror, tmp_path, monkeypatch):
    mirror.add("https://example.org/a", "a" * 99)
    with pytest.raises(HashMismatchError):
        fetch_downloads({"https://example.org/a": Download(sha256="0" * 64)}, tmp_path)
    with pytest.raises(NotReadyError, match=r"cannot download https://example\.org/b: 404"):
        hash_at("https://example.org/b", tmp_path)
    monkeypatch.setattr(public, "LARGEST_DOWNLOAD", 98)
    with pytest.raises(RefusedAddressError, match="larger than"):
        hash_at("https://example.org/a", tmp_path)
    with pytest.raises(InputError, match="the most is 32"):
        fetch_downloads({f"https://example.org/{n}": Download(sha256="0" * 64) for n in range(33)}, tmp_path)


def test_a_repository_holds_its_pinned_commit_and_nothing_later(mirror, tmp_path):
    repository, address = Repository(tmp_path / "forge"), "https://example.org/lib.git"
    first, second = repository.commit({"a": "1"}, tag="v1"), repository.commit({"a": "2"}, tag="v2")
    mirror.add_repository(address, repository)
    refs = refs_at(address, tmp_path)
    assert (refs["refs/tags/v1"], refs["HEAD"]) == (first, second)
    (fetched,) = fetch_downloads({address: Download(commit=first, tag="v1")}, tmp_path)
    assert run_git(fetched.path, "rev-parse", "HEAD", "v1").split() == [first, first]
    assert second not in run_git(fetched.path, "cat-file", "--batch-check", "--batch-all-objects")
    with pytest.raises(InputError, match="has no commit"):
        fetch_downloads({address: Download(commit="0" * 39 + "1")}, tmp_path)


def test_the_mirror_also_serves_sources_and_resources(mirror, tmp_path):
    archive, repository = tarball(member("demo/a", "1")), Repository(tmp_path / "forge")
    resource = {"git": "https://example.org/lib.git", "commit": repository.commit({"b": "2"})}
    mirror.add("https://example.org/demo-1.0.tar.gz", archive)
    mirror.add_repository(resource["git"], repository)
    source = {"url": "https://example.org/demo-{version}.tar.gz"}
    sources, folder = lay_out(
        tmp_path, pinned(source=source, sha256=sha256(archive), resources={"lib": resource})
    )
    assert (folder / "a").read_text() + (folder / "../resources/lib/b").read_text() == "12"
    assert sources.origin.url == "https://example.org/demo-1.0.tar.gz"
