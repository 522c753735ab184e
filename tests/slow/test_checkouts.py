"""Unmodified upstream projects with their own cibuildwheel tests, and the action on two fresh runners."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from builder.sources.archive import Archive
from builder.sources.index.sdist import fetch_sdist
from builder.sources.index.settings import configured_indexes
from builder.workspace import cache_folder
from tests.builds.conftest import debian_image, private_cache  # noqa: F401
from tests.support.cli import rvwheels
from tests.support.engines import podman_storage
from tests.support.projects import extension_project, log_of, record_of
from tests.support.upstream import Repository, run_git

REPOSITORY = Path(__file__).parents[2]
LRU_DICT = ("lru-dict", "1.4.1", "cc518ff2d38cc7a8ab56f9a6ae557f91e2e1524b57ed8e598e97f45a2bd708fc")
ARGON2 = (
    "argon2-cffi-bindings",
    "26.2.0",
    "f21ab89bb9850f32b9ca038d9961424bb0d3669d579cbbbfed068cffa6fc0643",
)
FLAGS = ("--image=debian", "--python=cp313", "--json")


def passed_in(job):
    return int(re.search(r"^=* ?(\d+) passed", log_of(job), re.M)[1])


def test_lru_dict_from_its_sdist(tmp_path):
    sdist = fetch_sdist(cache_folder(), *LRU_DICT, configured_indexes())
    (job,) = rvwheels("build", sdist, *FLAGS, cwd=tmp_path).json["jobs"]
    assert (job["name"], job["version"]) == LRU_DICT[:2]
    assert passed_in(job) > 20
    (retested,) = rvwheels("test", *job["wheels"], "--json", cwd=tmp_path).json["tests"]
    assert passed_in(retested) == passed_in(job)
    assert rvwheels("verify", "lru-dict", "--json", cwd=tmp_path).json["wheels"][0]["status"] == "identical"


def test_argon2_cffi_bindings_from_a_checkout_whose_tag_is_its_version(tmp_path):
    sdist = fetch_sdist(cache_folder(), *ARGON2, configured_indexes())
    Archive(sdist, sdist.name).unpack(tmp_path / "checkout")
    (tmp_path / "checkout/PKG-INFO").unlink()
    checkout = Repository(tmp_path / "checkout")
    checkout.commit(tag=ARGON2[1])
    outcome = rvwheels("build", ".", *FLAGS, cwd=checkout.path)
    (job,) = [job for job in outcome.json["jobs"] if job["name"] == ARGON2[0]]
    assert job["version"] == ARGON2[1]
    before, _, tests = log_of(job).partition("==> test")
    # Its before-all is `uname -a`, and its test prints the version of the algorithm.
    assert "riscv64 GNU/Linux" in before and "19" in tests.splitlines()
    assert "left out build-frontend" in outcome.err
    assert checkout.git("status", "--porcelain") == ""


class Runner:
    """Runs action.yml's steps. A folder stands for GitHub's cache."""

    def __init__(self, root, store, storage):
        self.root, self.store, self.steps = root, store, {}
        (root / "temp").mkdir(parents=True)
        self.env = os.environ | storage
        self.env |= {
            "RUNNER_TEMP": str(root / "temp"),
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        }

    def lose_the_network_and_all_caches(self):
        self.env |= {
            "RVWHEELS_CACHE": str(self.root / "cache"),
            "RVWHEELS_DEBIAN_MIRROR": "http://127.0.0.1:9/debian",
        }

    def value(self, name):
        match name.strip().split("."):
            case ["inputs", key]:
                return self.inputs[key]
            case ["steps", step, "outputs", key]:
                return self.steps.get(step, {}).get(key, "")
            case ["runner", "temp"]:
                return self.env["RUNNER_TEMP"]
        raise LookupError(name)

    def filled(self, fields):
        return {
            k: re.sub(r"\$\{\{(.*?)\}\}", lambda found: self.value(found[1]), v) for k, v in fields.items()
        }

    def holds(self, condition):
        comparisons = re.findall(r"([\w.-]+) ([!=])= '(\w*)'", condition)
        return all((self.value(name) == text) == (sign == "=") for name, sign, text in comparisons)

    def run(self, folder, **inputs):
        action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
        self.inputs = {name: about["default"] for name, about in action["inputs"].items()} | inputs
        for step in action["runs"]["steps"]:
            if self.holds(step.get("if", "")):
                self.steps[step.get("id")] = self.cache(step) if "uses" in step else self.shell(step, folder)
        return json.loads(self.filled(action["outputs"]["wheels"])["value"])

    def shell(self, step, folder):
        (outputs := self.root / "outputs").write_text("")
        env = self.env | self.filled(step.get("env", {})) | {"GITHUB_OUTPUT": str(outputs)}
        subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=folder, env=env, check=True)
        return dict(line.split("=", 1) for line in outputs.read_text().splitlines())

    def cache(self, step):
        given = self.filled(step["with"])
        if step["uses"].startswith("actions/cache/save@"):
            subprocess.run(["cp", "-al", given["path"], self.store / given["key"]], check=True)
            return {}
        for entry in self.store.glob(f"{given['restore-keys']}*"):
            Path(given["path"]).parent.mkdir(exist_ok=True)
            subprocess.run(["cp", "-al", entry, given["path"]], check=True)
            return {"cache-matched-key": entry.name}
        return {}


def test_a_second_runner_gets_the_image_and_the_objects_from_the_cache(tmp_path, debian_image):  # noqa: F811
    checkout = Repository(tmp_path / "checkout")
    checkout.commit({f"a b/{name}": text for name, text in extension_project().items()})
    (store := tmp_path / "store").mkdir()
    inputs = {"package-dir": "a b", "image": "debian", "python": "cp313"}
    with (
        podman_storage(tmp_path / "prepared", debian_image["reference"]) as prepared,
        podman_storage(tmp_path / "empty") as empty,
    ):
        first, second = Runner(tmp_path / "1", store, prepared), Runner(tmp_path / "2", store, empty)
        second.lose_the_network_and_all_caches()
        (wheel,) = first.run(checkout.path, **inputs)
        built = record_of(wheel)
        run_git(checkout.path, "clean", "-fdxq")
        assert second.run(checkout.path, **inputs) == [wheel]
    shutil.rmtree(store)
    again = record_of(wheel)
    assert (again["status"], again["acceleration"]["used"]) == ("built", "exact")
    assert again["outputs"] == built["outputs"]
    assert again["image"] | {"checked": built["image"]["checked"], "unchecked": None} == built["image"]
    assert "cannot be reached" in again["image"]["unchecked"]
    assert (built["cache"]["compiler_hits"], again["cache"]["compiler_hits"]) == (0, 1)
    assert first.steps["save"]["saved"] and not second.steps["save"]
