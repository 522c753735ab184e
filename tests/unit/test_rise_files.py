"""`import` on the catalogue's current format, in which a released version names its files."""

import pytest

from builder.authoring.importing import import_package
from builder.authoring.rise_catalogue import read_catalogue
from builder.errors import InputError
from builder.release.ledger import read_ledger
from builder.release.matrix import plan_matrix
from builder.workspace import open_workspace
from tests.support.upstream import FolderIndex, write_files

WHEEL = "demo-1.0+cpu-py3-none-manylinux_2_39_riscv64.whl"
CATALOGUE = f"""\
package-name: demo
license: Unknown
versions:
- version: '1.0'
  tag: demo-v1.0/7
  files:
  - filename: {WHEEL}
    sha256: {"1" * 64}
    requires-python: '>=3.10'
    yanked:
  - filename: other-1.0-py3-none-any.whl
- version: '2.0'
"""


def test_listed_files_count_as_released_and_an_unknown_license_is_none(tmp_path, monkeypatch):
    index = FolderIndex(tmp_path / "index")
    monkeypatch.setenv("RVWHEELS_INDEX_URL", index.url)
    for version in ("1.0", "2.0"):
        index.add_sdist("demo", version)
    workspace = open_workspace(write_files(tmp_path, {"catalogue/demo.yaml": CATALOGUE}))
    [package] = read_catalogue(tmp_path / "catalogue")
    result = import_package(package, workspace, None, "example/wheels")
    assert result.notes == ["other-1.0-py3-none-any.whl is left out: it is no wheel of this package"]
    ledger = read_ledger(workspace, "demo")
    [file] = ledger.release("1.0").files
    assert file.url.endswith("/example/wheels/releases/download/demo-v1.0%2F7/" + WHEEL.replace("+", "%2B"))
    assert (file.sha256, file.requires_python, file.yank_reason, ledger.license) == (
        "1" * 64,
        ">=3.10",
        "",
        None,
    )
    assert [job.version for job in plan_matrix(workspace).jobs] == ["2.0"]


def test_a_bad_file_entry_is_named_by_its_line(tmp_path):
    write_files(tmp_path, {"demo.yaml": CATALOGUE.replace(WHEEL, "../a.whl")})
    with pytest.raises(InputError, match=r"demo\.yaml:7: .*not the name of a file"):
        read_catalogue(tmp_path)
