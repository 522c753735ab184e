"""The same indexes, files and settings go to rvwheels and to the real pip and uv, which must agree."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import requests.certs

from builder.errors import InputError, NotReadyError
from builder.pipeline.deployment import Deployment
from builder.pipeline.plan import Options
from builder.sources.index.listing import forget_listings
from builder.workspace import open_workspace
from tests.support.index_servers import own_authority, served_folder
from tests.support.release_files import add_source, add_wheel
from tests.support.upstream import FolderIndex, web_server, write_files

CLOSED = "http://127.0.0.1:1"
SETTINGS = ("PIP_", "UV_", "SSL_", "REQUESTS_", "CURL_", "NO_PROXY", "RVWHEELS_INDEX")
YANKED = 'data-yanked="broken"'


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    """None of this machine's. A tool that turns to its default index meets a proxy that is not there."""
    for name in [name for name in os.environ if name.startswith(SETTINGS)]:
        monkeypatch.delenv(name)
    variables = {"XDG_CONFIG_HOME": tmp_path, "XDG_CONFIG_DIRS": tmp_path, "PIP_CONFIG_FILE": os.devnull}
    variables |= {"https_proxy": CLOSED, "HTTPS_PROXY": CLOSED, "no_proxy": "127.0.0.1"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)


def output_of(*command, env):
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ours(**env):
    forget_listings()
    with mock.patch.dict(os.environ, env):
        deployment = Deployment.read(
            open_workspace(Path.cwd()), Options(("cp313",)), ["requirements.txt"], []
        )
        chosen = [choice.candidate for choice in deployment.forecast()[0].choices]
    return {each.name: (str(each.version), each.wheel and each.wheel.filename) for each in chosen}


def pips(**env):
    flags = ["--dry-run", "--ignore-installed", "--no-cache-dir", "--disable-pip-version-check", "--report=-"]
    command = [sys.executable, "-m", "pip", "install", "-qr", "requirements.txt", "--no-build-isolation"]
    found = {}
    for item in json.loads(output_of(*command, *flags, env=env))["install"]:
        filename = item["download_info"]["url"].rpartition("/")[2]
        wheel = filename if filename.endswith(".whl") else None
        found[item["metadata"]["name"]] = (item["metadata"]["version"], wheel)
    return found


def uvs(**env):
    target = [
        "--python-platform=riscv64-unknown-linux",
        "--python-version=3.13",
        f"--python={sys.executable}",
    ]
    command = [sys.executable, "-m", "uv", "pip", "compile", "requirements.txt", "--no-cache", *target]
    lines = output_of(*command, "--no-header", "--no-annotate", env=env).splitlines()
    return dict(line.split("==") for line in lines)


def versions(found):
    return {name: version for name, (version, _) in found.items()}


def test_one_file_resolves_to_the_same_releases(tmp_path):
    index = FolderIndex(tmp_path / "index")
    add_wheel(index, "app", "2.0", "core", "plugin[fast]<3")
    add_wheel(index, "app", "0.1")
    add_source(index, "core", "1.0", "base>1")
    add_wheel(index, "base", "2", pep658=True)
    add_source(index, "base", "3")
    for version in ("1", "2", "3"):
        add_wheel(index, "plugin", version, "speed; extra == 'fast'", "absent; sys_platform == 'win32'")
    add_wheel(index, "speed", "1")
    add_wheel(index, "speed", "2rc1")
    add_wheel(index, "rebuilt", "1.0", tag="1-py3-none-any")
    add_wheel(index, "rebuilt", "1.0", tag="2-py3-none-any", attributes=YANKED)
    add_wheel(index, "withdrawn", "1", attributes=YANKED)
    add_wheel(index, "picky", "1")
    add_wheel(index, "picky", "2", python=">=3.99")
    add_wheel(index, "picky", "3", attributes=YANKED)
    link = f'<a href="../linked/{add_wheel(index, "linked", "1").name}">click here</a>'
    write_files(index.path, {"linked/index.html": link})
    with served_folder(index.path) as address:
        lines = [
            f"-i {address}",
            "-c limits.txt",
            "app  # why",
            "rebuilt==1.0",
            "withdrawn==1",
            "-r more/x.txt",
        ]
        files = {"limits.txt": "plugin!=2\nunused<1", "more/x.txt": "picky\n-r y.txt", "more/y.txt": "linked"}
        write_files(tmp_path, files | {"requirements.txt": "\ufeff" + "\r\n".join(lines)})
        found = ours()
        assert found == pips()
        assert versions(found) == uvs()
    assert (found["app"][0], found["core"], len(found)) == ("2.0", ("1.0", None), 9)


def test_an_extra_index_that_answers_403_is_passed_over(tmp_path):
    index = FolderIndex(tmp_path / "index")
    add_wheel(index, "a", "1")
    with served_folder(index.path) as address, web_server(lambda request: (403, {}, b"")) as refusing:
        write_files(tmp_path, {"requirements.txt": f"-i {address}\n--extra-index-url {refusing}\na"})
        assert ours() == pips() == {"a": ("1", "a-1-py3-none-any.whl")}


def test_uvs_settings_lead_to_the_same_places(tmp_path):
    indexes = {name: FolderIndex(tmp_path / name) for name in "abcd"}
    folders = {name: add_wheel(index, name, "1").parent for name, index in indexes.items()}
    write_files(tmp_path, {"requirements.txt": "a\nb\nc\nd"})
    with served_folder(tmp_path) as address:
        env = {"UV_DEFAULT_INDEX": f"main={address}/a", "UV_INDEX": f"own={address}/b"}
        env["UV_FIND_LINKS"] = f"{folders['c']},{folders['d']}"
        assert versions(ours(**env)) == uvs(**env) == dict.fromkeys("abcd", "1")
    write_files(tmp_path, {"uv/uv.toml": 'no-index = true\nfind-links = ["../a/a"]', "requirements.txt": "a"})
    assert versions(ours()) == uvs() == {"a": "1"}


def test_a_private_authority_is_trusted_only_as_the_settings_say(tmp_path):
    index, (authority, tls) = FolderIndex(tmp_path / "index"), own_authority(tmp_path)
    add_wheel(index, "a", "1")
    with served_folder(index.path, tls) as address:
        settings = {"cert.conf": f"cert = {authority}", "host.conf": "trusted-host = other\n  127.0.0.1"}
        write_files(tmp_path, {name: f"[global]\n{text}" for name, text in settings.items()})
        write_files(tmp_path, {"requirements.txt": f"-i {address}\na"})
        for env in ({}, {"PIP_TRUSTED_HOST": "127.0.0.1:1"}):
            with pytest.raises(NotReadyError, match="certificate verify failed"):
                ours(**env)
        for name in settings:
            assert ours(PIP_CONFIG_FILE=name) == pips(PIP_CONFIG_FILE=name)
        assert versions(ours(SSL_CERT_FILE=str(authority))) == uvs(SSL_CERT_FILE=str(authority))
        assert ours(PIP_CERT=str(authority), REQUESTS_CA_BUNDLE=requests.certs.where())
        with pytest.raises(InputError, match=r"absent\.pem: the certificate .* does not exist"):
            ours(PIP_CERT="absent.pem")
        write_files(tmp_path, {"requirements.txt": f"-i {address}\n--trusted-host {address[8:]}\na"})
        assert versions(ours()) == {"a": "1"}
