"""`nox -s libraries`: recipes whose libraries Rocky Linux lacks, on a likeness of the official image."""

import pytest

from tests.slow.test_stand_in import official, yard  # noqa: F401
from tests.support.projects import record_of


def bundled_by(workspace, spec):
    workspace.build(spec, "--image=manylinux", "--python=cp313")
    return record_of(workspace.wheels[0])["bundled"]


def test_ijson_passes_its_tests_with_yajl_from_source(yard):  # noqa: F811
    (library,) = bundled_by(yard, "ijson==3.6.0")
    assert (library["package"], library["package_type"]) == ("yajl", "recipe")


@pytest.mark.timeout(3600)
def test_pillow_has_all_formats_from_few_libraries_and_none_under_copyleft(yard):  # noqa: F811
    bundled = bundled_by(yard, "pillow==13.0.0")
    assert 10 < sum(".so" in each["filename"] for each in bundled) <= 24
    assert [each["filename"] for each in bundled if each["copyleft"]] == []
