"""`test`, `verify` and `publish`, on a wheel that was really built."""

import shutil

from tests.support.github import REPOSITORY, GitHubStandIn
from tests.support.index_servers import pypiserver, served_folder
from tests.support.projects import extension_project


def test_a_finished_wheel_is_tested_again_with_or_without_its_recipe(yard, tmp_path_factory):
    yard.add(test={"run": "python -c 'import tiny; assert tiny.answer() == 42'"})
    yard.build()
    (wheel,) = yard.wheels
    elsewhere = type(yard)(tmp_path_factory.mktemp("elsewhere"))
    shutil.copy(wheel, elsewhere.root)
    (result,) = elsewhere.run("test", wheel.name, "--image=debian", "--json").json["tests"]
    assert (result["python"], result["status"], result["cpu"]) == ("cp313", "passed", "sifive-u54")

    yard.add(test={"run": "python -c 'import tiny; assert tiny.answer() == 41'"})
    assert "AssertionError" in yard.run("test", wheel, expect=1).err
    assert "serves none of cp314" in yard.run("test", wheel, "--python=cp314", expect=2).err
    assert len(list(yard.root.glob(".rvwheels/runs/*/*.record.json"))) == 1


def test_verify_names_the_members_and_sections_that_differ(yard):
    random = 'echo "const char stamp[] = \\"$(cat /proc/sys/kernel/random/uuid)\\";" >>tiny.c'
    yard.add(build={"before-each": random})
    yard.build()
    (verdict,) = yard.run("verify", "tiny", "--json", expect=1).json["wheels"]
    (difference,) = verdict["differences"]
    assert difference["member"].endswith(".so") and ".rodata" in difference["sections"]
    assert ".text" not in difference["sections"]


def test_a_trial_names_its_source_and_cannot_be_published(yard):
    yard.add(extension_project(top="#error the pinned source"))
    yard.add(name="other", files=extension_project())
    yard.build("tiny", "--source", "src/other")
    assert "--source" in yard.run("publish", "--from=wheelhouse/trials", "--to=dir:site", expect=2).err
    assert not list(yard.root.glob("site/**/*.whl"))


def test_pip_in_the_container_installs_what_was_published_to_each_target(yard):
    yard.add()
    yard.build()

    def publish(target, *arguments, env=None):
        shutil.rmtree(yard.root / "packages", ignore_errors=True)
        assert yard.run("matrix", "--json").json["include"]
        yard.run("publish", "--to", target, *arguments, env=env)
        assert yard.run("matrix", "--json").json["include"] == []

    with (
        served_folder(yard.root) as web,
        pypiserver(yard.root / "server") as server,
        GitHubStandIn() as github,
    ):
        publish("dir:folder")
        publish(server.url, env=server.env)
        publish(f"github:{REPOSITORY}", env=github.env)
        yard.run("index", "--out", "site")
        indexes = [f"{web.rstrip('/')}/folder/simple/", server.index_url, f"{web.rstrip('/')}/site/simple/"]
        script = """
            for index; do
                pip install --quiet --no-cache-dir --target /tmp/target --index-url "$index" tiny
                PYTHONPATH=/tmp/target python -c 'import tiny; print(tiny.answer())'
                rm -r /tmp/target
            done
        """
        outcome = yard.run("run", "--image=debian", "--network", "--", "sh", "-ec", script, "sh", *indexes)
    assert outcome.out == "42\n" * 3
    assert yard.build().json == {"jobs": []}
