"""Which recipe and which patches a package gets."""

import pytest

from builder.pipeline.plan import Options, plan_builds
from builder.sources import catalogue
from builder.spec import parse_spec
from builder.workspace import open_workspace
from tests.support.upstream import FolderIndex, write_files

RECIPE = f"""\
name: demo
env: {{FROM: "{{}}"}}
versions:
  "1.0": {{sha256: "{"a" * 64}", env: {{OLD: "1"}}}}
  "2.0": {{sha256: "{"b" * 64}", warning: only of this release, env: {{NEW: "1"}}}}
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    shipped = {"recipes/demo.yaml": RECIPE.replace("{}", "catalogue"), "patches/demo/2.0/01.patch": "shipped"}
    write_files(tmp_path / "shipped", shipped)
    monkeypatch.setattr(catalogue, "SHIPPED", tmp_path / "shipped")
    index = FolderIndex(tmp_path / "index")
    for version in ("1.0", "1.5", "2.0", "3.0"):
        index.add_sdist("demo", version)
    monkeypatch.setenv("PIP_INDEX_URL", index.path.as_uri())
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


def planned(root, spec="demo"):
    (build,) = plan_builds(open_workspace(root), [parse_spec(spec)], Options(image="debian"))
    patches, are_carried = catalogue.patches_for(build.recipe, open_workspace(root))
    return build, [patch.content for patch in patches], are_carried


def test_bare_name_is_the_newest_release_with_the_catalogues_settings_and_patches(root):
    build, patches, are_carried = planned(root)
    assert (build.origin, build.recipe.version, build.recipe.warning) == ("catalogue", "3.0", None)
    assert build.recipe.env == {"FROM": "catalogue", "NEW": "1"}
    assert build.recipe.sha256 not in ("a" * 64, "b" * 64)
    assert (patches, are_carried) == ([b"shipped"], True)


def test_older_release_gets_the_settings_of_its_time_and_a_known_one_its_pin(root):
    assert planned(root, "demo==1.5")[0].recipe.env == {"FROM": "catalogue", "OLD": "1"}
    build, _, are_carried = planned(root, "demo==2.0")
    assert (build.recipe.sha256, are_carried) == ("b" * 64, False)


def test_workspaces_recipe_takes_nothing_from_the_catalogue(root):
    write_files(root, {"recipes/demo.yaml": RECIPE.replace("{}", "workspace")})
    build, patches, _ = planned(root, "demo==2.0")
    assert (build.origin, build.recipe.env["FROM"], patches) == ("workspace", "workspace", [])


def test_workspaces_patches_replace_the_catalogues(root):
    write_files(root, {"patches/demo/3.0/01.patch": "own"})
    assert planned(root)[1] == [b"own"]


def test_catalogue_can_be_set_aside(root, monkeypatch):
    monkeypatch.setenv("RVWHEELS_CATALOGUE", "false")
    build, patches, _ = planned(root)
    assert (build.origin, build.recipe.env, patches) == ("none", {}, [])
