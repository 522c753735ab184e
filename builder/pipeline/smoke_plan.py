"""What to test a wheel with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from builder.recipe.model import Tests


@dataclass(frozen=True)
class SmokePlan:
    imports: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    script: str = ""
    needs_source_tree: bool = False
    """The script names the untouched source tree, as a project's cibuildwheel test command may."""


def plan_from_recipe(test: Tests) -> SmokePlan:
    return SmokePlan(test.imports, test.requires, (), test.sources, test.env, test.network, test.run)
