import re

import pytest

from tests.support.links import broken_links
from tests.support.manual import GENERATED, PAGES, REGENERATE, ROOT, regenerated
from tests.support.reference_tables import VARIABLES


@pytest.mark.parametrize("name", GENERATED)
def test_a_generated_page_says_what_the_code_says(name):
    assert (ROOT / name).read_text() == regenerated(name), REGENERATE


def test_the_command_reference_has_nested_commands_arguments_and_flags():
    page = regenerated("docs/reference/commands.md")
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


def test_every_variable_of_our_own_is_on_the_page_of_settings():
    code = "".join(file.read_text() for file in ROOT.glob("builder/**/*.py"))
    listed = {name for names in VARIABLES["Variables"] for name in names.split()}
    assert set(re.findall(r'"(RVWHEELS_[A-Z_]+)"', code)) - listed == set()
    assert [name for name in listed if re.fullmatch(r"\w+", name) and name not in code] == []


def test_the_readme_links_every_page():
    pages = [str(page.relative_to(ROOT)) for page in PAGES if page.name != "README.md"]
    assert [page for page in pages if f"({page})" not in (ROOT / "README.md").read_text()] == []


def test_the_manual_stays_short_enough_to_read():
    texts = [page.read_text() for page in PAGES if page.name != "CHANGELOG.md"]
    written = [re.sub(r"(?s)<!-- generated -->.*<!-- end -->", "", text) for text in texts]
    assert len(" ".join(written).split()) <= 24_000
