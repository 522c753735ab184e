import pytest

from tests.support.manual import GENERATED, REGENERATE, ROOT, regenerated


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_says_what_the_code_says(name):
    assert (ROOT / name).read_text() == regenerated(name), REGENERATE


def test_the_command_reference_has_nested_commands_arguments_and_flags():
    page = regenerated("docs/commands.md")
    for part in (
        "## image prune",
        "| `SPEC…` |",
        "| `--build-tag N` |",
        "| `-C WORKSPACE` |",
        "| `--json` |",
    ):
        assert part in page
