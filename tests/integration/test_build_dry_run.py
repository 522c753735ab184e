"""What `build --dry-run` says of requirements files, ranges and extras."""

import pytest

from tests.support.cli import rvwheels
from tests.support.release_files import RISCV, add_source, application_index
from tests.support.upstream import write_files


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = application_index(tmp_path / "index")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", index.url)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.chdir(tmp_path)
    return index


def test_a_dry_run_lists_each_package_and_plans_only_what_lacks_a_wheel(index):
    write_files(index.path.parent, {"r.txt": "web[sql]"})
    outcome = rvwheels("build", "-r", "r.txt", "db<2", "--python=cp313,cp314", "--dry-run", "--json")
    assert [(row["name"], row["python"], row["from"]) for row in outcome.json["requirements"]] == [
        *(("db", "cp313", "build"), ("db", "cp314", "build")),
        *(("fast", "cp313", "index"), ("fast", "cp314", "build")),
        *(("web", "cp313", "pure"), ("web", "cp314", "pure")),
    ]
    jobs = [(job["name"], job["version"], job["python"]) for job in outcome.json["jobs"]]
    assert jobs == [("db", "1", "cp313"), ("db", "1", "cp314"), ("fast", "2", "cp314")]


def test_a_range_names_one_release_and_an_extra_the_packages_behind_it(index):
    add_source(index, "web", "2")

    def planned(*specs):
        outcome = rvwheels("build", *specs, "--python=cp313", "--dry-run", "--json")
        return [
            f"{job['name']} {job['version']} {job['status']}" for job in outcome.json["jobs"]
        ], outcome.err

    jobs, said = planned("db>=1,<2", "fast", "web")
    assert jobs == ["db 1 planned", "fast 2 planned", "web 2 skipped"]
    assert f"fast 2: upstream already ships a riscv64 wheel for cp313: fast-2-{RISCV}.whl" in said
    assert planned("web[sql]")[0] == ["db 2 planned"]
