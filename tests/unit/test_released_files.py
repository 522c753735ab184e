"""Files that commit 0a55a91 read or wrote, opened through the Python interface."""

import json
import shutil

import pytest

from builder.recipe.loading import find_recipe
from builder.record import read_record, write_record
from builder.release.ledger import Release, missing_pythons, read_ledger, update_ledger
from builder.workspace import open_workspace
from tests.support.released import DATA, cut_to, expected, released, subject_of

RECIPES = sorted(path.stem for path in (DATA / "expected/recipes").iterdir())
RECORDS = sorted((DATA / "output").rglob("*.record.json"))


def test_all_stored_recipes_and_records_are_there():
    assert (len(RECIPES), len(RECORDS)) == (17, 6)


@pytest.mark.parametrize("name", RECIPES)
def test_a_released_recipe_means_what_it_meant(name):
    recipe = find_recipe(DATA / "recipes", name)
    found = {key: recipe.at(key).model_dump(mode="json", exclude_defaults=True) for key in recipe.versions}
    assert found == expected(f"recipes/{name}")


def test_one_stored_recipe_uses_every_released_field():
    def keys_in(value):
        return (
            {*value, *(key for item in value.values() for key in keys_in(item))}
            if isinstance(value, dict)
            else set()
        )

    fields = {subject_of(fact).removesuffix("[]").rpartition(".")[2] for fact in released("interface/recipe")}
    assert fields - keys_in(expected("recipes/every-thing")) == {"recipe", "versions", "*"}


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.parent.name}-{path.name[:8]}")
def test_a_released_record_is_read_and_written_without_loss(path, tmp_path):
    write_record(tmp_path / "again.json", read_record(path))
    stored, again = (json.loads(each.read_text()) for each in (path, tmp_path / "again.json"))
    assert cut_to(stored, again) == stored


def test_a_released_ledger_is_read_whole():
    workspace = open_workspace(DATA / "output")
    ledger = read_ledger(workspace, "tiny")
    assert cut_to(expected("ledger"), ledger.model_dump(mode="json")) == expected("ledger")
    assert ledger.release("1.0").files[0].yank_reason == "counts wrongly"
    missing = {key: missing_pythons(workspace, "tiny", key, ["cp313"]) for key in ledger.versions}
    assert missing == {"0.9": ("cp313",), "1.0": (), "1.1": ()}


def test_adding_to_a_released_ledger_keeps_its_text_and_comments(tmp_path):
    path = shutil.copytree(DATA / "output/packages", tmp_path / "packages") / "tiny.yaml"
    before = path.read_text()
    assert before.count("# ") == 3
    update_ledger(
        open_workspace(tmp_path), "tiny", lambda old: old.with_release("2.0", Release(license="MIT"))
    )
    assert path.read_text() == before + '  "2.0":\n    license: MIT\n'
