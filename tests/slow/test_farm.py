"""`nox -s farm`: a month in the life of a workspace that `init` made, with real builds."""

import html
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest
import requests

from builder.pythons import PLATFORM
from builder.release.ledger import read_ledger
from builder.workspace import open_workspace
from tests.support.action_runner import ROOT, USES, ActionRunner, load
from tests.support.cli import rvwheels
from tests.support.engines import podman_storage
from tests.support.hosted_repository import LEDGER_BRANCH, HostedRepository, git
from tests.support.projects import Yard, extension_project, warm_cache
from tests.support.upstream import write_files

IMAGE_STEP = "Load the image, or prepare it for later jobs"
BUILD_STEP = "Build and test"
OWN_LIBRARY = (
    'mkdir -p "$PREFIX/lib"; echo "int owed = 1;" | gcc -shared -fPIC -xc -Wl,-soname,libowed.so '
    '-o "$PREFIX/lib/libowed.so" -'
)
SLOW_UNLESS_CACHED = (
    'echo "int heavy;" > heavy.c; gcc -c heavy.c; '
    'grep -q cache_hit "$CCACHE_STATSLOG" || { echo "compiling for hours"; sleep 3000; }'
)
FIX = """\
Upstream-Status: Pending

--- a/fix.h
+++ b/fix.h
@@ -1 +1 @@
-#error not ported
+#define PORTED
"""


def project(name, **options):
    files = extension_project(name, **options)
    files["pyproject.toml"] = files["pyproject.toml"].replace('version = "1.0"', 'dynamic = ["version"]')
    files["setup.py"] = "import os\n" + files["setup.py"].replace("setup(", "setup(version=os.environ['V'], ")
    return files


class Farm:
    def __init__(self, hosted, folder):
        self.hosted, self.folder = hosted, folder
        variables = {"SITE_URL": hosted.site_url, "NIGHTLY_MANYLINUX": "127.0.0.1:1/manylinux"}
        self.runner = ActionRunner(hosted, folder, variables)

    def add(self, name, versions=("1.0",), files=None, **fields):
        pins = {version: {"env": {"V": version}} for version in versions}
        Yard(self.hosted.desk).add(files or project(name), name, versions=pins, **fields)

    def push(self, files=None):
        self.hosted.push(files)
        return self.runner.trigger("build.yml", "push")

    def live(self, name):
        """Whether each version on the live index is yanked."""
        page = requests.get(f"{self.hosted.site_url}/simple/{name}/").text
        links = re.findall(rf"<a ([^>]*)>{name}-([\d.]+)-", page)
        assert len(links) == len({version for _, version in links}), "a version has two wheels"
        return {version: "data-yanked" in attributes for attributes, version in links}

    def install(self, installer, name):
        """With the command on the package's page. Returns what was installed."""
        page = requests.get(f"{self.hosted.site_url}/packages/{name}/").text
        shown = re.search(rf'<code data-installer="{installer}">(.*?)</code>', page, re.S)[1]
        target, empty = self.folder / f"{installer}-{name}", f"{self.hosted.url}/no-index"
        riscv64 = {
            "pip": ["--platform", PLATFORM, "--only-binary", ":all:", "--no-cache-dir"],
            "uv": ["--python-platform", "riscv64-unknown-linux", "--python", sys.executable, "--no-cache"],
        }[installer]
        command = [*shlex.split(html.unescape(re.sub("<.*?>", "", shown))), *riscv64]
        env = {key: value for key, value in os.environ.items() if not key.startswith(("PIP_", "UV_"))}
        env |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        subprocess.run(
            [sys.executable, "-m", *command, "--python-version", "3.13", "--target", target],
            env=env | {"PIP_INDEX_URL": empty, "UV_DEFAULT_INDEX": empty},
            check=True,
        )
        return sorted(path.stem for path in target.glob("*.dist-info"))


@pytest.fixture
def farm(tmp_path, monkeypatch):
    cache = {"RVWHEELS_CACHE": warm_cache(tmp_path / "warm")}
    image = rvwheels("image", "prepare", "debian", "--json", env=cache).json["reference"]
    with (
        podman_storage(tmp_path / "storage", image) as storage,
        HostedRepository(tmp_path, immutable=True) as hosted,
    ):
        for name, value in storage.items():
            monkeypatch.setenv(name, value)
        yield Farm(hosted, tmp_path)


def reach_the_deadline(process, job):
    """The step is `timeout`, to which an alarm means that the time is up."""
    while not any("for hours" in log.read_text() for log in job.workspace.glob(".rvwheels/runs/*/*.log")):
        assert process.poll() is None
        time.sleep(0.5)
    process.send_signal(signal.SIGALRM)


@pytest.mark.timeout(3600)
def test_a_farms_month(farm):
    hosted, runner = farm.hosted, farm.runner
    rvwheels("init", hosted.desk, "--uses", USES)
    with (hosted.desk / "pyproject.toml").open("a") as settings:
        settings.write('test-machine = "container"\njobs = 1\n')

    # The first job prepares the image and the second restores it. Later jobs are spared the minute.
    farm.add("base")
    farm.add("broken", files=project("broken", top='#include "fix.h"') | {"fix.h": "#error not ported\n"})
    farm.add(
        "gpl",
        files=project("gpl", top="extern int owed;", answer="owed", extension="libraries=['owed']"),
        build={"before-each": OWN_LIBRARY},
        licenses={"libraries": {"libowed*": {"license": "GPL-2.0-only", "file": "LICENSE"}}},
    )
    farm.add("slow", build={"before-each": SLOW_UNLESS_CACHED})

    def while_slow_builds(process, job):
        assert farm.live("base") == {"1.0": False}
        reach_the_deadline(process, job)

    runner.during["build / broken 1.0 / Build cp313", BUILD_STEP] = lambda *_: runner.skipped_steps.add(
        IMAGE_STEP
    )
    runner.during["build / slow 1.0 / Build cp313", BUILD_STEP] = while_slow_builds
    run = farm.push()
    assert run.failed == [
        "build / broken 1.0 / Build cp313",
        "build / gpl 1.0 / Publish",
        "build / slow 1.0 / Build cp313",
    ]
    assert "saved localhost/" in run.log("base 1.0 / Build cp313")
    assert "loaded localhost/" in run.log("broken 1.0 / Build cp313")
    assert "the source of libowed is owed" in run.log("gpl 1.0 / Publish")
    assert [farm.live(name) for name in ("broken", "gpl", "slow")] == [{}, {}, {}]
    assert len(hosted.pulls) == 1

    # The next day, only what ran out of time is tried again, and goes on from its compiler cache.
    run = runner.trigger("build.yml", "schedule")
    assert (run.built, run.failed, farm.live("slow")) == (["slow 1.0"], [], {"1.0": False})
    hosted.merge_ledger()
    assert farm.push().built == []

    # A pull request builds what it changes, and can write nothing.
    farm.add("base", versions=("1.0", "2.0"))
    git(hosted.desk, "commit", "--all", "--message=Update")
    git(hosted.desk, "push", "origin", "HEAD:refs/heads/update")
    assert runner.trigger("build.yml", "push", branch="update").results == {}
    before = len(hosted.releases), hosted.tip(LEDGER_BRANCH), len(hosted.deployed)
    run = runner.trigger("build.yml", "pull_request", branch="update")
    assert (run.built, run.failed) == (["base 2.0"], [])
    assert "planned    base-2.0-" in run.log("Publish (dry run)")
    assert (len(hosted.releases), hosted.tip(LEDGER_BRANCH), len(hosted.deployed)) == before

    # From here on, releases have a token of their own, and attestations.
    runner.secrets["PUBLISH_TOKEN"] = hosted.token_for({"contents": "write"})
    runner.variables["ATTEST"] = "true"

    # A new package needs a published one. While it builds, a version that is still pending is yanked.
    def yank_meanwhile(_process, _job):
        assert farm.live("base") == {"1.0": False, "2.0": False}
        assert not runner.trigger(
            "yank.yml", "workflow_dispatch", {"spec": "base==2.0", "reason": "$(bad)"}
        ).failed
        assert farm.live("base") == {"1.0": False, "2.0": True}

    farm.add(
        "user",
        files=project("user", requires=["base<2"], dependencies=["base"]),
        test={"requires": ["base<2"]},
    )
    runner.during["build / user 1.0 / Build cp313", BUILD_STEP] = yank_meanwhile
    run = farm.push()
    assert (run.built, run.failed) == (["base 2.0", "user 1.0"], [])
    assert [name[:8] for name in runner.attested] == ["base-2.0", "user-1.0"]
    assert {path.name[:4] for path in run.artifacts["logs-user-1.0-cp313-1"].glob("*/*")} == {"user"}

    # A yank by hand, of a file that the open pull request changes too, and a broken recipe beside two fixes.
    rvwheels("yank", "base==1.0", cwd=hosted.desk)
    assert not farm.push().failed
    assert farm.live("base") == {"1.0": True, "2.0": True}
    rvwheels("yank", "base==1.0", "--undo", cwd=hosted.desk)
    recipe = (hosted.desk / "recipes/gpl.yaml").read_text()
    withheld = recipe.replace("licenses:\n", "licenses:\n  withheld-sources: {libowed: offered in writing}\n")
    # The pull request is merged just as the first of them is being uploaded.
    hosted.meanwhile("POST", "/assets$", lambda: hosted.merge_ledger(squash=True))
    files = {
        "recipes/gpl.yaml": withheld,
        "patches/broken/1.0/0001-port.patch": FIX,
        "recipes/typo.yaml": "nme: a\n",
    }
    run = farm.push(files)
    assert (run.built, run.failed) == (["broken 1.0", "gpl 1.0"], ["build / Plan"])
    (hosted.desk / "recipes/typo.yaml").unlink()
    hosted.merge_ledger(squash=True, delete_branch=False)
    run = farm.push()
    assert (run.built, run.failed, hosted.tip(LEDGER_BRANCH)) == ([], [], "")

    workspace = open_workspace(hosted.desk)
    assert list(workspace.packages.glob("failed/*")) == []
    assert read_ledger(workspace, "base").release("2.0").files[0].yank_reason == "$(bad)"
    assert read_ledger(workspace, "broken").release("1.0").patches == ("0001-port.patch",)
    assert read_ledger(workspace, "gpl").release("1.0").sources_withheld == {"libowed": "offered in writing"}
    for installer in ("pip", "uv"):
        assert farm.install(installer, "user") == ["base-1.0", "user-1.0"]
        for name in ("broken", "gpl", "slow"):
            assert farm.install(installer, name) == [f"{name}-1.0"]

    # The nightly run installs from the live index, and notices a wheel that is gone.
    runner.skipped_jobs.add("Build and test")
    run = runner.trigger("nightly.yml", "workflow_dispatch", {"packages": "user"})
    assert not run.failed
    assert re.search(r"user-1\.0-\S+ +cp313 +passed", run.log("Install what is published"))
    hosted.assets = {
        key: asset for key, asset in hosted.assets.items() if not asset["name"].startswith("gpl")
    }
    run = runner.trigger("nightly.yml", "workflow_dispatch", {"packages": "gpl"})
    assert run.failed == ["nightly / Install what is published"]


def test_the_setup_action_installs_its_own_rvwheels_without_twine(tmp_path):
    folder = ROOT / ".github/actions/setup"
    write_files(tmp_path, {"pyproject.toml": "[tool.rvwheels]\n"})
    variables = {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": folder, "GITHUB_PATH": tmp_path / "path"}
    script = load(folder / "action.yml")["runs"]["steps"][0]["run"]
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | variables, check=True)
    command = f"{(tmp_path / 'path').read_text().strip()}/rvwheels"
    subprocess.run([command, "init", "farm"], cwd=tmp_path, check=True)
    assert (tmp_path / "farm/.github/workflows/build.yml").is_file()
    assert not list(tmp_path.glob("rvwheels/lib/*/site-packages/twine"))
