import pytest

from builder.recipe.loading import find_recipe
from builder.release.ledger import read_ledger
from builder.workspace import open_workspace
from tests.support.cli import rvwheels
from tests.support.upstream import (
    FolderIndex,
    Repository,
    member,
    names_in,
    sha256,
    tarball,
    web_server,
    write_files,
)

RISCV = "cp313-cp313-manylinux_2_39_riscv64.whl"


@pytest.fixture
def index(tmp_path, monkeypatch):
    index = FolderIndex(tmp_path / "index")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", index.url)
    monkeypatch.chdir(tmp_path)
    return index


def recipe_for(name, pin, extra=""):
    return {f"recipes/{name}.yaml": f'name: {name}  # kept\n{extra}versions:\n  "1.0": {{{pin}}}\n'}


def test_new_writes_a_short_recipe_that_passes_lint_and_runs_nothing(tmp_path, index):
    files = {
        "PKG-INFO": "Name: Demo\nLicense-Expression: MIT OR Zlib\n",
        "setup.py": f"open('{tmp_path}/ran', 'w')",
    }
    pin = index.add_sdist("demo", "1.10", files)
    index.add("demo", "demo-1.10-cp39-abi3-manylinux2014_x86_64.whl")
    index.add_sdist("demo", "2.0rc1")
    assert rvwheels("new", "DEMO", "--json").json["versions"] == ["1.10"]
    expected = (
        f'name: Demo\nlicense: MIT OR Zlib\nbuild:\n  kind: abi3\nversions:\n  "1.10": {{sha256: "{pin}"}}\n'
    )
    assert (tmp_path / "recipes/demo.yaml").read_text() == expected
    assert rvwheels("lint", "--json").json == {"recipes": 1, "problems": []}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("metadata", "license"),
    [
        ("License: see the file\nClassifier: License :: OSI Approved :: MIT License\n", "MIT"),
        ("Name: evil: [\nClassifier: License :: OSI Approved :: BSD License\n", None),
    ],
)
def test_new_names_a_licence_only_if_the_metadata_is_clear(tmp_path, index, metadata, license):
    index.add_sdist("demo", "1.0", {"PKG-INFO": metadata})
    assert ('add "license"' in rvwheels("new", "demo").err) == (license is None)
    assert find_recipe(tmp_path / "recipes", "demo").license == license


def test_new_never_overwrites_and_skips_pure_packages(tmp_path, index):
    index.add_sdist("demo", "1.0")
    index.add("pure", "pure-1.0-py3-none-any.whl")
    write_files(tmp_path, {"recipes/Demo.yml": "mine"})
    assert "recipes/Demo.yml exists" in rvwheels("new", "demo", expect=2).err
    assert "no build is needed" in rvwheels("new", "pure").out
    assert {path.name: path.read_text() for path in (tmp_path / "recipes").iterdir()} == {"Demo.yml": "mine"}


def test_new_pins_a_real_package_from_the_users_index(tmp_path):
    rvwheels("new", "markupsafe==3.0.3", cwd=tmp_path)
    recipe = find_recipe(tmp_path / "recipes", "markupsafe")
    assert (recipe.license, list(recipe.versions)) == ("BSD-3-Clause", ["3.0.3"])


def test_outdated_leaves_out_pre_releases_and_yanked_versions_unless_asked(tmp_path, index):
    files = recipe_for("demo", f"sha256: {index.add_sdist('demo', '1.0')}")
    write_files(tmp_path, files)
    for version in ("0.9", "1.10", "1.2", "2.0a1"):
        index.add_sdist("demo", version)
    index.add_sdist("demo", "1.3", attributes="data-yanked")
    for version in ("1.10", "1.11"):
        index.add("demo", f"demo-{version}-{RISCV}")
    [found] = rvwheels("outdated", "--json", env={"GITHUB_OUTPUT": tmp_path / "outputs"}).json["packages"]
    assert (found["current"], found["new"], found["riscv64_since"]) == ("1.0", ["1.2", "1.10"], "1.10")
    assert found["notes"] == ["1.11: no sdist on the index; build from git instead"]
    assert 'names=["demo"]\n' in (tmp_path / "outputs").read_text()
    assert "1.0 -> 1.2, 1.3, 1.10, 2.0a1\n" in rvwheels("outdated", "--pre", "--yanked").out
    assert "1.0 -> 1.10\n" in rvwheels("outdated", "demo", "--latest").out
    assert (tmp_path / "recipes/demo.yaml").read_text() == files["recipes/demo.yaml"]


def test_outdated_pins_versions_and_carries_only_patches_that_are_still_needed(tmp_path, index):
    files = recipe_for("demo", f"sha256: {index.add_sdist('demo', '1.0')}")
    for name in "abc":
        files[f"patches/demo/1.0/{name}.patch"] = f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-old\n+new\n"
    write_files(tmp_path, files)
    pin = index.add_sdist("demo", "1.1", {"a": "old\n", "b": "new\n", "c": "other\n"}, with_hash=False)
    [found] = rvwheels("outdated", "--write", "--json").json["packages"]
    assert [patch["status"] for patch in found["patches"]] == ["applies", "dropped", "fails"]
    assert names_in(tmp_path / "patches/demo/1.1") == ["a.patch", "c.patch"]
    assert (tmp_path / "recipes/demo.yaml").read_text() == files[
        "recipes/demo.yaml"
    ] + f'  "1.1": {{sha256: "{pin}"}}\n'
    assert rvwheels("outdated", "--write").out == "no new versions\n"


def test_outdated_follows_git_tags_and_archives_and_outlives_a_failing_upstream(tmp_path, index):
    upstream = Repository(tmp_path / "upstream")
    first = upstream.commit(tag="py-1.0")
    second = upstream.commit(tag="py-1.1")
    upstream.commit(tag="v9.0")
    index.add("archive", f"archive-1.1-{RISCV}")
    archive = tarball(member("top/a"))
    write_files(
        tmp_path,
        {"archive-1.1.tgz": archive}
        | recipe_for("archive", f"sha256: {'0' * 64}", "source: {url: 'archive-{version}.tgz'}\n")
        | recipe_for("absent", f"commit: {first}", "source: {git: nowhere}\n")
        | recipe_for("guessed", f"commit: {first}", "source: {git: upstream}\n")
        | recipe_for("named", f"commit: {first}", "source: {git: upstream, tag: 'v{version}'}\n")
        | recipe_for("old", f"commit: {first}", "source: {git: upstream}\ndeprecated: done\n"),
    )
    outcome = rvwheels("outdated", "--write", "--json", expect=3)
    written = {found["name"]: found["written"] for found in outcome.json["packages"]}
    assert written == {"absent": [], "archive": ["1.1"], "guessed": ["1.1"], "named": ["9.0"], "old": []}
    assert "error: absent: cannot reach the repository" in outcome.err
    assert find_recipe(tmp_path / "recipes", "guessed").at("1.1").commit == second
    assert find_recipe(tmp_path / "recipes", "archive").at("1.1").sha256 == sha256(archive)


CATALOGUE = """\
package-name: My_Demo
source-code: http://127.0.0.1:1/upstream
license: Apache License 2.0
comment: about the package
warning: |
    slow
    on boards
homepage: unknown here
versions:
  - version: 1.10
    patched:
    warning: "has <b>a</b> CVE: 1"
  - version: 2.0+cpu
    license: a licence of its own
    patched:
      comment: why it is patched
  - version: 3.0
    comment: |
      never released
      versions: []
"""


@pytest.fixture
def catalogue(tmp_path, index, monkeypatch):
    write_files(tmp_path, {"catalogue/demo.yaml": CATALOGUE, "catalogue/README.md": ""})
    write_files(tmp_path, {"gitconfig": f'[url "{tmp_path}/"]\ninsteadOf = http://127.0.0.1:1/\n'})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return index.add_sdist("my-demo", "1.10"), Repository(tmp_path / "upstream").commit(tag="v2.0")


def test_import_keeps_every_version_as_typed_and_says_what_it_could_not_pin(tmp_path, catalogue):
    outcome = rvwheels("import", "catalogue")
    assert "could not pin 3.0: no sdist on the index, and no tag for it" in outcome.out
    assert "fields left out: homepage" in outcome.out
    recipe = find_recipe(tmp_path / "recipes", "my-demo")
    assert (recipe.license, recipe.notes, recipe.deprecated) == ("Apache-2.0", "about the package", None)
    assert (recipe.at("1.10").sha256, recipe.at("2.0+cpu").commit) == catalogue
    assert "  #     never released\n" in (tmp_path / "recipes/my-demo.yaml").read_text()
    ledger = read_ledger(open_workspace(tmp_path), "my-demo")
    assert ledger.warning == "slow\non boards\n"
    assert {
        version: (each.comment, each.warning, each.license) for version, each in ledger.versions.items()
    } == {
        "1.10": ("Built with patches.", "has <b>a</b> CVE: 1", None),
        "2.0+cpu": ("why it is patched", None, "a licence of its own"),
        "3.0": ("never released\nversions: []", None, None),
    }
    rvwheels("lint")


def test_a_second_import_adds_the_indexs_wheels_and_overwrites_nothing(tmp_path, catalogue):
    rvwheels("import", "catalogue")
    write_files(tmp_path, {"recipes/my-demo.yaml": "mine"})
    write_files(tmp_path, {"catalogue/demo.yaml": CATALOGUE.replace("about the package", "changed")})
    links = {
        f"my_demo-1.10.0-{RISCV}": 'data-yanked="bad"',
        f"my_demo-4-{RISCV}": "",
        "my_demo-3.0-py3-none-win32.whl": "",
    }
    page = "".join(f'<a href="/{name}#sha256={"1" * 64}" {more}>{name}</a>' for name, more in links.items())
    with web_server(lambda request: (200, {}, page.encode())) as address:
        outcome = rvwheels(
            "import", "catalogue", "--from-index", address.replace("//", "//me:secret@"), "--json"
        )
    assert outcome.json["packages"][0]["files"] == 2
    ledger = read_ledger(open_workspace(tmp_path), "my-demo")
    [file] = ledger.versions["1.10"].files
    assert (file.url, file.sha256, file.yank_reason) == (f"{address}/my_demo-1.10.0-{RISCV}", "1" * 64, "bad")
    assert (len(ledger.versions["4"].files), ledger.versions["3.0"].files) == (1, ())
    assert (ledger.comment, (tmp_path / "recipes/my-demo.yaml").read_text()) == ("about the package", "mine")


def test_a_package_with_no_pin_at_all_becomes_a_draft_that_other_commands_ignore(tmp_path, index):
    write_files(tmp_path, {"catalogue/a.yml": "deprecated:\npackage-name: a\nversions:\n  - version: 1\n"})
    rvwheels("import", "catalogue")
    assert "deprecated: " in (tmp_path / "recipes/a.yaml.draft").read_text()
    assert rvwheels("lint", "--json").json["recipes"] == 0


def test_one_bad_catalogue_file_imports_nothing_and_all_are_named(tmp_path, catalogue):
    files = {
        "x.yaml": "package-name: ../x\n",
        "y.yaml": "package-name: y\nversions:\n- version: 1\n- version: 1.0\n",
        "z.yaml": "package-name: z\nversions:\n- version: newest\n",
    }
    write_files(tmp_path / "catalogue", files)
    message = rvwheels("import", "catalogue", expect=2).err
    assert all(f"catalogue/{place}: " in message for place in ("x.yaml:1", "y.yaml:4", "z.yaml:3"))
    assert not (tmp_path / "packages").exists()
