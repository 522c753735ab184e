import shutil
from contextlib import closing

import pytest
import requests

from builder.errors import FailedError, InputError, NotReadyError
from builder.release.targets import upload_url
from builder.release.targets.folder import FolderTarget
from builder.release.targets.upload_url import UploadTarget
from tests.support.cli import rvwheels
from tests.support.github import HANG_UP, GitHubStandIn, Reply
from tests.support.index_servers import PASSWORD, USERNAME, pypiserver, served_folder
from tests.support.releases import Shop


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.null.Keyring")
    monkeypatch.setenv("TWINE_USERNAME", USERNAME)
    monkeypatch.setenv("TWINE_PASSWORD", PASSWORD)
    monkeypatch.setattr(upload_url, "PAUSES", (0, 0, 0, 0))
    return Shop(tmp_path)


@pytest.fixture
def server(tmp_path):
    with pypiserver(tmp_path / "server") as running:
        yield running


@pytest.fixture
def scripted():
    """A loopback server that gives the answers injected into it, and 404 otherwise."""
    with GitHubStandIn() as stand_in:
        stand_in._dispatch = lambda _request: Reply(404)
        yield stand_in


def publish(shop, url, index_url=None, **options):
    with closing(UploadTarget(url, index_url)) as target:
        return shop.publish(target, **options)


@pytest.mark.parametrize(
    "options", [{}, {"private": True, "hash_algo": "md5"}], ids=["public", "private-md5"]
)
def test_the_same_bytes_are_a_no_op_and_others_refused_even_with_a_stale_ledger(shop, options):
    wheel = shop.wheel(version="1.0+cpu")
    with pypiserver(shop.root / "server", **options) as server:
        assert publish(shop, server.url) == {wheel.name: "uploaded"}
        shutil.rmtree(shop.root / "packages")
        assert publish(shop, server.url) == {wheel.name: "unchanged"}
        [entry] = shop.release(version="1.0+cpu").files
        assert requests.get(entry.url, auth=(USERNAME, PASSWORD)).content == wheel.read_bytes()
        assert entry.metadata_sha256 is None
        shutil.rmtree(shop.root / "packages")
        shop.wheel("aaa")
        shop.wheel(version="1.0+cpu", content="rebuilt")
        with pytest.raises(FailedError, match="with other bytes"):
            publish(shop, server.url)
        assert [path.name for path in server.packages.iterdir()] == [wheel.name]


def test_a_file_on_the_index_that_the_server_forwards_to_is_not_taken_for_its_own(shop):
    wheel = shop.wheel()
    shop.publish()
    with (
        served_folder(shop.public) as other,
        pypiserver(shop.root / "server", fallback_url=f"{other}/simple/") as server,
    ):
        assert requests.get(f"{server.index_url}demo/").url.startswith(other)
        assert publish(shop, server.url) == {wheel.name: "uploaded"}


def test_sources_need_a_target_of_their_own(shop, server):
    shop.wheel(copyleft_sources=[shop.source()])
    with pytest.raises(InputError, match="cannot hold their sources"):
        publish(shop, server.url)
    assert not list(server.packages.iterdir())
    served = FolderTarget(shop.public, "https://example.org")
    assert list(publish(shop, server.url, sources=served).values()) == ["uploaded"] * 2
    assert list(publish(shop, server.url).values()) == ["unchanged"]
    assert len(shop.release().sources) == 1


def test_a_wheel_that_twine_refuses_stops_every_upload(shop, server):
    shop.wheel("aaa")
    shop.wheel(fields="Requires-Dist: !!\n")
    with pytest.raises(InputError, match="twine refuses it"):
        publish(shop, server.url)
    assert not list(server.packages.iterdir())


def test_credentials_come_from_pypirc_or_the_url_and_are_shown_nowhere(shop, server, monkeypatch):
    monkeypatch.delenv("TWINE_USERNAME")
    monkeypatch.delenv("TWINE_PASSWORD")
    shop.wheel("first")
    assert list(publish(shop, server.url, dry_run=True).values()) == ["planned"]
    with pytest.raises(NotReadyError, match="no credentials"):
        publish(shop, server.url)
    url = server.url.replace("//", f"//{USERNAME}:{PASSWORD}@")
    done = rvwheels("publish", "--to", url, "--json", cwd=shop.root)
    assert done.json["files"][0]["status"] == "uploaded"
    assert PASSWORD not in done.text + (shop.root / "packages/first.yaml").read_text()
    section = f"[own]\nrepository = {server.url}\nusername = {USERNAME}\npassword = {PASSWORD}\n"
    (shop.root / ".pypirc").write_text(f"[distutils]\nindex-servers = own\n{section}")
    second = shop.wheel("second")
    assert publish(shop, server.url)[second.name] == "uploaded"


def test_a_wrong_password_is_reported_with_the_fix(shop, server, monkeypatch):
    monkeypatch.setenv("TWINE_PASSWORD", "wrong")
    shop.wheel()
    with pytest.raises(FailedError, match="403") as raised:
        publish(shop, server.url)
    assert "TWINE_PASSWORD" in raised.value.hint


def test_a_server_that_repeats_the_password_does_not_get_it_printed(shop, scripted):
    def echo(request):
        return Reply(400, f"<p>bad {PASSWORD} in {request.headers['Authorization']}</p>".encode())

    shop.wheel()
    scripted.inject("POST", "", echo)
    done = rvwheels("publish", "--to", scripted.url, "--json", cwd=shop.root, expect=1)
    assert done.json["error"]["message"].endswith("400 Bad Request: bad *** in Basic ***")
    assert PASSWORD not in done.text


def test_an_upload_whose_answer_is_lost_is_not_sent_again(shop, scripted):
    def arrive_in_silence(_request):
        shop.publish()
        return HANG_UP

    shop.wheel()
    scripted.inject("POST", "", Reply(503))
    scripted.inject("POST", "", arrive_in_silence)
    with served_folder(shop.public) as index:
        publish(shop, scripted.url, f"{index}/simple")
    assert len(scripted.writes) == 2
    assert shop.release().files[0].url.startswith(index)


def test_a_file_that_no_index_lists_stays_out_of_the_ledger(shop, scripted):
    shop.wheel()
    scripted.inject("POST", "", Reply(200))
    with pytest.raises(FailedError, match="does not list them"):
        publish(shop, f"{scripted.url}/user/index/")
    assert {"/user/index/simple/demo/", "/user/index/+simple/demo/"} < {r.path for r in scripted.requests}
    assert shop.release().files == ()


def test_an_empty_variable_is_no_password(shop, server, monkeypatch):
    shop.wheel()
    for name in ("TWINE_USERNAME", "TWINE_PASSWORD"):
        monkeypatch.setenv(name, "")
    with pytest.raises(NotReadyError, match="no credentials"):
        publish(shop, server.url)
    section = f"repository = {server.url}\nusername = {USERNAME}\npassword = {PASSWORD}"
    (shop.root / ".pypirc").write_text(f"[distutils]\nindex-servers = own\n[own]\n{section}\n")
    assert list(publish(shop, server.url).values()) == ["uploaded"]
