"""What a record holds of a recipe, and telling from a record that the recipe has changed."""

import json
import shlex

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import InputError
from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import read_record, record_path
from builder.release.currency import what_changed
from builder.release.recorded_recipe import recorded_recipe, without_tokens
from tests.support.releases import PIN, Shop
from tests.support.upstream import pinned, write_files

TOKEN = "t0k3n-5ecret"


def with_token(token):
    return {
        "source": {"url": f"https://example.org/x.tar.gz?token={token}"},
        "resources": {"lib": {"git": f"https://me:{token}@example.org/lib.git", "commit": "a" * 40}},
        "extra-indexes": [f"https://example.org/simple?sig={token}"],
    }


def passing(assignments, name="CIBW_ENVIRONMENT"):
    return pinned(build={"cibuildwheel-variables": {name: assignments}})


def test_a_new_token_in_a_pinned_address_changes_nothing_that_is_recorded():
    recorded = recorded_recipe(pinned(**with_token(TOKEN)))
    assert recorded == recorded_recipe(pinned(**with_token("rotated")))
    assert recorded.fields["source"] == {"url": "https://example.org/x.tar.gz"}


def test_a_script_is_recorded_without_its_tokens_and_still_counts_whole():
    def script(token):
        return pinned(build={"before-all": f'curl "https://u:{token}@example.org/f?t={token}" -o f'})

    recorded = recorded_recipe(script(TOKEN))
    assert recorded.fields["build"] == {
        "before-all": 'curl "https://<withheld>@example.org/f?<withheld>" -o f'
    }
    assert recorded.withheld != recorded_recipe(script("another")).withheld


@given(
    st.sampled_from(["CIBW_ENVIRONMENT", "CIBW_ENVIRONMENT_LINUX", "CIBW_TEST_ENVIRONMENT"]),
    st.text(" \t\n'\"\\$()=#ab", max_size=8),
    st.booleans(),
)
def test_no_value_that_is_passed_in_reaches_a_record(name, around, is_quoted):
    value = f"{around}{TOKEN}{around}"
    recipe = passing(f"A=1 B={shlex.quote(value) if is_quoted else value}", name)
    recorded = recorded_recipe(recipe)
    assert TOKEN not in json.dumps(recorded.fields)
    assert recorded_recipe(PinnedRecipe.model_validate(recorded.fields)).fields == recorded.fields


def test_the_names_of_passed_variables_are_recorded_and_their_values_count():
    recorded = recorded_recipe(passing("CFLAGS='-O2 -g' KEY=1"))
    variables = recorded.fields["build"]["cibuildwheel-variables"]
    assert variables == {"CIBW_ENVIRONMENT": "CFLAGS=<withheld> KEY=<withheld>"}
    assert recorded.withheld != recorded_recipe(passing("CFLAGS='-O3 -g' KEY=1")).withheld


def test_an_error_line_loses_its_tokens_and_keeps_short_values():
    line = f"error 1: {TOKEN} refused by https://example.org/f?sig=abc"
    assert without_tokens(line, passing(f"N=1 KEY={TOKEN}")) == (
        "error 1: <withheld> refused by https://example.org/f"
    )


BUILT_WITH = {
    "env": {"CFLAGS": "-O2", "DATA": "https://example.org/data?v=1"},
    "audit": {"allow": {"isa-baseline": "it checks the CPU"}},
    "test": {"run": "true"},
}


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path)
    shop.recipe(more=yaml.safe_dump(BUILT_WITH))
    recorded = recorded_recipe(find_recipe(tmp_path / "recipes", "demo").at("1.0"))
    inputs = {"recipe": recorded.fields, "withheld": recorded.withheld}
    shop.wheel(inputs=inputs, recipe_origin="workspace", image={"name": "debian"})
    return shop


def change_in(shop):
    (wheel,) = shop.wheelhouse.glob("*.whl")
    return what_changed(shop.workspace, read_record(record_path(wheel)))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"env": BUILT_WITH["env"] | {"CFLAGS": "-O3"}}, "a change of env.CFLAGS"),
        ({"env": BUILT_WITH["env"] | {"DATA": "https://example.org/data?v=2"}}, "a change of an address"),
        ({"test": {"run": "false"}}, "a change of test.run"),
        ({"audit": {}}, "a change of audit.allow"),
        ({"system-packages": {"apt": ["libyaml-dev"]}}, "a change of system-packages.apt"),
        ({"image": "manylinux"}, "a change of image"),
    ],
)
def test_a_wheel_of_an_earlier_recipe_is_neither_used_nor_published(shop, change, said):
    shop.recipe(more=yaml.safe_dump(BUILT_WITH | change))
    assert said in change_in(shop)
    with pytest.raises(InputError, match=said):
        shop.publish()
    assert not shop.public.exists()


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"notes": "Fast.", "deprecated": "upstream has wheels"},
        {"limits": {"timeout": "9h"}},
        {"licenses": {"withheld-sources": {"libgpl": "on request"}}},
        {"image": "debian"},
    ],
)
def test_a_change_that_would_give_the_same_wheel_blocks_nothing(shop, change):
    shop.recipe(versions=["1.0", "2.0"], more=yaml.safe_dump(BUILT_WITH | change))
    assert change_in(shop) is None
    assert set(shop.publish().values()) == {"uploaded"}


def test_a_new_patch_a_new_pin_and_a_removed_recipe_are_changes(shop):
    recipe = shop.root / "recipes/demo.yaml"
    recipe.write_text(recipe.read_text().replace(PIN, "1" * 64))
    assert change_in(shop) == "from another source than the recipe pins"
    write_files(shop.root, {"patches/demo/1.0/fix.patch": "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n"})
    assert "fix.patch as it is now" in change_in(shop)
    recipe.unlink()
    assert change_in(shop) == "from a recipe that is gone"
