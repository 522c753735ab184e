from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.errors import InputError
from builder.release.ledger import (
    Release,
    ReleasedFile,
    missing_pythons,
    parse_ledger,
    read_ledger,
    update_ledger,
)
from builder.release.ledger_text import render
from builder.release.published import published_wheels
from builder.workspace import open_workspace

PYTHONS = ("cp312", "cp313", "cp314", "cp314t")
COMMENTED = """\
# About the package.
format: 1
name: demo  # as upstream spells it
versions:
  1.10:  # ten, not one
    comment: |  # on the block
      # this line is text
    files:
      # the broken one
      - filename: demo-1.10-cp313-cp313-manylinux_2_39_riscv64.whl
        url: "https://example.org/a #b"
        # why it is yanked
        yank-reason: crashes  # on some boards
  # The rewrite.
  "2.0": {}
# The end.
"""


@pytest.fixture
def workspace(tmp_path):
    return open_workspace(tmp_path)


def add(workspace, version, *tags, **fields):
    names = [f"demo-{version}-{tag}.whl" for tag in tags]
    files = [ReleasedFile(filename=name, url=f"https://example.org/{name}", **fields) for name in names]
    return update_ledger(
        workspace,
        "Demo",
        lambda ledger: ledger.with_release(version, ledger.release(version).with_files(files)),
    )


def write(workspace, text):
    workspace.packages.mkdir(exist_ok=True)
    (workspace.packages / "demo.yaml").write_text(text)


def text_of(workspace):
    return (workspace.packages / "demo.yaml").read_text()


@pytest.mark.parametrize(
    ("tag", "missing"),
    [
        ("cp313-cp313-manylinux_2_39_riscv64", ("cp312", "cp314", "cp314t")),
        ("cp313-abi3-manylinux_2_31_riscv64.manylinux_2_39_riscv64", ("cp312", "cp314t")),
        ("1-cp314-cp314t-manylinux_2_39_riscv64", ("cp312", "cp313", "cp314")),
        ("py3-none-manylinux_2_39_riscv64", ()),
        ("py3-none-any", ()),
        ("py3-none-musllinux_1_2_riscv64", PYTHONS),
        ("py3-none-manylinux_2_17_x86_64", PYTHONS),
    ],
)
def test_a_wheel_counts_for_every_python_that_it_serves(workspace, tag, missing):
    add(workspace, "1.0", tag)
    assert missing_pythons(workspace, "demo", "1.0.0", PYTHONS) == missing
    assert missing_pythons(workspace, "demo", "1.1", PYTHONS) == PYTHONS


def test_a_version_without_files_is_kept_but_not_released(workspace):
    update_ledger(workspace, "demo", lambda ledger: ledger.with_release("1.10", Release()))
    assert list(read_ledger(workspace, "demo").versions) == ["1.10"]
    assert missing_pythons(workspace, "demo", "1.10", PYTHONS) == PYTHONS


def test_a_yanked_file_still_counts(workspace):
    add(workspace, "1.0", "py3-none-any", yank_reason="")
    assert read_ledger(workspace, "demo").release("1.0").files[0].yank_reason == ""
    assert missing_pythons(workspace, "demo", "1.0", PYTHONS) == ()


def test_comments_stay_with_their_entries_when_others_are_sorted_in_between(workspace):
    write(workspace, COMMENTED)
    add(workspace, "1.11", "py3-none-any")
    add(workspace, "1.10", "cp312-cp312-manylinux_2_39_riscv64")
    text = text_of(workspace)
    assert text.startswith("# About the package.\nformat: 1\nname: demo  # as upstream spells it\n")
    assert '  "1.10":  # ten, not one\n    comment: |  # on the block\n      # this line is text\n' in text
    assert "      # the broken one\n      - filename: demo-1.10-cp313" in text
    assert "        # why it is yanked\n        yank-reason: crashes  # on some boards\n" in text
    assert text.endswith('  # The rewrite.\n  "2.0": {}\n# The end.\n')
    assert text.count("this line is text") == 1


def test_the_comment_of_a_removed_field_is_kept(workspace):
    write(workspace, COMMENTED)
    update_ledger(workspace, "demo", lambda ledger: ledger.with_release("1.10", Release()))
    assert "# why it is yanked" in text_of(workspace)
    assert "# on some boards" in text_of(workspace)


def test_an_update_that_changes_nothing_leaves_the_text_alone(workspace):
    write(workspace, COMMENTED)
    assert not add(workspace, "1.10", "cp313-cp313-manylinux_2_39_riscv64")
    assert text_of(workspace) == COMMENTED


def test_concurrent_writers_lose_nothing_and_leave_a_stable_order(workspace):
    versions = [f"1.{minor}" for minor in range(12)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda version: add(workspace, version, "py3-none-any"), reversed(versions)))
    assert list(read_ledger(workspace, "demo").versions) == versions
    assert [path.name for path in workspace.packages.iterdir()] == ["demo.yaml"]


def test_credentials_never_enter_the_ledger():
    file = ReleasedFile(
        filename="a-1-py3-none-any.whl", url="https://user:secret@example.org/a.whl#sha256=00"
    )
    assert file.url == "https://example.org/a.whl"


@given(
    st.text(st.sampled_from("a #:'\"\n\r\t-|>.\x85\u2028é{\\"), max_size=12) | st.sampled_from(["null", "~"])
)
def test_any_text_survives_between_comments(text):
    data = {"format": 1, "name": "demo", "versions": {"1.10": {"comment": text}, "2.0": {"warning": text}}}
    written = render(data, COMMENTED)
    ledger = parse_ledger(written, "demo")
    assert (ledger.release("1.10").comment, ledger.release("2.0").warning) == (text, text)
    assert render(data, written) == written


def test_published_wheels_are_listed_like_an_index_with_the_glibc_that_they_need(workspace):
    add(workspace, "1.0", "py3-none-manylinux_2_39_riscv64.manylinux_2_5_riscv64", yank_reason="")
    add(workspace, "2.0", "py3-none-any", metadata_sha256="a" * 64)
    listed = [(str(f.version), f.yanked, f.has_metadata) for f in published_wheels(workspace, "Demo")]
    assert listed == [("1.0", True, False), ("2.0", False, True)]
    assert [r.files[0].glibc for r in read_ledger(workspace, "demo").versions.values()] == ["2.5", None]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "demo.yaml:1: not a ledger"),
        ("format: 2\nname: demo\n", "demo.yaml:1: ledger format 2 is newer"),
        ("format: 1\nname: other\n", 'demo.yaml:2: "other" is not the name of the file'),
        ("format: 1\nname: demo\nversions:\n  '1': {flies: []}\n", "demo.yaml:4: flies: unknown field"),
        ("format: 1\nname: demo\nversions: {'1': {}, '1.0': {}}\n", "the same version"),
        ("format: 1\nname: demo\n<<<<<<< HEAD\nversions: {}\n", "not valid YAML"),
        (COMMENTED.replace("https:", "javascript:"), "demo.yaml:11: url: must be an http"),
        (COMMENTED.replace("filename: ", "filename: ../"), "is not the name of a file"),
    ],
)
def test_a_damaged_ledger_is_named_and_never_overwritten(workspace, text, said):
    write(workspace, text)
    with pytest.raises(InputError, match=said):
        add(workspace, "3.0", "py3-none-any")
    assert text_of(workspace) == text
