"""Which recipe and which patches a package gets."""

import pytest

from builder.dispatch.names import plan_builds
from builder.dispatch.recipes import plan_release
from builder.errors import InputError
from builder.pipeline.plan import Options
from builder.sources import catalogue
from builder.spec import parse_spec
from builder.workspace import open_workspace
from tests.support.upstream import FolderIndex, Repository, pinned, write_files

RECIPE = f"""\
name: demo
env: {{FROM: "{{}}"}}
versions:
  "1.0": {{sha256: "{"a" * 64}", env: {{OLD: "1"}}}}
  "2.0": {{sha256: "{"b" * 64}", warning: it has no GPU code, env: {{NEW: "1"}}}}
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
    assert (build.origin, build.recipe.version, build.recipe.warning) == (
        "catalogue",
        "3.0",
        "it has no GPU code",
    )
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


WAIVERS = """\
audit: {allow: {executable-stack: checked}}
build: {may-fail: {speedups: checked}, parallel: false}
test: {may-fail: {tool: checked}}
licenses: {withheld-sources: {gmp: checked}}
"""


def carried(root, version):
    return plan_release(
        open_workspace(root), pinned(version=version, sha256="c" * 64), Options(image="debian")
    )


def test_a_workspaces_recipe_is_carried_with_its_patches_and_warning_and_without_a_waiver(root):
    files = {"recipes/demo.yaml": RECIPE.replace("{}", "own") + WAIVERS, "patches/demo/2.0/01.patch": "own"}
    write_files(root, files)
    recipe = carried(root, "3.0").recipe
    assert [patch.content for patch in catalogue.patches_for(recipe, open_workspace(root))[0]] == [b"own"]
    assert (recipe.warning, recipe.build.parallel) == ("it has no GPU code", False)
    assert not (recipe.audit.allow or recipe.build.may_fail or recipe.test.may_fail)
    assert not recipe.licenses.withheld_sources
    assert carried(root, "2.0").recipe.audit.allow == {"executable-stack": "checked"}


def test_only_the_waiver_about_the_images_libraries_is_carried(root):
    allow = "audit: {allow: {executable-stack: checked, library-data: not read}}\n"
    write_files(root, {"recipes/demo.yaml": RECIPE.replace("{}", "own") + allow})
    assert carried(root, "3.0").recipe.audit.allow == {"library-data": "not read"}


def test_a_git_recipe_is_carried_to_another_tag_of_its_repository_or_refused(root):
    repository = Repository(root / "fork")
    first, second = (repository.commit({"file": tag}, tag=tag) for tag in ("v1.0", "v3.0"))
    recipe = (
        f"name: demo\nsource: {{git: fork}}\nenv: {{OWN: '1'}}\nversions: {{'1.0': {{commit: '{first}'}}}}"
    )
    write_files(root, {"recipes/demo.yaml": recipe})
    recipe = carried(root, "3.0").recipe
    assert (recipe.source.git, recipe.commit, recipe.env) == ("fork", second, {"OWN": "1"})
    with pytest.raises(InputError, match=r"cannot be carried over to 1\.5: .* has no tag for that version"):
        carried(root, "1.5")
