"""The manual's pages. `python -m tests.support.manual` writes their generated parts again."""

import re
from pathlib import Path

from tests.support.command_reference import command_reference
from tests.support.recipe_reference import field_table, library_table
from tests.support.reference_tables import cause_table, record_table, settings_reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").rglob("*.md")])
GENERATED = {
    "docs/concepts/libraries.md": library_table,
    "docs/reference/commands.md": command_reference,
    "docs/reference/failures.md": cause_table,
    "docs/reference/formats.md": record_table,
    "docs/reference/recipes.md": field_table,
    "docs/reference/settings.md": settings_reference,
}
REGENERATE = "run: python -m tests.support.manual"


def regenerated(name):
    """The page, with what the code says now between its two markers."""
    text, count = re.subn(
        r"(?s)(?<=<!-- generated -->\n).*(?=<!-- end -->)",
        lambda _: "\n".join([*GENERATED[name](), ""]),
        (ROOT / name).read_text(),
    )
    assert count == 1, f"{name} has lost <!-- generated --> or <!-- end -->"
    return text


if __name__ == "__main__":
    for name in GENERATED:
        (ROOT / name).write_text(regenerated(name))
