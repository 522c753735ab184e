"""The same indexes, files and settings go to rvwheels and to the real pip and uv, which must agree."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import requests.certs

from builder.dispatch.application.resolving import Application
from builder.errors import InputError, NotReadyError
from builder.pipeline.plan import Options
from builder.sources.index.listing import forget_listings
from builder.workspace import open_workspace
from tests.support.cli import rvwheels
from tests.support.index_servers import own_authority, served_folder
from tests.support.release_files import RISCV, add_source, add_wheel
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
        application = Application.read(
            open_workspace(Path.cwd()), Options(("cp313",)), ["requirements.txt"], []
        )
        chosen = [choice.candidate for choice in application.forecast()[0].choices]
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


def uvs(file="requirements.txt", **env):
    target = [
        "--python-platform=riscv64-unknown-linux",
        "--python-version=3.13",
        f"--python={sys.executable}",
    ]
    command = [sys.executable, "-m", "uv", "pip", "compile", file, "--no-cache", *target]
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


@pytest.fixture
def acme(tmp_path):
    """A private acme 1.0, and a public 99.0. Only the public index has `plain`."""
    private, public = FolderIndex(tmp_path / "private"), FolderIndex(tmp_path / "public")
    add_wheel(private, "acme", "1.0")
    add_wheel(public, "acme", "99.0")
    add_wheel(public, "plain", "1")
    write_files(tmp_path, {"requirements.txt": "acme"})
    with served_folder(tmp_path) as address:
        yield SimpleNamespace(private=f"{address}/private", public=f"{address}/public", address=address)


def project(*tables, folder="."):
    head = '[project]\nname = "app"\nversion = "1"\ndependencies = ["acme"]\n'
    write_files(Path(folder), {"pyproject.toml": head + "\n".join(tables)})


def index(url, *lines):
    return "\n".join(["[[tool.uv.index]]", f'url = "{url}"', *lines])


@pytest.mark.parametrize(
    ("strategy", "wanted", "expected"),
    [
        ("first-index", "acme", "1.0"),
        ("unsafe-first-match", "acme", "1.0"),
        ("unsafe-first-match", "acme>1", "99.0"),
        ("unsafe-best-match", "acme", "99.0"),
    ],
)
def test_uvs_strategy_decides_between_a_private_and_a_public_package(acme, strategy, wanted, expected):
    write_files(Path(), {"requirements.txt": f"{wanted}\nplain"})
    setting = f'[tool.uv]\nindex-strategy = "{strategy}"'
    project(setting, index(acme.public, "default = true"), index(acme.private))
    assert versions(ours()) == uvs() == {"acme": expected, "plain": "1"}


@pytest.mark.parametrize("variable", ["UV_INDEX", "UV_EXTRA_INDEX_URL"])
def test_by_default_uv_stops_at_the_first_index_and_pip_does_not(acme, variable):
    env = {variable: acme.private, "UV_DEFAULT_INDEX": acme.public}
    assert versions(ours(**env)) == uvs(**env) == {"acme": "1.0"}
    env = {"PIP_EXTRA_INDEX_URL": acme.private, "PIP_INDEX_URL": acme.public}
    assert versions(ours(**env)) == versions(pips(**env)) == {"acme": "99.0"}


def test_a_flat_index_is_a_first_index_too(acme):
    project(index("private/acme", 'format = "flat"'), index(acme.public, "default = true"))
    assert versions(ours()) == uvs() == {"acme": "1.0"}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('{index = "own"}', "1.0"),
        ("""[{index = "own", marker = "sys_platform == 'linux'"}]""", "1.0"),
        ("""[{index = "own", marker = "platform_machine == 'x86_64'"}]""", "99.0"),
    ],
)
def test_a_package_that_is_tied_to_an_index_comes_from_there(acme, source, expected):
    own = index(acme.private, 'name = "own"', "explicit = true")
    project(f"[tool.uv.sources]\nAcme = {source}", own, index(acme.public, "default = true"))
    assert versions(ours()) == uvs("pyproject.toml") == {"acme": expected}


def test_a_member_of_a_uv_workspace_has_the_sources_of_its_root(acme, monkeypatch):
    root = ['[tool.uv.workspace]\nmembers = ["apps/*"]', '[tool.uv.sources]\nacme = {index = "own"}']
    root += [index(acme.private, 'name = "own"', "explicit = true"), index(acme.public, "default = true")]
    write_files(Path(), {"pyproject.toml": "\n".join(root), "apps/one/requirements.txt": "acme"})
    project("[tool.uv]\npackage = false", folder="apps/one")
    monkeypatch.chdir("apps/one")
    assert versions(ours()) == uvs("pyproject.toml") == {"acme": "1.0"}


def test_pips_settings_do_not_hide_a_projects_default_index(acme):
    project(index(acme.private, "default = true"))
    write_files(Path(), {"pip.conf": f"[global]\nindex-url = {acme.public}"})
    for env in (
        {"PIP_CONFIG_FILE": "pip.conf"},
        {"PIP_INDEX_URL": acme.public},
        {"PIP_EXTRA_INDEX_URL": acme.public},
    ):
        assert versions(ours(**env)) == uvs(**env) == {"acme": "1.0"}


def test_the_project_of_a_file_counts_from_any_folder(acme):
    project(index(acme.private), index(acme.public, "default = true"), folder="app")
    write_files(Path(), {"app/requirements.txt": "acme"})
    planned = rvwheels("build", "-r", "app/requirements.txt", "--dry-run", "--json", "--python=cp313")
    assert [row["version"] for row in planned.json["requirements"]] == ["1.0"]


def test_two_main_indexes_that_mean_different_packages_are_an_error(acme):
    env = {"PIP_INDEX_URL": acme.public, "UV_DEFAULT_INDEX": acme.private}
    assert (versions(pips(**env)), uvs(**env)) == ({"acme": "99.0"}, {"acme": "1.0"})
    with pytest.raises(InputError, match=r"acme is one package on .*public \(99.0\), and another on"):
        ours(**env)
    write_files(Path(), {"requirements.txt": "plain"})
    assert versions(ours(**env)) == {"plain": "1"}


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_by_one_of_uvs_indexes_ends_the_search(acme, status):
    with web_server(lambda request: (status, {}, b"")) as refusing:
        project(index(refusing), index(acme.public, "default = true"))
        with pytest.raises(NotReadyError, match=str(status)):
            ours()
        with pytest.raises(AssertionError, match="acme was not found"):
            uvs()
        project(index(refusing, f"ignore-error-codes = [{status}]"), index(acme.public, "default = true"))
        assert versions(ours()) == uvs() == {"acme": "99.0"}


def test_an_extra_index_adds_riscv64_wheels_to_a_private_package_and_no_version(acme, tmp_path):
    farm = FolderIndex(tmp_path / "farm")
    for version in ("1.0", "99.0"):
        add_wheel(farm, "acme", version, tag=RISCV)
    env = {"UV_INDEX": acme.private, "UV_DEFAULT_INDEX": acme.public, "RVWHEELS_EXTRA_INDEXES": farm.url}
    assert ours(**env) == {"acme": ("1.0", f"acme-1.0-{RISCV}.whl")}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--all-releases a", {"a": "2rc1", "b": "1"}),
        ("--all-releases=:all: --only-final b", {"a": "2rc1", "b": "1"}),
        ("--no-require-hashes", {"a": "1", "b": "1"}),
    ],
)
def test_pips_newer_options_mean_what_they_mean_to_pip(tmp_path, options, expected):
    folder = FolderIndex(tmp_path / "index")
    for name in "ab":
        add_wheel(folder, name, "1")
        add_wheel(folder, name, "2rc1")
    write_files(tmp_path, {"requirements.txt": f"-i {folder.url}\n{options}\na --config-settings=x=y\nb"})
    assert versions(ours()) == versions(pips()) == expected


@pytest.mark.parametrize("flags", [[], ["--no-editable"], ["--no-hashes", "--no-header", "--no-annotate"]])
@pytest.mark.parametrize("file", ["requirements.txt", "pylock.toml"])
def test_what_uv_exports_resolves_without_the_project_itself(acme, file, flags):
    own = index(acme.private, 'name = "own"', "explicit = true")
    backend = '[build-system]\nrequires = []\nbuild-backend = "none"'
    project(backend, '[tool.uv.sources]\nacme = {index = "own"}', own, index(acme.public, "default = true"))
    output_of(
        sys.executable, "-m", "uv", "export", "--no-cache", "-o", file, f"-p{sys.executable}", *flags, env={}
    )
    planned = rvwheels("build", "-r", file, "--dry-run", "--json", "--python=cp313")
    assert [(row["name"], row["version"]) for row in planned.json["requirements"]] == [("acme", "1.0")]
    assert "app is the project itself, and is left out" in planned.err
    assert "export it: uv export -o requirements.txt" in rvwheels("build", "-r", "uv.lock", expect=2).err
