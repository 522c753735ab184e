import pytest

from builder.errors import FailedError
from builder.pipeline.steps.build import in_recipe_order
from builder.recipe.model import PinnedRecipe

A, B, B2 = "a-1-py3-none-any.whl", "B.c-1-py3-none-any.whl", "b_c-2-py3-none-any.whl"


def recipe(*also):
    return PinnedRecipe(name="a", version="1", build={"also": also})


def test_the_packages_own_wheel_comes_first():
    assert in_recipe_order([B, A], recipe("b_c", "A", "b-c")) == [A, B]


@pytest.mark.parametrize(
    ("left", "also", "hint"),
    [
        ([B, A], [], "to deliver them all, set build: {also: [b-c]}"),
        ([A], ["b-c"], "check build.run"),
        ([A, B, B2], ["b-c"], "check build.run"),
        ([], [], "check build.run"),
    ],
)
def test_other_wheels_than_the_recipe_lists_are_refused(left, also, hint):
    with pytest.raises(FailedError, match=f"and left {', '.join(left) or 'none'}") as raised:
        in_recipe_order(left, recipe(*also))
    assert raised.value.hint == hint
