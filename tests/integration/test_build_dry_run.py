"""What `build --dry-run` says of requirements files, ranges and extras."""

import pytest

from tests.support.cli import rvwheels
from tests.support.projects import extension_project
from tests.support.release_files import RISCV, X86, add_source, add_wheel, application_index, metadata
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


def plan(*arguments, expect=0):
    return rvwheels("build", "-r", "r.txt", *arguments, "--dry-run", "--json", expect=expect)


def versions_in(outcome):
    return {row["name"]: row["version"] for row in outcome.json["requirements"]}


def test_a_plan_does_not_retreat_to_older_versions_than_x86_gets_and_can_be_steered(index):
    add_wheel(index, "models", "1")
    add_wheel(index, "models", "5", "tensors>=2")
    add_source(index, "tensors", "1")
    add_wheel(index, "tensors", "2", tag=X86)
    write_files(index.path.parent, {"r.txt": "models"})

    error = plan("--python=cp313", expect=2).json["error"]
    assert error["message"].startswith("models 5 needs tensors>=2, which has no riscv64 wheel for cp313")
    assert "--exclude tensors" in error["hint"] and "--override tensors==1" in error["hint"]
    assert versions_in(plan("--python=cp313", "--exclude=Tensors")) == {"models": "5"}
    assert versions_in(plan("--python=cp313", "--override=tensors==1")) == {"models": "5", "tensors": "1"}
    for flag in ("--exclude=a>1", "--override=a b"):
        assert flag.partition("=")[0] in plan(flag, expect=2).json["error"]["message"]


@pytest.mark.parametrize(("option", "source"), [("", "build"), ("--prefer-binary", "pure")])
def test_a_package_is_native_where_x86_gets_a_native_wheel(index, option, source):
    add_wheel(index, "buffers", "1")
    add_wheel(index, "buffers", "1", tag=X86)
    add_source(index, "buffers", "1")
    write_files(index.path.parent, {"r.txt": f"{option}\nbuffers"})
    rows = plan("--python=cp313,cp314").json["requirements"]
    assert [row["from"] for row in rows] == [source, "pure"]


def test_a_row_says_its_index_who_needs_it_and_how_it_is_built(index):
    add_wheel(index, "web", "3", python=">=3.14", attributes='data-requires-python="&gt;=3.14"')
    write_files(index.path.parent, {"r.txt": "web[sql]"})
    outcome = plan("--python=cp313")
    db, _, web = outcome.json["requirements"]
    assert (db["index"], db["needed_by"], db["recipe"], db["expected_seconds"]) == (
        index.url,
        ["web"],
        "port",
        None,
    )
    assert web["needed_by"] == ["r.txt:1"] and "recipe" not in web
    assert "using web 2: 3 needs Python >=3.14" in outcome.err


def test_a_default_python_that_a_package_rules_out_is_skipped_and_a_named_one_is_not(index):
    add_wheel(index, "old", "1", python="<3.15")
    write_files(index.path.parent, {"r.txt": "old"})
    assert list(plan("--image=debian").json["skipped_pythons"]) == ["cp315"]
    plan("--image=debian", "--python=cp313,cp315", expect=2)


def test_a_plan_lists_what_is_built_only_for_a_build(index):
    write_files(index.path.parent / "app", extension_project("app", requires=["db<2"]))
    add_wheel(index, "setuptools", "80")
    outcome = rvwheels("build", "./app", "--image=debian", "--python=cp313", "--dry-run", "--json")
    (row,) = outcome.json["built_first"]
    assert (row["name"], row["version"], row["needed_by"]) == ("db", "1", ["app"])
    assert "db 1 is built first for cp313, to build or test app" in outcome.err


@pytest.mark.parametrize(
    ("to_build", "overrides", "to_run", "expected"),
    [
        ("db<2", [], "db", ["1"]),
        ("db<2", [], "db>=2", ["1", "2"]),
        ("db<2", ["db>=2"], "db", ["2"]),
        ("db<2", ["db>=2"], "db<2", ["2", "1"]),
        ("web[sql]", ["db<2"], "web", ["1"]),
    ],
)
def test_a_plan_resolves_the_build_with_its_overrides_and_the_test_apart(
    index, to_build, overrides, to_run, expected
):
    app = extension_project("app", requires=[to_build], dependencies=[to_run])
    app["pyproject.toml"] += f"\n[tool.rvwheels.build]\noverrides = {overrides}\n"
    write_files(index.path.parent / "app", app)
    add_wheel(index, "setuptools", "80")
    outcome = rvwheels("build", "./app", "--image=debian", "--python=cp313", "--dry-run", "--json")
    assert [row["version"] for row in outcome.json["built_first"]] == expected


def test_a_plan_compiles_a_shared_wheels_build_requirement_for_one_python(index):
    app = extension_project("app", requires=["db"])
    app["pyproject.toml"] += "\n[tool.rvwheels]\nbuild.kind = 'abi3'\n"
    write_files(index.path.parent / "app", app)
    add_wheel(index, "setuptools", "80")
    outcome = rvwheels("build", "./app", "--image=debian", "--python=cp313,cp314", "--dry-run")
    assert "db 2 is built first for cp313, to build or test app" in outcome.err


def test_a_plan_lists_a_dependency_that_only_upstreams_wheel_declares(index):
    add_source(index, "silent", "1")
    add_wheel(index, "silent", "1", "db<2", tag=X86, pep658=True)
    outcome = rvwheels("build", "silent", "--image=debian", "--python=cp313", "--dry-run")
    assert "db 1 is built first for cp313, to build or test silent" in outcome.err


def test_a_plan_compiles_no_newer_version_than_one_that_it_has_and_that_fits(index):
    add_source(index, "app", "1", "db<2", "tool")
    index.add_sdist(
        "tool", "1", extension_project("tool", requires=["db"]) | {"PKG-INFO": metadata("tool", "1")}
    )
    add_wheel(index, "setuptools", "80")
    outcome = rvwheels("build", "app", "--image=debian", "--python=cp313", "--dry-run", "--json")
    assert {(row["name"], row["version"]) for row in outcome.json["built_first"]} == {
        ("db", "1"),
        ("tool", "1"),
    }


def test_a_deep_chain_is_resolved(index):
    for number in range(1200):
        add_wheel(index, f"link{number}", "1", f"link{number + 1}" if number < 1199 else "web")
    write_files(index.path.parent, {"r.txt": "link0"})
    assert len(plan("--python=cp313").json["requirements"]) == 1202
