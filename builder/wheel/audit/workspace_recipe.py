"""Auditing a finished wheel as its build would have: with the waivers of the workspace's recipe."""

from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from builder.recipe.loading import find_recipe
from builder.recipe.model import PinnedRecipe
from builder.record import Finding
from builder.wheel.audit import audit_wheel
from builder.wheel.audit.rules.record import is_build_of


def audit_with_recipe(wheel: Path, recipes: Path) -> tuple[Finding, ...]:
    recipe = recipe_for(wheel, recipes)
    if recipe is None:
        return audit_wheel(wheel)
    return audit_wheel(wheel, exclude=recipe.repair.exclude, allow=recipe.audit.allow)


def recipe_for(wheel: Path, recipes: Path) -> PinnedRecipe | None:
    try:
        name, version, _, _ = parse_wheel_filename(wheel.name)
    except ValueError:
        return None
    recipe = find_recipe(recipes, name)
    if recipe is None:
        return None
    fitting = [pinned for pinned in recipe.versions if is_build_of(version, Version(pinned))]
    return recipe.at(max(fitting, key=Version)) if fitting else None
