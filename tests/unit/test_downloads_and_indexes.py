import gzip
import json
import os
import time

import pytest

from builder.errors import InputError, NotReadyError
from builder.sources import installers
from builder.sources.download import HashMismatchError, download, filename_of
from builder.sources.http import redacted
from builder.sources.index.listing import Indexes, IndexFile, index_at
from builder.sources.index.settings import configured_indexes
from tests.support.upstream import FolderIndex, names_in, sha256, web_server, write_files

BODY = gzip.compress(b"content" * 100)
WHOLE, CUT = (200, {}, BODY), (200, {"Content-Length": len(BODY)}, BODY[:10])


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)


def test_a_download_survives_server_errors_and_broken_transfers_and_is_then_cached(tmp_path):
    answers = [(503, {}, b""), CUT, (200, {"Content-Encoding": "gzip"}, BODY)]
    with web_server(lambda request: answers.pop(0)) as address:
        path = download(tmp_path, f"{address}/a%2Bb.tar.gz?x=1", sha256(BODY))
    assert (path.name, path.read_bytes()) == ("a+b.tar.gz", BODY)
    assert download(tmp_path, f"{address}/a%2Bb.tar.gz", sha256(BODY)) == path


@pytest.mark.parametrize(
    ("answer", "error"),
    [(CUT, NotReadyError), ((404, {}, b""), NotReadyError), ((200, {}, b"x"), HashMismatchError)],
)
def test_a_failed_download_leaves_nothing_and_shows_no_secret(tmp_path, answer, error):
    with web_server(lambda request: answer) as address, pytest.raises(error) as failure:
        download(tmp_path, address.replace("//", "//me:secret@") + "/a.tar.gz?token=secret", sha256(BODY))
    assert f"{address}/a.tar.gz" in failure.value.message
    assert "secret" not in failure.value.message
    assert names_in(tmp_path / "downloads") == []


def test_a_proxy_that_is_set_after_the_first_download_is_used(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with web_server(lambda request: WHOLE) as address, web_server(lambda request: (200, {}, b"p")) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        assert download(tmp_path, f"{address}/a").read_bytes() == BODY
        monkeypatch.setenv("no_proxy", "elsewhere")
        assert download(tmp_path, f"{address}/a").read_bytes() == b"p"


def test_a_download_may_have_the_longest_name_that_a_file_can(tmp_path):
    with web_server(lambda request: WHOLE) as address:
        assert download(tmp_path, f"{address}/{'語' * 85}").name == "語" * 85


def test_a_damaged_cache_entry_is_fetched_again(tmp_path):
    with web_server(lambda request: WHOLE) as address:
        download(tmp_path, f"{address}/a").write_bytes(b"damaged")
        assert download(tmp_path, f"{address}/a", sha256(BODY)).read_bytes() == BODY


@pytest.mark.parametrize("path", ["/", "/a/..", "/a%2F..", "/a%00b", "/" + "x" * 300])
def test_an_address_without_a_usable_file_name_gets_a_plain_one(path):
    assert filename_of(f"http://127.0.0.1{path}") == "download"


@pytest.mark.parametrize("url", ["http://[1/a", "http://127.0.0.1:port/a", "gopher://127.0.0.1/a"])
def test_a_malformed_address_is_an_expected_error(tmp_path, url):
    with pytest.raises((InputError, NotReadyError)):
        download(tmp_path, url)
    with pytest.raises((InputError, NotReadyError)):
        Indexes((url,)).files("demo")


def test_credentials_are_removed_from_any_text():
    assert redacted("at https://me:p@ss@host/a@b and ssh://git@host") == "at https://host/a@b and ssh://host"


def test_a_json_index_is_read_and_credentials_go_only_to_its_own_host():
    files = [
        {
            "filename": "My_Demo-1.0.tar.gz",
            "url": "../f/1",
            "hashes": {"sha256": "A" * 64},
            "yanked": "broken",
        },
        {
            "filename": "my_demo-2.0-py3-none-any.whl",
            "url": "http://127.0.0.1:1/2",
            "hashes": {"sha256": "../x"},
        },
        {"filename": "my_demo_other-1.0.tar.gz", "url": "3", "hashes": {}},
        {"filename": "my_demo-1.0.win32.exe", "url": "4", "hashes": {}},
    ]
    page = json.dumps({"meta": {"api-version": "1.0"}, "name": "my-demo", "files": files}).encode()
    found = (200, {"Content-Type": "application/vnd.pypi.simple.v1+json"}, page)
    with web_server(lambda request: found if request.path == "/my-demo/" else (404, {}, b"")) as address:
        private = address.replace("//", "//me:secret@")
        sdist, wheel = Indexes((private,)).files("My.Demo")
        assert Indexes((private,)).files("absent") == ()
    assert (sdist.url, sdist.sha256, sdist.yanked, sdist.yank_reason) == (
        f"{private}/f/1",
        "a" * 64,
        True,
        "broken",
    )
    assert (wheel.url, wheel.sha256, wheel.platforms) == ("http://127.0.0.1:1/2", None, {"any"})


def json_page(*files, version="1.1"):
    page = {"meta": {"api-version": version}, "name": "demo", "files": files}
    return 200, {"Content-Type": "application/json"}, json.dumps(page).encode()


def test_a_json_index_gives_sizes_times_and_metadata():
    plain = {"filename": "demo-1.0-py3-none-any.whl", "url": "1#fragment", "hashes": {}, "yanked": False}
    full = plain | {"size": 5, "upload-time": "2026-01-02T03:04:05.6Z", "requires-python": ">=3.11"}
    page = json_page(plain, full | {"core-metadata": {"sha256": "b" * 64}, "yanked": True})
    with web_server(lambda request: page) as address:
        first, second = Indexes((address,)).files("demo")
    assert first == IndexFile(plain["filename"], f"{address}/demo/1", first.version)
    assert (second.size, second.upload_time.isoformat()) == (5, "2026-01-02T03:04:05.600000+00:00")
    assert (second.requires_python, second.metadata_sha256) == (">=3.11", "b" * 64)
    assert (second.has_metadata, second.yanked, second.yank_reason) == (True, True, None)


@pytest.mark.parametrize(
    "answer",
    [
        (403, {}, b""),
        (200, {"Content-Type": "application/json"}, b"[]"),
        (200, {}, b'<meta name="pypi:repository-version" content="2.0">'),
        json_page(version="2.0"),
        json_page({"filename": "demo-1.0.zip"}),
        json_page({"filename": "demo-1.0.zip", "url": 1}),
        json_page({"filename": "demo-1.0.zip", "url": "1", "size": "large"}),
    ],
)
def test_an_index_that_cannot_be_read_is_not_taken_for_an_empty_one(answer):
    with (
        web_server(lambda request: answer) as address,
        pytest.raises(NotReadyError, match="cannot read the index"),
    ):
        Indexes((address,)).files("demo")


def test_a_403_is_no_error_while_another_index_answers(tmp_path):
    index = FolderIndex(tmp_path)
    index.add_sdist("demo", "1.0")
    with web_server(lambda request: (403, {}, b"")) as refusing:
        assert len(Indexes((refusing, index.url)).files("demo")) == 1
        assert Indexes((index.url, refusing)).files("absent") == ()
        with pytest.raises(NotReadyError, match="403"):
            Indexes((refusing,), (str(tmp_path),)).files("absent")


def test_a_files_name_comes_from_its_address_if_that_has_one():
    links = {
        "demo-1.0%2Bx.tar.gz?a=b": "download",
        "demo-2.0.zip": "demo-9.0.zip",
        "get?id=3": "demo-3.0.zip",
    }
    page = "".join(f'<a href="{url}">{text}</a>' for url, text in links.items()).encode()
    with web_server(lambda request: (200, {}, page)) as address:
        found = [file.filename for file in Indexes((address,)).files("demo")]
    assert found == ["demo-1.0+x.tar.gz", "demo-2.0.zip", "demo-3.0.zip"]


def test_a_plain_folder_serves_as_find_links(tmp_path):
    write_files(tmp_path, {"demo-1.0.zip": "", "other-1.0.zip": ""})
    assert [file.url for file in Indexes((), (str(tmp_path),)).files("demo")] == [
        f"{tmp_path.as_uri()}/demo-1.0.zip"
    ]
    with pytest.raises(InputError, match="neither an http"):
        index_at("localhost/simple")


@pytest.fixture
def config(tmp_path, monkeypatch):
    """Settings files in a folder of the test's own, with none of this machine's."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "RVWHEELS_INDEX"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setattr(installers, "_ETC", tmp_path / "etc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    return lambda files: write_files(tmp_path, files)


def places(indexes):
    return (*indexes.ranked, *indexes.urls), indexes.find_links


def test_a_project_gets_no_login_by_giving_its_server_the_name_of_the_users(config, monkeypatch):
    monkeypatch.setenv("UV_INDEX_CORP_PASSWORD", "secret")
    config({"uv.toml": '[[index]]\nname = "corp"\nurl = "https://project"'})
    assert configured_indexes().ranked == ("https://:secret@project",)
    config({"uv/uv.toml": '[[index]]\nname = "Corp"\nurl = "https://user"'})
    assert configured_indexes().ranked == ("https://project", "https://:secret@user")


def test_variables_beat_pips_files_which_beat_uvs(config, monkeypatch):
    config(
        {
            "uv/uv.toml": '[[index]]\nurl = "http://uv"\ndefault = true\n'
            '[[index]]\nurl = "hidden"\nexplicit = true\n'
        }
    )
    assert configured_indexes(("extra",)).urls == ("extra", "http://uv")
    config(
        {"pip/pip.conf": "[global]\nindex_url = pip\nextra-index-url =\n  one\n  two%20\nfind-links = links"}
    )
    assert places(configured_indexes()) == (("pip", "one", "two%20"), ("links",))
    monkeypatch.setenv("PIP_INDEX_URL", "variable")
    assert configured_indexes().urls[0] == "variable"
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert configured_indexes(("extra",)) == Indexes(("extra",), ("links",))
    monkeypatch.setenv("RVWHEELS_INDEX_URL", "only")
    assert places(configured_indexes()) == (("only",), ())


def test_uvs_variables_are_read_as_uv_writes_them_and_join_pips(config, monkeypatch):
    variables = {
        "UV_DEFAULT_INDEX": "main=https://main/?a=b",
        "UV_INDEX": "my-own=https://own/simple https://plain/?a=b",
        "UV_INDEX_MY_OWN_USERNAME": "me",
        "UV_INDEX_MY_OWN_PASSWORD": "p@ss\\1",
        "UV_FIND_LINKS": "/with space,/two",
        "PIP_FIND_LINKS": "/pips",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert places(configured_indexes()) == (
        ("https://me:p%40ss%5C1@own/simple", "https://plain/?a=b", "https://main/?a=b"),
        ("/pips", "/with space", "/two"),
    )


@pytest.mark.parametrize(
    ("name", "head"), [("uv/uv.toml", ""), ("uv.toml", "[pip]"), ("pyproject.toml", "\ufeff[tool.uv]")]
)
def test_uvs_no_index_asks_no_index(config, tmp_path, monkeypatch, name, head):
    config({name: f'{head}\r\nno-index = true\r\nfind-links = ["wheels"]\r\n'})
    assert configured_indexes() == Indexes((), (str((tmp_path / name).parent / "wheels"),))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    assert len(configured_indexes().urls) == 1


def test_a_project_chooses_neither_the_images_tools_nor_insecure_hosts(config):
    config({"uv.toml": 'index-url = "https://project"\nallow-insecure-host = ["project"]'})
    config({"uv/uv.toml": 'index-url = "https://user"\nallow-insecure-host = ["user"]'})
    assert configured_indexes().urls == ("https://project",)
    assert installers.installer_settings().trusted_hosts == ("user",)
    with installers.using_settings(installers.InstallerSettings(no_index=True)):
        assert configured_indexes().urls == ()
        assert configured_indexes(with_project=False).urls == ("https://user",)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pip/pip.conf", "no section"),
        ("uv/uv.toml", "= 1"),
        ("uv/uv.toml", 'index = ["x"]'),
        ("uv/uv.toml", "pip = 1"),
        ("uv.toml", 'find-links = "one"'),
        ("uv.toml", 'index-strategy = "best"'),
        ("pyproject.toml", "[tool.uv.sources]\na = 1"),
    ],
)
def test_unreadable_settings_are_bad_input(config, name, text):
    config({name: text})
    with pytest.raises(InputError, match="settings cannot be read"):
        configured_indexes()
