import codecs

import pytest

from builder.authoring.recipe_editor import add_version, with_version
from builder.errors import InputError
from builder.sources.git.mirror import version_of_tag

OLD, NEW = "a" * 64, "1" * 64


@pytest.mark.parametrize(
    "marked",
    [
        "# top\nversions:  # why\n  1.10: {sha256: OLD}  # note\n"
        '«  "2.0": {sha256: "NEW"}\n»\n# tests\ntest: {}\n',
        'versions:\n    "1.0":\n        sha256: OLD\n        # inner\n«    "2.0":\n        sha256: "NEW"\n»',
        "versions:\n  1.0:\n    sha256: OLD\n    notes: |\n      a\n\n      # b\n"
        '«  "2.0":\n    sha256: "NEW"\n»test: {}\n',
        'versions:\n«  "2.0": {sha256: "NEW"}\n»  # newest\n  1.1: {sha256: OLD}\n  1.0: {sha256: OLD}\n',
        'versions: {1.0: {sha256: OLD}«, "2.0": {sha256: "NEW"}»}  # flow\n',
        'versions:\n  1.0: {\n    sha256: OLD\n  }\n«  "2.0": {sha256: "NEW"}\n»',
        'versions:\n  1.0: {sha256: OLD}«\n  "2.0": {sha256: "NEW"}»',
        'versions:\n  1.0: &pin {sha256: OLD}\n  1.1: *pin\n«  "2.0": {sha256: "NEW"}\n»',
        'notes: "é \U0001f600"\r\nversions:\r\n  1.0: {sha256: OLD}\r\n«  "2.0": {sha256: "NEW"}\r\n»',
        'versions:\n  1.0:\n    sha256: OLD\n# off: x\n    warning: y\n«  "2.0":\n    sha256: "NEW"\n»...\n',
    ],
    ids=range(10),
)
def test_only_the_new_entry_is_added_in_the_style_of_its_neighbour(marked):
    head, rest = ("name: demo\n" + marked).replace("OLD", OLD).replace("NEW", NEW).split("«")
    added, tail = rest.split("»")
    assert with_version(head + tail, "demo.yaml", "2.0", {"sha256": NEW}) == head + added + tail


def test_a_layout_that_would_change_meaning_is_left_to_the_user():
    text = f"name: demo\nversions: &both {{1.0: {{sha256: {OLD}}}}}\nresources: *both\n"
    with pytest.raises(InputError, match="cannot add a version") as error:
        with_version(text, "demo.yaml", "2.0", {"sha256": NEW})
    assert NEW in error.value.hint


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_a_file_in_any_encoding_is_written_as_utf_8_and_keeps_its_mode(tmp_path, mark, encoding):
    path = tmp_path / "demo.yaml"
    before = f"name: demo # é\nversions:\n  1.0: {{sha256: {OLD}}}\n"
    path.write_bytes(mark + before.encode(encoding))
    path.chmod(0o640)
    add_version(path, "2.0", {"sha256": NEW})
    assert path.read_bytes() == f'{before}  "2.0": {{sha256: "{NEW}"}}\n'.encode()
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("tag", "pattern", "version"),
    [
        ("v1.2.0", None, "1.2.0"),
        ("lz4-1.10", None, "1.10"),
        ("python/v2.0-rc.1", None, "2.0-rc.1"),
        ("nightly", None, None),
        ("v1.2", "v{version}", "1.2"),
        ("v1.2", "{version}", None),
        ("v1.2-broken", "v{version}", None),
        ("a+1.2.x", "a+{version}.x", "1.2"),
    ],
)
def test_a_tag_spells_a_version(tag, pattern, version):
    assert version_of_tag(tag, pattern) == version
