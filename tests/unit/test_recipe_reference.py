import re

from builder.recipe.document import parse_document
from builder.recipe.loading import recipe_from
from tests.support.recipe_reference import PAGE, with_current_table


def test_the_field_table_is_that_of_the_models():
    page = PAGE.read_text()
    assert "| `build.before-all` |" in page
    assert page == with_current_table(page), "run: python -m tests.support.recipe_reference"


def test_the_examples_are_valid_recipes():
    examples = re.findall(r"(?s)```yaml\n(.*?)```", PAGE.read_text())
    assert examples
    for example in examples:
        pinned = example.replace("<sha256>", "a" * 64).replace("<commit>", "b" * 40)
        assert recipe_from(parse_document(pinned, "docs/recipes.md")).versions
