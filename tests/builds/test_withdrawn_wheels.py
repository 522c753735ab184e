"""What lies in the wheelhouse may be published: no wheel that has since failed, no trial, and no token."""

from builder import __version__
from tests.support.index_servers import served_folder
from tests.support.projects import extension_project, record_of
from tests.support.release_files import add_wheel
from tests.support.upstream import FolderIndex, write_files

TOKEN = "t0k3n-5ecret"


def answers(number):
    return {"run": f"python -c 'import tiny; assert tiny.answer() == {number}'"}


def statuses(outcome):
    return [job["status"] for job in outcome.json["jobs"]]


def test_a_wheel_that_fails_its_changed_tests_leaves_the_wheelhouse_until_it_passes_again(yard):
    yard.add(test=answers(42))
    yard.build()
    (wheel,) = yard.wheels
    passed = wheel.read_bytes()

    yard.add(test=answers(41))
    assert "a change of test.run" in yard.run("publish", "--to=dir:site", expect=2).err
    assert f"withdrew {wheel.name}" in yard.build(expect=1).err
    assert list(wheel.parent.iterdir()) == []
    assert (yard.root / ".rvwheels/withdrawn" / wheel.name).read_bytes() == passed

    yard.add(test=answers(42))
    assert statuses(yard.build()) == ["built"]
    yard.add(test=answers(41))
    yard.run("test", wheel, expect=1)
    assert yard.wheels == []

    yard.add(test=answers(42))
    assert "was withdrawn" in yard.run("test", wheel).err
    assert statuses(yard.build()) == ["built"]
    yard.run("publish", "--to=dir:site")
    assert [each.read_bytes() for each in yard.root.glob("site/files/*/*.whl")] == [passed]


def test_a_trial_neither_replaces_nor_withdraws_the_release(yard):
    yard.add(test=answers(42))
    write_files(yard.root / "good", extension_project(answer="40 + 2"))
    write_files(yard.root / "bad", extension_project(answer="0"))
    yard.build()
    (trial,) = yard.build("tiny", "--source=good").json["jobs"][0]["wheels"]
    (release,) = yard.wheels
    assert trial == str(release.parent / "trials" / release.name)
    yard.build("tiny", "--source=bad", expect=1)
    assert record_of(release)["trial"] is None


def test_a_value_of_cibw_environment_shapes_the_wheel_and_is_stored_nowhere(yard, private_cache):
    files = extension_project(answer="ANSWER")
    files["pyproject.toml"] += f"[tool.cibuildwheel]\ntest-command = '''{answers(42)['run']} '''\n"
    write_files(yard.root, files)
    flags = [".", "--image=debian", "--python=cp313"]

    def passing(answer, **more):
        return {"CIBW_ENVIRONMENT": f"KEY={TOKEN} CFLAGS=-DANSWER={answer}"} | more

    yard.build(*flags, env=passing(42))
    (wheel,) = yard.wheels
    assert "testing without CIBW_ENVIRONMENT" in yard.run("test", wheel).err
    assert "set CIBW_ENVIRONMENT as for that build" in yard.run("verify", "tiny", expect=2).err
    assert "identical" in yard.run("verify", "tiny", env=passing(42)).out
    assert "AssertionError" in yard.build(*flags, "--no-port", env=passing(41), expect=1).err
    talkative = passing(42, CIBW_BEFORE_BUILD='echo "error: $KEY is refused"; false')
    yard.build(*flags, "--no-port", env=talkative, expect=1)

    stored = [*yard.root.rglob("*.json"), *(private_cache / "results").rglob("*.json")]
    assert any("<withheld> is refused" in file.read_text() for file in stored)
    assert [file for file in stored if TOKEN in file.read_text()] == []


def test_a_record_names_this_release_and_no_query_of_a_source_or_a_requirement(yard):
    index = FolderIndex(yard.root / "index")
    pin = index.add_sdist("tiny", "1.0", extension_project(requires=["rvwtool"]))
    link = f'<a href="{add_wheel(index, "rvwtool", "1").name}?token=hunter2">file</a>'
    write_files(index.path, {"rvwtool/index.html": link})
    with served_folder(index.path) as address:
        source = {"url": f"{address}/tiny/tiny-1.0.tar.gz?token=hunter2"}
        yard.add(source=source, versions={"1.0": {"sha256": pin}}, extra_indexes=[address])
        yard.build()
    assert record_of(yard.wheels[0])["inputs"]["rvwheels"] == __version__ != "0.1.0"
    for file in (*yard.root.glob("wheelhouse/*.json"), *yard.root.glob(".rvwheels/runs/*/*")):
        assert "hunter2" not in file.read_text()
