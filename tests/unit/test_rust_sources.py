import json
import tomllib
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builder.containers.job_folder import JobFolder
from builder.errors import FailedError, InputError, NotReadyError
from builder.rust import rustup
from builder.rust.cargo_settings import DEFAULT_ID, DEFAULT_INDEX, CrateSource, user_settings
from builder.rust.crates import read_lock, supply_crates
from builder.rust.licenses import with_crates
from builder.wheel.licenses.collected import CollectedLicenses
from tests.support.index_servers import served_folder
from tests.support.projects import write_files
from tests.support.rust import cargo_home, cargo_project, lock_file, pack, publish, publish_channel

FILES = {"src/lib.rs": "// forty\n"}


@pytest.fixture
def use_source(tmp_path, monkeypatch):
    def use(source):
        monkeypatch.setenv("CARGO_HOME", cargo_home(tmp_path / "cargo", source)["CARGO_HOME"])

    return use


@pytest.fixture
def server(tmp_path, use_source, monkeypatch):
    with served_folder(tmp_path / "served") as url:
        use_source(f'registry = "sparse+{url}/index/"')
        monkeypatch.setenv("RUSTUP_DIST_SERVER", url)
        yield url


@pytest.fixture
def supply(tmp_path, tmp_path_factory):
    def run(files, network=False):
        project, told = cargo_project(tmp_path_factory.mktemp("src"), files), []
        crates = supply_crates(tmp_path / "cache", project, network=network, tell=told.append)
        return list(crates.mounts), tomllib.loads(crates.config), told

    return run


def test_locked_crates_become_a_directory_source_and_are_fetched_once(tmp_path, server, supply):
    checksum = publish(tmp_path / "served", server, "forty", FILES)
    (mount,), config, told = supply({"Cargo.lock": lock_file({"forty": checksum})})
    assert (mount.source / "forty-1.0.0/src/lib.rs").read_text() == "// forty\n"
    assert json.loads((mount.source / "forty-1.0.0/.cargo-checksum.json").read_text())["package"] == checksum
    assert config["source"][config["source"]["crates-io"]["replace-with"]] == {"directory": mount.target}
    assert (config["net"], told) == ({"offline": True}, [])
    (tmp_path / "served").rename(tmp_path / "gone")
    (mount.source / "forty-1.0.0/src/lib.rs").unlink()
    assert supply({"Cargo.lock": lock_file({"forty": checksum})})[0] == [mount]
    assert (mount.source / "forty-1.0.0/src/lib.rs").is_file()


def test_crate_with_another_checksum_is_refused(tmp_path, server, supply):
    publish(tmp_path / "served", server, "forty", FILES)
    with pytest.raises(FailedError, match=r"crate forty-1\.0\.0: .* does not have the pinned sha256"):
        supply({"Cargo.lock": lock_file({"forty": "0" * 64})})


def test_other_registry_is_asked_at_its_download_template(tmp_path, server, supply):
    checksum = pack(tmp_path / "served/fo/rt/Forty.1.0.0", "Forty-1.0.0", FILES)
    template = server + "/{lowerprefix}/{crate}.{version}"
    write_files(tmp_path / "served", {"other/config.json": json.dumps({"dl": template})})
    index = f"sparse+{server}/other/"
    (mount,), config, _ = supply({"Cargo.lock": lock_file({"Forty": checksum}, index)})
    assert (mount.source / "Forty-1.0.0").is_dir()
    (origin,) = (entry for entry in config["source"].values() if entry.get("registry") == index)
    assert config["source"][origin["replace-with"]] == {"directory": mount.target}


def test_local_registry_is_found_relative_to_the_settings(tmp_path, use_source, supply):
    checksum = pack(tmp_path / "local/forty-1.0.0.crate", "forty-1.0.0", FILES)
    use_source('local-registry = "local"')
    (mount,), _, _ = supply({"rust/Cargo.lock": lock_file({"forty": checksum})})
    assert (mount.source / "forty-1.0.0").is_dir()


def test_projects_own_settings_do_not_steer_the_host_and_other_lock_files_are_left(tmp_path, server, supply):
    checksum = publish(tmp_path / "served", server, "forty", FILES)
    files = {
        "pyproject.toml": '[tool.maturin]\nmanifest-path = "rust/python/Cargo.toml"',
        "rust/Cargo.lock": lock_file({"forty": checksum}),
        "fuzz/Cargo.lock": lock_file({"absent": checksum}),
        ".cargo/config.toml": f'source.crates-io.replace-with = "x"\nsource.x.registry = "sparse+{server}/x"',
    }
    assert [path.name for path in supply(files)[0][0].source.glob("*-*")] == ["forty-1.0.0"]


def test_nothing_is_fetched_for_a_project_that_vendors_its_crates(server, supply):
    config = 'source.crates-io.replace-with = "x"\nsource.x.directory = "vendor"'
    assert supply({"Cargo.lock": lock_file({"absent": "0" * 64}), ".cargo/config.toml": config})[0] == []


@pytest.mark.parametrize("source", [f"git+file:///forty#{'0' * 40}", "git+http://127.0.0.1/forty#main"])
def test_a_git_crate_must_be_a_commit_on_a_server_unless_the_build_has_a_network(server, supply, source):
    files = {"Cargo.lock": lock_file({"forty": ""}, source)}
    with pytest.raises(FailedError, match=r"takes forty from .* not a commit on a server"):
        supply(files)
    mounts, config, (warning,) = supply(files, network=True)
    assert (mounts, config) == ([], {})
    assert "forty is left for cargo to fetch" in warning


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ('replace-with = "crates-io"', "leads in a circle"),
        ('replace-with = "nothing"', "names no source"),
        ('directory = "absent"', "is not a folder"),
        ('registry = "file:///index.git"', "not a sparse registry"),
        ("directory = 3", "cannot be read"),
        ("[", "cannot be read"),
    ],
)
def test_unusable_cargo_settings_are_named(use_source, source, problem):
    use_source(source)
    with pytest.raises(InputError, match=problem) as raised:
        user_settings().source_for(DEFAULT_ID)
    assert "config.toml" in f"{raised.value.message} {raised.value.hint}"


def test_registry_comes_from_cargos_default_or_from_a_variable(tmp_path, use_source, monkeypatch):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "none"))
    assert f"sparse+{user_settings().source_for(DEFAULT_ID).place}/" == DEFAULT_INDEX
    use_source('replace-with = "my-mirror"')
    monkeypatch.setenv("CARGO_REGISTRIES_MY_MIRROR_INDEX", "sparse+http://127.0.0.1/index/")
    assert user_settings().source_for(DEFAULT_ID) == CrateSource("sparse", "http://127.0.0.1/index")


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text('ab1./-_ "', max_size=6))
def test_no_crate_of_a_lock_file_can_name_another_folder(name):
    with suppress(FailedError):
        crate, _ = read_lock(lock_file({name: "0" * 64}).encode(), "Cargo.lock")
        assert "/" not in crate.label
        assert not crate.label.startswith(".")


def test_crates_without_a_text_or_under_copyleft_are_told_of(tmp_path):
    folder, told = JobFolder.create(tmp_path), []
    files = {"a-1/facts": "a\x001\0MIT\0", "b-2/facts": "b\x002\0MPL-2.0\0", "b-2/text-LICENSE": "Terms"}
    write_files(folder.shared / "rust/linked", files)
    assert with_crates(CollectedLicenses(), folder, told.append).texts == {"crates/b-2/LICENSE": b"Terms"}
    assert "a 1 holds no licence text" in told[0]
    assert "b 2 is under MPL-2.0" in told[1]


def serve_toolchain(served, channel, text):
    archives = {}
    for package in ("rustc", "cargo", "rust-std"):
        archives[package, "here"] = served / "dist" / f"{package}.tar.gz"
        pack(archives[package, "here"], "top", {"part/manifest.in": "", f"part/bin/{package}": text})
    publish_channel(served, channel, archives)


def test_channel_stands_until_it_is_refreshed(tmp_path, server):
    def installed(name, refresh):
        release = rustup.find_release(tmp_path / "cache", "stable", "here", "here", refresh=refresh)
        rustup.install(tmp_path / "cache", release, tmp_path / name, tmp_path / "scratch")
        return (tmp_path / name / "bin/rustc").read_text()

    serve_toolchain(tmp_path / "served", "channel-rust-stable.toml", "old")
    assert installed("first", False) == "old"
    serve_toolchain(tmp_path / "served", "channel-rust-stable.toml", "new")
    assert (installed("second", False), installed("third", True)) == ("old", "new")


def test_altered_toolchain_is_refused(tmp_path, server):
    serve_toolchain(tmp_path / "served", "2025-06-01/channel-rust-nightly.toml", "")
    (tmp_path / "served/dist/cargo.tar.gz").write_text("altered")
    release = rustup.find_release(tmp_path / "cache", "nightly-2025-06-01", "here", "here")
    with pytest.raises(FailedError, match="does not have the pinned sha256"):
        rustup.install(tmp_path / "cache", release, tmp_path / "target", tmp_path / "scratch")


@pytest.mark.parametrize(
    ("name", "error", "problem"),
    [
        ("sytem", InputError, 'neither "system" nor'),
        ("stable", InputError, "no rust-std for there"),
        ("1.2.3", NotReadyError, "404"),
    ],
)
def test_toolchain_that_cannot_be_had_is_explained(tmp_path, server, name, error, problem):
    serve_toolchain(tmp_path / "served", "channel-rust-stable.toml", "")
    with pytest.raises(error, match=problem):
        rustup.find_release(tmp_path / "cache", name, "here", "there")
