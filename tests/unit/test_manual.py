import pytest

from tests.support.links import broken_links
from tests.support.manual import GENERATED, PAGES, REGENERATE, ROOT, regenerated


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    (tmp_path / "other.md").write_text("## `dir:PATH`\n\n## Twice\n\n## Twice\n\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#dirpath", "other.md#twice-1", "#own", "https://example.org/x.md"]
    bad = ["gone.md", "gone.md#own", "other.md#comment", "#twice"]
    page = tmp_path / "page.md"
    page.write_text("# Own\n\n`[code](none.md)` " + " ".join(f"[text]({link})" for link in good + bad))
    assert broken_links(page) == bad
