import re

from builder.recipe.document import parse_document
from builder.recipe.loading import recipe_from
from tests.support.manual import ROOT, regenerated

PAGE = ROOT / "docs/reference/recipes.md"


def test_the_field_table_has_the_fields_of_sections():
    assert "| `build.before-all` |" in regenerated("docs/reference/recipes.md")


def test_the_examples_are_valid_recipes():
    examples = re.findall(r"(?s)```yaml\n(.*?)```", PAGE.read_text())
    assert examples
    for example in examples:
        pinned = example.replace("<sha256>", "a" * 64).replace("<commit>", "b" * 40)
        assert recipe_from(parse_document(pinned, "docs/reference/recipes.md")).versions
