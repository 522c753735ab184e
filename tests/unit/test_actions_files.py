import pytest

from builder.cli.actions import SUMMARY_LIMIT, append_summary, write_outputs
from builder.cli.markdown import table_cell
from builder.errors import InputError


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"):
        monkeypatch.setenv(name, str(tmp_path / "file"))
    return tmp_path / "file"


def test_outputs_are_appended_and_several_lines_stay_one_value(file):
    write_outputs({"first": "1"})
    write_outputs({"second": "a\nEOF\nthird=3"})
    first, opening, *value, closing = file.read_text().splitlines()
    assert (first, opening, value) == ("first=1", f"second<<{closing}", ["a", "EOF", "third=3"])


def test_an_output_over_the_limit_is_refused(file):
    with pytest.raises(InputError, match="1 MB"):
        write_outputs({"matrix": "x" * 600_000})


def test_a_summary_is_cut_at_a_line_and_stays_under_the_limit(file):
    for _ in range(4):
        append_summary("| é | row |\n" * 40_000)
    assert SUMMARY_LIMIT - 200 < file.stat().st_size <= SUMMARY_LIMIT
    assert {line[:9] for line in file.read_text().splitlines()} == {"", "| é | row", "*Cut here"}


def test_a_cell_holds_no_markup():
    assert table_cell("a|b\n<i> [x](y) \\|") == r"a\|b &lt;i&gt; \[x\](y) \\\|"
