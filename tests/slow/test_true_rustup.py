"""`nox -s rustup`: upstream's own build of Rust, from a mock of its server."""

from tests.support.projects import Yard, members, record_of, warm_cache
from tests.support.rust import program_project
from tests.support.rustup_server import RELEASE, rustup_server


def test_upstreams_rust_goes_before_debians_and_links_and_strips_with_its_own_tools(tmp_path, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CACHE", str(warm_cache(tmp_path / "cache")))
    yard, files = Yard(tmp_path), program_project(more="[profile.release]\nstrip = true\nlto = true")
    yard.add(files, build={"kind": "py3-none"}, test={"run": 'test "$(tiny)" = 42'})
    with rustup_server() as url:
        yard.build(env={"RUSTUP_DIST_SERVER": url})
    assert record_of(yard.wheels[0])["rust"]["toolchain"].startswith(RELEASE)
    assert b".symtab" not in members(yard.wheels[0])["tiny-1.0.data/scripts/tiny"]

    yard.build("tiny", "--force")
    assert record_of(yard.wheels[0])["rust"]["toolchain"] == "system"
