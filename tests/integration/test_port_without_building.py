"""What `port` and `build` can say before any container starts."""

import subprocess
import sys
import zipfile

import pytest

from builder.dispatch.names import plan_builds
from builder.pipeline.plan import Options
from builder.spec import parse_spec
from builder.workspace import open_workspace
from tests.support.audit_wheels import packed
from tests.support.cli import rvwheels
from tests.support.index_servers import served_folder
from tests.support.upstream import FolderIndex, Repository


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = FolderIndex(tmp_path / "index")
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    return index


def publish_only_a_wheel(index, fields="", tag="cp313-cp313-manylinux_2_28_x86_64"):
    metadata = f"Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n{fields}"
    wheel = packed(index.path.parent, {"demo-1.0.dist-info/METADATA": metadata}, tag=tag)
    index.add("demo", wheel.name, wheel.read_bytes())


def ported(folder, *names, expect):
    return rvwheels("port", *names, "--image", "debian", "--json", cwd=folder, expect=expect).json["packages"]


def test_release_without_an_sdist_is_built_from_its_tag(tmp_path, index):
    repository = Repository(tmp_path / "served/demo")
    repository.commit({"a": "1"}, tag="other-1.0")
    commit = repository.commit({"a": "2"}, tag="demo-v1.0")
    repository.git("update-server-info")
    with served_folder(tmp_path / "served") as url:
        publish_only_a_wheel(index, f"Project-URL: Source Code, {url}/demo/.git\n")
        (build,) = plan_builds(open_workspace(tmp_path), [parse_spec("demo")], Options(image="debian"))
    recipe = build.recipe
    assert (recipe.source.git, recipe.tag, recipe.commit) == (f"{url}/demo/.git", "demo-v1.0", commit)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("Project-URL: Source, /etc\n", "names no repository; write a recipe"),
        ("Classifier: License :: Other/Proprietary License\n", "closed binary"),
        ("Classifier: Environment :: GPU :: NVIDIA CUDA\n", "made for a GPU"),
    ],
)
def test_release_without_a_source_is_stuck_and_no_older_one_takes_its_place(tmp_path, index, fields, said):
    index.add_sdist("demo", "0.1")
    publish_only_a_wheel(index, fields)
    (package,) = ported(tmp_path, "demo", expect=1)
    assert (package["status"], package["version"], package["attempts"]) == ("stuck", "1.0", 0)
    assert "publishes no sdist" in package["reason"]
    assert said in package["reason"]
    assert not (tmp_path / "recipes").exists()


def test_each_package_gets_its_own_answer(tmp_path, index):
    publish_only_a_wheel(index, tag="py3-none-any")
    index.add_sdist("sealed", "1.0", {"setup.py": "", "sealed/core.so": b"\x7fELF"})
    found = ported(tmp_path, "nonesuch", "sealed", "demo", expect=1)
    assert [each["status"] for each in found] == ["stuck", "stuck", "not-needed"]
    assert "there is no package" in found[0]["reason"]
    assert "closed binary" in found[1]["reason"]


def test_installed_rvwheels_has_the_catalogue(tmp_path, request):
    root = request.config.rootpath
    subprocess.run([sys.executable, "-m", "uv", "build", "-q", "--wheel", "-o", tmp_path, root], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    arguments = ("build", "perf-analyzer", "--dry-run", "--json")
    (job, *_) = rvwheels(*arguments, cwd=tmp_path / "site", env={"PIP_NO_INDEX": "1"}).json["jobs"]
    assert f'"{job["version"]}":' in (root / "recipes/perf-analyzer.yaml").read_text()
    assert (tmp_path / "site/builder/catalogue/patches").is_dir()
