"""Which twins an image can have."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builder.containers.twin.table import nearest_first, same_release

OFFERED = {"trixie": "14.2.0-19cross1", "testing": "14.4.0-2cross1"}
GCC = st.builds("{}.{}.{}-1".format, st.integers(13, 15), st.integers(1, 4), st.integers(0, 1))


@pytest.mark.parametrize(
    ("image", "twin", "same"),
    [
        ("14.2.0-19", "14.2.0-19cross1", True),
        ("5.2.37-2+b5", "5.2.37-2+b7", True),
        ("14.2.0-19", "14.2.0-20cross1", False),
    ],
)
def test_a_twin_is_exact_only_from_the_same_source_package(image, twin, same):
    assert same_release(image, twin) == same


@pytest.mark.parametrize(
    ("gcc", "suites"),
    [("14.2.1", ["trixie", "testing"]), ("14.3.1", ["testing", "trixie"]), ("15.1.0", [])],
)
def test_the_nearest_release_of_the_same_gcc_comes_first(gcc, suites):
    assert nearest_first(gcc, OFFERED) == suites


@settings(max_examples=100, derandomize=True, deadline=None)
@given(GCC, GCC, GCC)
def test_the_images_own_release_is_never_passed_over(own, one, other):
    offered = {"one": one, "own": own, "other": other}
    assert offered[nearest_first(own, offered)[0]] == own
