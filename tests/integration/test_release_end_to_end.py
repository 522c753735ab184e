"""From a wheelhouse to `pip install`, through the commands, real installers and real kills."""

import itertools
import os
import signal
import subprocess
import sys

import pytest

from builder.sources.index.listing import Indexes, forget_listings
from tests.support.cli import COMMAND, rvwheels
from tests.support.github import HANG_UP, REPOSITORY, TOKEN, GitHubStandIn, Reply, secondary_limit
from tests.support.index_servers import pypiserver, served_folder
from tests.support.releases import Shop, install_for_riscv64

VERSION = "1.0+cpu"
KILLED_AT_A_RENAME = """
import os, sys
from builder.cli.main import main
renames = iter(range(int(sys.argv.pop(1)), -1, -1))
sys.addaudithook(lambda event, _: event == "os.rename" and not next(renames) and os.kill(os.getpid(), 9))
main()
"""


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.recipe("my-demo", [VERSION])
    shop.wheel("my-demo", VERSION)
    return shop


def assert_installs(shop, index_url, installers=("pip", "uv"), requirement="my-demo", version=VERSION):
    for installer in installers:
        target = shop.root / f"installed-{len(list(shop.root.glob('installed-*')))}"
        output = install_for_riscv64(installer, index_url, requirement, target)
        assert f"VERSION = {version!r}" in (target / "my_demo.py").read_text()
    return output


def assert_released_and_on_the_site(shop):
    assert rvwheels("matrix", cwd=shop.root).json == {"include": []}
    assert rvwheels("index", "--out", "www/project", "--json", cwd=shop.root).json["files"] == 1
    with served_folder(shop.root / "www") as site:
        assert_installs(shop, f"{site}/project/simple/")


def test_pip_and_uv_install_from_a_folder(shop):
    assert len(rvwheels("matrix", cwd=shop.root).json["include"]) == 1
    rvwheels("publish", "--to", "dir:public", cwd=shop.root)
    assert_installs(shop, (shop.public / "simple").as_uri())
    assert_released_and_on_the_site(shop)


def test_pip_and_uv_install_from_pypiserver(shop):
    with pypiserver(shop.root / "server") as server:
        rvwheels("publish", "--to", server.url, cwd=shop.root, env=server.env)
        assert_installs(shop, server.index_url)
        assert_released_and_on_the_site(shop)


def test_pip_and_uv_install_from_a_github_that_had_faults(shop):
    with GitHubStandIn(immutable=True, page_limit=1) as github:
        github.inject("GET", "/releases$", secondary_limit(0))
        github.inject("POST", "/releases$", Reply(502), after=True)
        github.inject("POST", "/assets$", github.break_upload, skip=1)
        done = rvwheels("publish", "--to", f"github:{REPOSITORY}", cwd=shop.root, env=github.env)
        assert "rate limit" in done.err
        assert TOKEN not in done.text + (shop.root / "packages/my-demo.yaml").read_text()
        assert_released_and_on_the_site(shop)
        assert any(request.path.endswith(".whl.metadata") for request in github.requests)


def test_installers_pass_over_a_yanked_version_unless_it_is_pinned(shop):
    shop.wheel("my-demo", "2.0")
    with served_folder(shop.public) as url:
        rvwheels("publish", "--to", "dir:public", "--base-url", url, cwd=shop.root)
        rvwheels("yank", "my-demo==2.0", "--reason", "it <crashes>", "--to", "dir:public", cwd=shop.root)
        assert_installs(shop, f"{url}/simple/")
        assert "it <crashes>" in assert_installs(shop, f"{url}/simple/", ["uv"], "my-demo==2.0", "2.0")


def test_killed_before_any_rename_a_second_run_completes_the_folder(tmp_path):
    for point in itertools.count():
        shop = Shop(tmp_path / str(point))
        wheel = shop.wheel()
        command = [
            sys.executable,
            "-B",
            "-c",
            KILLED_AT_A_RENAME,
            str(point),
            "publish",
            "--to",
            "dir:public",
        ]
        code = subprocess.run(command, cwd=shop.root, capture_output=True, check=False).returncode
        if code == 0:
            break
        assert code == -signal.SIGKILL
        assert not list(shop.root.glob("packages/*"))
        shop.publish()
        forget_listings()
        assert [file.filename for file in Indexes((f"{shop.public}/simple",)).files("demo")] == [wheel.name]
        assert len(shop.release().files) == 1
        assert not list(shop.public.rglob("*.partial"))
    assert point >= 5


@pytest.mark.parametrize("writes", range(4))
def test_killed_after_any_write_to_github_a_second_run_completes_the_release(shop, writes):
    def kill(_request):
        process.kill()
        return HANG_UP

    arguments = ["publish", "--to", f"github:{REPOSITORY}"]
    with GitHubStandIn(immutable=True) as github:
        github.inject("POST|PATCH", "", kill, skip=writes, after=True)
        process = subprocess.Popen([*COMMAND, *arguments], cwd=shop.root, env=os.environ | github.env)
        assert process.wait() == -signal.SIGKILL
        rvwheels(*arguments, cwd=shop.root, env=github.env)
        assert [release["draft"] for release in github.releases.values()] == [False]
        assert len(github.writes) == 4
    assert "untagged" not in shop.release("my-demo", VERSION).files[0].url


def test_the_matrix_reaches_github_output_within_the_job_limit(tmp_path):
    def outputs(*arguments):
        file = tmp_path / "output"
        file.write_text("")
        done = rvwheels("matrix", *arguments, cwd=tmp_path, env={"GITHUB_OUTPUT": file})
        return done, dict(line.split("=", 1) for line in file.read_text().splitlines())

    assert outputs()[1] == {"matrix": '{"include": []}', "versions": "[]", "empty": "true", "deferred": "0"}
    Shop(tmp_path).recipe(versions=[f"1.{minor}" for minor in range(260)])
    done, written = outputs()
    assert (len(done.json["include"]), written["empty"], written["deferred"]) == (256, "false", "4")
    assert "--skip 256" in done.err
    assert outputs("--skip", 259)[0].json["include"] == [
        {
            "name": "demo",
            "version": "1.259",
            "pythons": ["cp313"],
            "runner": "ubuntu-24.04",
            "timeout_minutes": 405,
            "image": "manylinux",
            "image_key": done.json["include"][0]["image_key"],
            "test_machine": None,
        }
    ]
    assert "there are: demo" in rvwheels("matrix", "nothing", cwd=tmp_path, expect=2).err


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--to", "ftp://user:secret@127.0.0.1/"], "is not a target"),
        (["--to", "github:user:secret@repo"], "is not a GitHub repository"),
        (["--to", "dir:recipes/my-demo.yaml"], "not a folder"),
        (["--to", "dir:public", "--sources-to", "http://user:secret@127.0.0.1:9/"], "takes only wheels"),
        (["--to", "dir:public", "--from", "nowhere"], "holds no wheel"),
    ],
)
def test_a_bad_target_is_bad_usage(shop, arguments, said):
    done = rvwheels("publish", *arguments, cwd=shop.root, expect=2)
    assert said in done.err
    assert "secret" not in done.text
