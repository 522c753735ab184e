import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import InputError
from builder.release.ledger import parse_ledger
from builder.release.ledger_text import render
from builder.release.matrix import changes_since, first_jobs, plan_matrix
from builder.spec import parse_spec
from builder.workspace import open_workspace
from tests.support.releases import Shop
from tests.support.upstream import write_files


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def jobs(shop, *specs, changes=None):
    matrix = plan_matrix(shop.workspace, [parse_spec(spec) for spec in specs], changes)
    return [(job.name, job.version, *job.pythons) for job in matrix.jobs]


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", root, *identity, *arguments], check=True, capture_output=True)


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-m", "change")


def test_only_the_missing_pythons_are_listed_and_a_glob_rebuilds(shop):
    shop.recipe(versions=["1.10", "1.9"], pythons=["cp313", "cp314", "cp314t"])
    shop.wheel(version="1.9", tag="cp313-abi3")
    shop.publish(partial=True)
    everything = ("cp313", "cp314", "cp314t")
    assert jobs(shop) == jobs(shop, "Demo") == [("demo", "1.9", "cp314t"), ("demo", "1.10", *everything)]
    assert jobs(shop, "demo==1.9", "demo==*9") == [("demo", "1.9", *everything)]


def test_runner_and_timeout_follow_the_settings_and_the_limits(shop):
    (shop.root / "pyproject.toml").write_text('[tool.rvwheels]\nrunner = "big"\nnative-runner = "board"\n')
    shop.recipe("plain")
    shop.recipe("slow", more="limits: {native: true, timeout: 12h1s}")
    shop.recipe("special", more="limits: {native: true, runner: huge, timeout: 1m}")
    planned = [(job.runner, job.timeout_minutes) for job in plan_matrix(shop.workspace).jobs]
    assert planned == [("big", 360 + 45), ("board", 721 + 45), ("huge", 1 + 45)]


def test_each_python_gets_a_job_unless_one_wheel_serves_them_and_no_version_is_cut(shop):
    for name, kind in (("split", "per-python"), ("abi3", "abi3")):
        more = f"limits: {{job-per-python: true}}\nbuild: {{kind: {kind}}}"
        shop.recipe(name, pythons=["cp313", "cp314"], more=more)
    assert jobs(shop) == [
        ("abi3", "1.0", "cp313", "cp314"),
        ("split", "1.0", "cp313"),
        ("split", "1.0", "cp314"),
    ]
    whole, *split = plan_matrix(shop.workspace).jobs
    assert first_jobs([whole] * 255 + split) == [whole] * 255


def test_the_test_machine_is_named_only_where_someone_chose_it(shop):
    shop.recipe("chosen", more="test: {machine: container}")
    shop.recipe("plain")
    assert [job.test_machine for job in plan_matrix(shop.workspace).jobs] == ["container", None]
    (shop.root / "pyproject.toml").write_text('[tool.rvwheels]\ntest-machine = "vm"\n')
    assert [job.test_machine for job in plan_matrix(shop.workspace).jobs] == ["container", "vm"]


def test_a_version_overrides_the_pythons_for_itself_alone(shop):
    path = shop.recipe(versions=["1.0", "2.0", "3.0"])
    path.write_text(path.read_text().replace('"2.0": {', '"2.0": {pythons: [cp312], '))
    assert jobs(shop) == [("demo", "1.0", "cp313"), ("demo", "2.0", "cp312"), ("demo", "3.0", "cp313")]


def test_a_deprecated_recipe_is_listed_only_by_name(shop):
    shop.recipe(more="deprecated: upstream has wheels")
    assert (jobs(shop), plan_matrix(shop.workspace).deprecated) == ([], ("demo",))
    assert jobs(shop, "demo") == [("demo", "1.0", "cp313")]


@pytest.mark.parametrize(("spec", "listed"), [("dmeo", "there are: demo"), ("demo==2.*", "demo has: 1.0")])
def test_a_spec_that_matches_nothing_lists_what_exists(shop, spec, listed):
    shop.recipe()
    with pytest.raises(InputError) as raised:
        jobs(shop, spec)
    assert raised.value.hint == listed


def test_every_broken_recipe_and_ledger_is_named(shop):
    shop.recipe("first", more="licence: MIT")
    shop.recipe()
    shop.wheel()
    shop.publish()
    with (shop.root / "packages/demo.yaml").open("a") as ledger:
        ledger.write("=======\n")
    with pytest.raises(InputError, match=r"(?s)packages/demo.yaml:\d+.*recipes/first.yaml:3"):
        jobs(shop)
    shop.recipe("sound")
    matrix = plan_matrix(shop.workspace, keep_going=True)
    assert ([job.name for job in matrix.jobs], len(matrix.problems)) == (["sound"], 2)


def test_changed_since_keeps_what_this_branch_touched(tmp_path):
    shop = Shop(tmp_path / "workspace")
    for name in ("edited", "patched", "removed", "theirs"):
        shop.recipe(name, versions=["1.0", "2.0"])
    git(tmp_path, "init", "-b", "main")
    commit(tmp_path)
    git(tmp_path, "branch", "topic")
    shop.recipe("theirs", versions=["3.0"])
    commit(tmp_path)
    git(tmp_path, "switch", "topic")
    shop.recipe("edited")
    (shop.root / "recipes/removed.yaml").unlink()
    (shop.root / "patches/patched/2.0").mkdir(parents=True)
    (shop.root / "patches/patched/2.0/é one.patch").write_text("fix")
    commit(tmp_path)
    shop.recipe("untracked")
    found = jobs(shop, changes=changes_since(open_workspace(shop.root), "main"))
    assert [job[:2] for job in found] == [("edited", "1.0"), ("patched", "2.0"), ("untracked", "1.0")]
    with pytest.raises(InputError, match="is not a commit"):
        changes_since(open_workspace(shop.root), "--output=x")


def test_what_publish_writes_counts_as_released_under_a_comment(shop):
    wheel = shop.wheel(copyleft_sources=[shop.source()])
    shop.publish()
    ledger = parse_ledger("# A comment.\n" + (shop.root / "packages/demo.yaml").read_text(), "demo")
    assert [file.filename for file in ledger.release("1").files] == [wheel.name]


_FILE = {"filename": "demo-1-py3-none-any.whl", "url": "https://example.org/a"}
_TEXTS = st.sampled_from(["a", "it's", "#", "a: b", "a\nfiles:\n  - filename: x.whl\n", '"', ""])
_FILES = st.just([_FILE]) | _TEXTS.map(lambda text: [_FILE | {"yank-reason": text}])
_RELEASES = st.fixed_dictionaries(
    {}, optional={"comment": _TEXTS, "files": _FILES, "sources": st.just([_FILE | {"sha256": "0" * 64}])}
)


@given(st.dictionaries(st.sampled_from(["1.0", "1.10", "2rc1", "1!2+cpu"]), _RELEASES, max_size=3))
def test_no_text_in_a_ledger_is_taken_for_a_released_file(versions):
    ledger = parse_ledger(render({"format": 1, "name": "demo", "versions": versions}, None), "demo")
    for version, release in versions.items():
        listed = [file["filename"] for file in release.get("files", [])]
        assert [file.filename for file in ledger.release(version).files] == listed


def test_a_large_catalogue_is_planned_in_order_and_names_its_broken_recipe(tmp_path):
    workspace = open_workspace(tmp_path)
    workspace.recipes.mkdir()
    names = [f"p{number:03}" for number in range(300)]
    for name in names:
        deprecated = "deprecated: upstream has wheels\n" * (name == "p007")
        (workspace.recipes / f"{name}.yaml").write_text(
            f'name: {name}\n{deprecated}versions: {{"1.0": {{sha256: "{"0" * 64}"}}}}\n'
        )
    matrix = plan_matrix(workspace)
    assert [job.name for job in matrix.jobs] == [name for name in names if name != "p007"]
    assert matrix.deprecated == ("p007",)
    (workspace.recipes / "p299.yaml").write_text("name: p299\n")
    with pytest.raises(InputError, match=r"p299\.yaml"):
        plan_matrix(workspace)
    (workspace.recipes / "p001.yaml").write_text("name: p001\n\tversions:\n")
    with pytest.raises(InputError, match=r"p001\.yaml:2: .*\n.*p299\.yaml") as raised:
        plan_matrix(workspace)
    assert raised.value.hint == "indent with spaces, not tabs"


def test_changed_since_takes_the_dependants_of_a_changed_library(tmp_path):
    def recipe(name, needs):
        source = "source: {url: 'https://example.org/a.tgz'}"
        return f"name: {name}\n{source}\nlibraries: {needs}\nversions: {{'1': {{sha256: '{'a' * 64}'}}}}"

    files = {"libraries/low": [], "libraries/high": ["low"], "user": ["high"], "other": []}
    write_files(
        tmp_path,
        {f"recipes/{path}.yaml": recipe(path.split("/")[-1], needs) for path, needs in files.items()},
    )
    git(tmp_path, "init", "-b", "main")
    commit(tmp_path)
    write_files(tmp_path, {"patches/low/1/0001.patch": ""})
    assert changes_since(open_workspace(tmp_path), "main").recipes == {"user"}
