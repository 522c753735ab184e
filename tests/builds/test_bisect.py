import secrets
import signal
import subprocess

import pytest

from builder.containers.engine.lifecycle import open_engine
from builder.containers.images.names import reference_of
from builder.workspace import Settings
from tests.support.regressions import FILES, INSTALLED, Upstreams, run_printed
from tests.support.upstream import member, sha256, tarball


def test_a_source_commit_among_64_is_found_from_the_records_in_nine_builds_despite_an_interrupt(
    yard, private_cache
):
    upstreams = Upstreams(yard)
    commits = [
        upstreams.commit(upstreams.source, {"tiny/state": "broken\n"} if number == 41 else {})
        for number in range(64)
    ]
    upstreams.pin()
    yard.build()
    upstreams.pin(commits[-1])
    yard.build(expect=1)
    (compiled,) = private_cache.glob("ccache/tiny@*")

    def release_files():
        folders = (yard.root / "wheelhouse", yard.root / ".rvwheels/runs", yard.root / ".rvwheels/rejected")
        folders += (compiled,)
        return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*")}

    before = release_files()
    with yard.start("bisect", "tiny", stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("commits to search: 64") for line in process.stderr)
        process.send_signal(signal.SIGTERM)
        process.communicate()
    assert process.returncode == 130

    outcome = yard.run("bisect", "tiny", "--json")
    answer = outcome.json
    assert (answer["repository"], answer["first_bad"], answer["last_good"]) == (
        "source",
        commits[41],
        commits[40],
    )
    assert answer["builds"] <= 9
    assert outcome.err.count("(as noted)") == 2
    assert (
        len(list(max((yard.root / ".rvwheels/bisect/runs").iterdir()).glob("*.log"))) == answer["builds"] - 2
    )
    assert release_files() == before
    assert not list((yard.root / ".rvwheels/bisect").rglob("*.whl"))
    assert list(private_cache.glob("ccache/tiny@*-trial"))


def test_a_resource_commit_is_found_with_a_test_command_and_the_printed_command_reproduces_it(yard):
    upstreams = Upstreams(yard)
    sound = upstreams.commit(upstreams.source)
    unbuildable = upstreams.commit(upstreams.lib, {"lib.h": "#error unfinished\n"})
    culprit = upstreams.commit(upstreams.lib, {"lib.h": '#define ANSWER 42\nchar word[] = "it\'s off";\n'})
    upstreams.commit(upstreams.source)
    upstreams.pin()
    test = f"""if grep "it's off" {INSTALLED}/libtiny.so; then exit 7; fi"""
    outcome = yard.run("bisect", "tiny", "--bad", "main", "--bad", "lib=main", "--test", test, "--json")
    answer = outcome.json
    assert (answer["repository"], answer["first_bad"], answer["last_good"]) == (
        "lib",
        culprit,
        upstreams.first_lib,
    )
    assert not answer["exact"]
    assert [suspect["commit"] for suspect in answer["suspects"]] == [unbuildable, culprit]
    assert f"source is then at {sound}" in outcome.err
    assert "test exited with code 7" in run_printed(yard, answer["reproduce"], expect=1).out
    assert not yard.wheels


def test_a_full_disk_is_neither_good_nor_bad(yard):
    upstreams = Upstreams(yard)
    upstreams.commit(upstreams.source)
    upstreams.pin()
    outcome = yard.run("bisect", "tiny", "--bad", "main", "--test", "echo > /dev/full", expect=3)
    assert "neither good nor bad" in outcome.err
    assert not list((yard.root / ".rvwheels/bisect").glob("*.json"))


@pytest.fixture
def image_series(private_cache):
    """Four thin layers on the built-in image. The third brings a package whose header breaks the build."""
    install = """
        printf '#error incompatible\\n' > /usr/include/planted.h
        printf 'Package: planted\\nStatus: install ok installed\\nVersion: 2\\nArchitecture: all\\n\\n' \\
            >> /var/lib/dpkg/status
    """
    repository = f"localhost/rvwheels-bisect-{secrets.token_hex(4)}"
    names = [f"{repository}:2025.01.{day:02}-1" for day in (3, 4, 11, 30)]
    with open_engine(private_cache, print, lambda _: False) as engine:
        made = []
        try:
            base = reference_of("debian", Settings())
            for name, script in zip(names, ["touch /a", "touch /b", install, "touch /c"], strict=True):
                created = engine.create(base, [], network=False, entrypoint=["sh", "-ec"], command=[script])
                with engine.adopted(created) as container:
                    engine.api.start(created)
                    assert engine.api.wait(created)["StatusCode"] == 0
                    container.commit(name)
                made.append(base := name)
            yield names
        finally:
            for name in reversed(made):
                engine.api.remove_image(name)


def test_an_image_of_a_series_is_found_and_its_changed_packages_are_named(yard, image_series):
    code = '#if __has_include(<planted.h>)\n#include <planted.h>\n#endif\n#include "generated.h"\n'
    files = FILES | {"tiny.c": code + FILES["tiny.c"], "generated.h": "", ".gitignore": "generated.h\n"}
    archive = tarball(*(member(f"tiny-1.0/{name}", text) for name, text in files.items()))
    (yard.root / "tiny.tar.gz").write_bytes(archive)
    Upstreams(yard).pin(source={"url": "tiny.tar.gz"}, versions={"1.0": {"sha256": sha256(archive)}})
    outcome = yard.run("bisect", "tiny", "--images", ",".join(image_series), "--json")
    answer = outcome.json
    assert (answer["last_good"], answer["first_bad"]) == tuple(image_series[1:3])
    assert answer["packages"] == [{"name": "planted", "before": None, "after": "2"}]
    assert answer["failure"]["step"] == "build"
    assert "planted: absent -> 2" in outcome.err
    assert f"--image {image_series[2]}" in answer["reproduce"]


def test_a_test_command_that_exits_125_cannot_tell(yard):
    yard.add()
    outcome = yard.run("bisect", "tiny", "--reproduce", "--test=exit 125", "--json", expect=1)
    assert (outcome.json["failure"]["step"], outcome.json["failure"]["cannot_tell"]) == ("test", True)
